"""Pipelines that may encode as a tokenizer written in Python does. Each is still to be checked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenmill._base.model import AddedToken
from tokenmill._tokenizer.loading.definition.declared import Declared
from tokenmill._tokenizer.loading.definition.document import Document, special
from tokenmill._tokenizer.loading.definition.framing import set_frame
from tokenmill._tokenizer.loading.files import read_bytes
from tokenmill._tokenizer.loading.vocabularies.from_sentencepiece import convert_sentencepiece
from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import convert_ranks
from tokenmill._tokenizer.loading.vocabularies.sentencepiece_file import parse_sentencepiece


def stand_ins(tokenizer: Any, folder: Path | None) -> Iterator[Document]:
    added = [
        AddedToken(id_, t.content, t.special, t.lstrip, t.rstrip, False, t.single_word)
        for id_, t in sorted(tokenizer.added_tokens_decoder.items())
    ]
    for document in _pipelines(tokenizer, folder):
        document.add(added)
        document.add(special(t) for t in tokenizer.all_special_tokens if t not in document.added)
        _copy_frame(tokenizer, document)
        yield document


def _pipelines(tokenizer: Any, folder: Path | None) -> Iterator[Document]:
    if folder and (folder / "tokenizer.json").is_file():
        yield Document.parse(read_bytes(folder / "tokenizer.json"))
    for part in list(vars(tokenizer).values()):
        if hasattr(part, "serialized_model_proto"):
            file = parse_sentencepiece(part.serialized_model_proto())
            yield convert_sentencepiece(file, Declared(), legacy=True)
            yield convert_sentencepiece(file, Declared(), legacy=False)
        elif hasattr(part, "_mergeable_ranks"):
            document = convert_ranks(part._mergeable_ranks, part._pat_str)
            document.add(map(special, sorted(part._special_tokens, key=part._special_tokens.get)))
            yield document


def _copy_frame(tokenizer: Any, document: Document) -> None:
    text = tokenizer.encode("a", add_special_tokens=False)
    framed = tokenizer.encode("a")
    start = next((i for i in range(len(framed)) if framed[i : i + len(text)] == text), 0)
    before, after = (
        [token for id_ in side if (token := document.token_of(id_))]
        for side in (framed[:start], framed[start + len(text) :])
    )
    set_frame(document, before, after)
