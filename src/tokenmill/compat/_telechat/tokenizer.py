"""Loads TeleChat's tokenizer from its SentencePiece file, without running its custom code."""

import json
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenmill._base.model import AddedToken, Model
from tokenmill._base.texts import any_of
from tokenmill._tokenizer.loading import load_model
from tokenmill._tokenizer.loading.definition import steps
from tokenmill._tokenizer.loading.definition.class_choice import has_custom_code
from tokenmill._tokenizer.loading.definition.document import UNASSIGNED, Document
from tokenmill._tokenizer.loading.files import is_present, read_bytes, read_config
from tokenmill._tokenizer.loading.vocabularies.from_sentencepiece import (
    PieceType,
    SentencePieceFile,
    parse_sentencepiece,
)
from tokenmill.compat._support.tokenizer_files import locate


@dataclass(frozen=True, slots=True)
class LeadingSpaces:
    """Puts a space before a text and after each added token in it, as SentencePiece does."""

    added_token: re.Pattern[str]

    def __call__(self, text: str) -> str:
        if not self.added_token.search(text):
            return text and " " + text
        parts = self.added_token.split(text)
        parts[::2] = [part and " " + part for part in parts[::2]]
        return "".join(parts)


def load_tokenizer(source: str, trust_remote_code: bool) -> tuple[Model, LeadingSpaces | None]:
    """The model, and what must be done to each text before that model encodes it."""
    if trust_remote_code:
        return load_model(source, trust_remote_code=True), None
    located = locate(source)
    folder = Path(located)
    config = read_config(folder / "tokenizer_config.json") if folder.is_dir() else {}
    if not has_custom_code(config) or not is_present(folder / "tokenizer.model"):
        return load_model(located), None
    plain = {key: config[key] for key in config if key not in ("auto_map", "tokenizer_class")}
    with TemporaryDirectory(prefix="tokenmill-") as copy:
        for name in ("tokenizer.model", "special_tokens_map.json", "added_tokens.json"):
            if is_present(folder / name):
                shutil.copyfile(folder / name, Path(copy, name))
        # With `legacy`, text after an added token gets a leading space, as in SentencePiece.
        Path(copy, "tokenizer_config.json").write_text(json.dumps(plain | {"legacy": True}))
        model = replace(load_model(copy), name=str(folder))
    try:
        file = parse_sentencepiece(read_bytes(folder / "tokenizer.model"))
    except ValueError:
        return model, None
    return _simplified(model, file)


def _simplified(model: Model, file: SentencePieceFile) -> tuple[Model, LeadingSpaces | None]:
    """Rewrites the tokenizer so that it gives the same ids and can take the fast path.

    SentencePiece never splits its user-defined pieces, so they become added tokens. The tokenizer
    would then put a leading space after them too, which SentencePiece does not. So the rewritten
    one adds no spaces at all, and `LeadingSpaces` adds the right ones beforehand.
    """
    changes_text = file.character_map or file.remove_extra_whitespaces
    takes_spaces = any(t.lstrip or t.rstrip or t.single_word for t in model.added_tokens)
    if file.is_unigram or changes_text or takes_spaces or not file.escape_whitespaces:
        return model, None
    document = Document.parse(model.tokenizer_json)
    whole = [
        piece.text
        for piece in file.pieces
        if piece.type == PieceType.USER_DEFINED
        and piece.text not in document.added
        and document.id_of(piece.text) is not None
    ]
    has_spaces = any(steps.SPACE_MARK in text for text in whole)
    document.add(AddedToken(UNASSIGNED, text, False, normalized=has_spaces) for text in whole)
    document.pipeline.normalizer = steps.replace(" ", steps.SPACE_MARK)
    document.pipeline.pre_tokenizer = None
    document.pipeline.options["ignore_merges"] = False
    added = tuple(sorted(document.added.values()))
    own = any_of(token.content for token in model.added_tokens)
    spaces = LeadingSpaces(re.compile(f"({own.pattern})")) if file.add_dummy_prefix else None
    return replace(model, tokenizer_json=document.to_json(), added_tokens=added), spaces
