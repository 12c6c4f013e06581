"""A SentencePiece model as a tokenizer.json. transformers has two ways, which differ in ids."""

import base64
import re

from tokenmill._base.model import AddedToken
from tokenmill._tokenizer.loading.definition import steps
from tokenmill._tokenizer.loading.definition.declared import Declared
from tokenmill._tokenizer.loading.definition.document import UNASSIGNED, Document, Pipeline, special
from tokenmill._tokenizer.loading.files import Json
from tokenmill._tokenizer.loading.vocabularies.merges import splits
from tokenmill._tokenizer.loading.vocabularies.sentencepiece_file import (
    PieceType,
    SentencePieceFile,
)


def pieces_for_class(file: SentencePieceFile, declared: Declared, extra_ids: list[str]) -> Document:
    """The vocabulary alone, for a class that brings its own pipeline."""
    marked = [PieceType.CONTROL] if file.is_unigram else [PieceType.CONTROL, PieceType.USER_DEFINED]
    declared.fallback_extra = [
        AddedToken(UNASSIGNED, piece.text, special=piece.type == PieceType.CONTROL)
        for piece in file.pieces
        if piece.type in marked
    ]
    if file.is_unigram:
        scored = [piece[:2] for piece in file.pieces] + [(text, 0.0) for text in extra_ids[::-1]]
        pipeline = Pipeline({"type": "Unigram"}, _character_map(file))
        return Document.build(pipeline, vocab=scored)
    vocab = {piece.text: id_ for id_, piece in enumerate(file.pieces)}
    merges = [pair for token in vocab for pair in splits(token, vocab)]
    return Document.build(Pipeline({"type": "BPE"}), vocab=vocab, merges=merges)


def convert_sentencepiece(file: SentencePieceFile, declared: Declared, *, legacy: bool) -> Document:
    """The whole pipeline, from the model's own settings.

    With `legacy`, text that follows an added token gets a leading space too.
    """
    declared.default_to(file.named_tokens)
    declared.fallback_extra = [special(p.text) for p in file.pieces if p.type == PieceType.CONTROL]
    if file.add_dummy_prefix:
        declared.by_id = {id_: t._replace(normalized=False) for id_, t in declared.by_id.items()}

    pieces = file.pieces
    if not file.is_unigram:
        # A declared token may take the place of a placeholder piece.
        kept = {piece.text for id_, piece in enumerate(pieces) if id_ not in declared.by_id}
        names = {id_: t.content for id_, t in declared.by_id.items() if t.content not in kept}
        pieces = [p._replace(text=names[i]) if i in names else p for i, p in enumerate(pieces)]
    whole = [piece.text for piece in pieces if piece.type == PieceType.USER_DEFINED]
    pipeline = Pipeline(
        steps.unigram(file.unk_id, byte_fallback=file.byte_fallback),
        _normalizer(file, legacy),
        _pre_tokenizer(file, whole, legacy),
        steps.piece_decoder(strip_first_space=file.add_dummy_prefix),
    )
    if file.is_unigram:
        return Document.build(pipeline, vocab=[piece[:2] for piece in pieces])

    pipeline.options = steps.bpe(
        unk_token=file.named_tokens.get("unk_token"),
        fuse_unk=True,
        byte_fallback=file.byte_fallback,
        ignore_merges=bool(whole),
    )
    scores = {piece.text: piece.score for piece in pieces if piece.type == PieceType.NORMAL}
    best_first = sorted(scores, key=lambda text: -scores[text])
    return Document.build(
        pipeline,
        vocab={piece.text: id_ for id_, piece in enumerate(pieces)},
        merges=[pair for token in best_first for pair in splits(token, scores)],
    )


def _character_map(file: SentencePieceFile) -> Json | None:
    encoded = base64.b64encode(file.character_map).decode()
    return {"type": "Precompiled", "precompiled_charsmap": encoded} if encoded else None


def _normalizer(file: SentencePieceFile, legacy: bool) -> Json:
    mark = steps.SPACE_MARK
    found = [step] if (step := _character_map(file)) else []
    if file.remove_extra_whitespaces:
        found += [steps.replace_pattern(r"\A +| +\z", ""), steps.replace_pattern(" {2,}", " ")]
    if file.escape_whitespaces:
        found.append(steps.replace(" ", mark))
    if file.add_dummy_prefix and legacy:
        # Metaspace adds no mark to text that begins with one. SentencePiece does.
        found.append(steps.replace_pattern(rf"\A{mark}", mark * 2))
    return {"type": "Sequence", "normalizers": found}


def _pre_tokenizer(file: SentencePieceFile, whole: list[str], legacy: bool) -> Json | None:
    found = [steps.metaspace("always" if legacy else "first")] if file.add_dummy_prefix else []
    if whole:
        longest_first = sorted(whole, key=len, reverse=True)
        found.append(steps.isolate("|".join(map(re.escape, longest_first))))
    return steps.pre_tokenizers(*found) if found else None
