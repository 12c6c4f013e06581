"""Reads the vocabularies that are plain lists: vocab.json with merges.txt, and vocab.txt."""

from pathlib import Path

import msgspec

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.definition.document import Document, Pipeline
from tokenmill._tokenizer.loading.files import blaming, damaged, is_present, read_bytes, read_text


def read_vocab_and_merges(path: Path) -> Document:
    merges_file = path.with_name("merges.txt")
    if not is_present(merges_file):
        raise TokenmillError(f"{path} has no merges.txt beside it", "Put the two in one folder.")
    with blaming(path):
        vocab = msgspec.json.decode(read_bytes(path), type=dict[str, int])
    merges = []
    for number, line in enumerate(_lines(merges_file), 1):
        if line.startswith("#version"):
            continue
        pair = line.split(" ")
        if len(pair) != 2 or any(token not in vocab for token in (*pair, "".join(pair))):
            raise damaged(merges_file, f"line {number} does not merge two tokens of {path.name}")
        merges.append(pair)
    return Document.build(Pipeline({"type": "BPE"}), vocab=vocab, merges=merges)


def read_word_pieces(path: Path) -> Document:
    vocab = {line.rstrip(): id_ for id_, line in enumerate(_lines(path))}
    return Document.build(Pipeline({"type": "WordPiece"}), vocab=vocab)


def _lines(path: Path) -> list[str]:
    # Not splitlines: a token may be a character that Python takes for a line break.
    return read_text(path).removesuffix("\n").split("\n")
