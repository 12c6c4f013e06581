"""Converts a SentencePiece model to a tokenizer.json.

transformers does this in two ways, which give different ids. A class such as LlamaTokenizer takes
only the pieces (`pieces_for_class`). The generic class follows the model's own settings too
(`convert_sentencepiece`).
"""

import base64
import re
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct

from tokenmill._base.model import AddedToken
from tokenmill._tokenizer.loading.definition import steps
from tokenmill._tokenizer.loading.definition.declared import Declared
from tokenmill._tokenizer.loading.definition.document import UNASSIGNED, Document, Pipeline, special
from tokenmill._tokenizer.loading.files import Json
from tokenmill._tokenizer.loading.vocabularies.merges import splits

# These are the fields of sentencepiece_model.proto that we read, as (number, type, default).
# sentencepiece ships the whole schema, but that fails to import under any protobuf older than it
# was built with.
_SCHEMA = {
    "Model": {
        "pieces": (1, "Piece", ""),
        "trainer": (2, "Trainer", ""),
        "normalizer": (3, "Normalizer", ""),
    },
    "Piece": {"text": (1, "bytes", ""), "score": (2, "float", ""), "type": (3, "int32", "1")},
    "Trainer": {
        "model_type": (3, "int32", "1"),
        "byte_fallback": (35, "bool", ""),
        "unk_id": (40, "int32", "0"),
        "bos_id": (41, "int32", "1"),
        "eos_id": (42, "int32", "2"),
        "unk_piece": (45, "bytes", ""),
        "bos_piece": (46, "bytes", ""),
        "eos_piece": (47, "bytes", ""),
    },
    "Normalizer": {
        "precompiled_charsmap": (2, "bytes", ""),
        "add_dummy_prefix": (3, "bool", "true"),
        "remove_extra_whitespaces": (4, "bool", "true"),
        "escape_whitespaces": (5, "bool", "true"),
    },
}
_UNIGRAM, _BPE = 1, 2


class PieceType(IntEnum):
    NORMAL = 1
    CONTROL = 3
    USER_DEFINED = 4


class Piece(NamedTuple):
    text: str
    score: float
    type: int


class SentencePieceFile(Struct, frozen=True):
    pieces: list[Piece]
    is_unigram: bool
    byte_fallback: bool
    unk_id: int
    named_tokens: dict[str, str]
    character_map: bytes
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    escape_whitespaces: bool


def parse_sentencepiece(content: bytes) -> SentencePieceFile:
    """Raises ValueError if the content is not a SentencePiece model that we can convert."""
    from google.protobuf.message import DecodeError

    try:
        model = _model_class().FromString(content)
    except DecodeError:
        model = None
    if model is None or not (model.HasField("trainer") and model.HasField("normalizer")):
        raise ValueError("it is not a whole SentencePiece model")
    trainer, normalizer = model.trainer, model.normalizer
    if trainer.model_type not in (_UNIGRAM, _BPE):
        raise ValueError("only BPE and Unigram SentencePiece models can be read")
    pieces = [Piece(piece.text.decode(), piece.score, piece.type) for piece in model.pieces]
    named = [
        ("unk_token", trainer.unk_id, trainer.unk_piece or b"<unk>"),
        ("bos_token", trainer.bos_id, trainer.bos_piece or b"<s>"),
        ("eos_token", trainer.eos_id, trainer.eos_piece or b"</s>"),
    ]
    return SentencePieceFile(
        pieces,
        is_unigram=trainer.model_type == _UNIGRAM,
        byte_fallback=trainer.byte_fallback,
        unk_id=trainer.unk_id,
        # An id of -1 means that the model has no such token.
        named_tokens={name: text.decode() for name, id_, text in named if 0 <= id_ < len(pieces)},
        character_map=normalizer.precompiled_charsmap,
        add_dummy_prefix=normalizer.add_dummy_prefix,
        remove_extra_whitespaces=normalizer.remove_extra_whitespaces,
        escape_whitespaces=normalizer.escape_whitespaces,
    )


@cache
def _model_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="sentencepiece_model.proto")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind, default) in fields.items():
            message.field.add(
                name=name,
                number=number,
                label="LABEL_REPEATED" if name == "pieces" else "LABEL_OPTIONAL",
                type="TYPE_MESSAGE" if kind in _SCHEMA else f"TYPE_{kind.upper()}",
                type_name=kind if kind in _SCHEMA else None,
                default_value=default or None,
            )
    return message_factory.GetMessages([file])["Model"]


def pieces_for_class(file: SentencePieceFile, declared: Declared, extra_ids: list[str]) -> Document:
    """Converts only the vocabulary, for a tokenizer class that has its own pipeline."""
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
    """Converts the vocabulary, and builds the pipeline from the model's own settings.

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
        # SentencePiece adds its ▁ even if the text starts with one. Metaspace would not.
        found.append(steps.replace_pattern(rf"\A{mark}", mark * 2))
    return {"type": "Sequence", "normalizers": found}


def _pre_tokenizer(file: SentencePieceFile, whole: list[str], legacy: bool) -> Json | None:
    found = [steps.metaspace("always" if legacy else "first")] if file.add_dummy_prefix else []
    if whole:
        longest_first = sorted(whole, key=len, reverse=True)
        found.append(steps.isolate("|".join(map(re.escape, longest_first))))
    return steps.pre_tokenizers(*found) if found else None
