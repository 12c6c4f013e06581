"""Reads a tokenizer file that comes without a config, and warns of each assumption made."""

from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.assemble import (
    from_tokenizer_json,
    from_vocabulary_file,
    parse_tokenizer_json,
)
from tokenmill._tokenizer.loading.definition.classes import AS_WRITTEN, CLASSES
from tokenmill._tokenizer.loading.definition.declared import Declared
from tokenmill._tokenizer.loading.definition.document import special
from tokenmill._tokenizer.loading.definition.framing import frame_ids, set_frame
from tokenmill._tokenizer.loading.files import Json, blaming, read_bytes
from tokenmill._tokenizer.loading.parts import ModelParts, concern
from tokenmill._tokenizer.loading.vocabularies import from_tiktoken
from tokenmill._tokenizer.loading.vocabularies.from_tekken import read_tekken
from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import KnownRanks, recognise

ASSUMED_EOS = "eos_assumed"
USUAL_CLASSES = {"vocab.json": "GPT2Tokenizer", "vocab.txt": "BertTokenizer"}
_USUAL_EOS = ("</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>")
_LARGEST_FILE = 500_000_000
_FORMATS = (
    "Give a model's folder, a tokenizer.json, a vocab.json, a vocab.txt, a SentencePiece model "
    "or a tiktoken file."
)


def read_tokenizer_file(path: Path) -> ModelParts:
    if path.name in USUAL_CLASSES:
        return read_word_list(path, {}, Declared())
    # Do not read a huge file: it is probably the weights, named by mistake.
    content = read_bytes(path) if path.stat().st_size < _LARGEST_FILE else b""
    if from_tiktoken.is_tiktoken(content):
        if known := recognise(content):
            return _read_known_ranks(path, content, known)
        return from_vocabulary_file(path, AS_WRITTEN, {}, Declared())
    if content[:64].lstrip().startswith(b"{") and b'"vocab"' in content:
        if b'"default_num_special_tokens":' in content and b'"token_bytes":' in content:
            return read_tekken(path)
        return _read_tokenizer_json(path, content)
    # A SentencePiece model starts with protobuf's tag for field 1 ("\n"), a length, and that tag.
    if content[:1] == content[2:3] == b"\n":
        return _read_sentencepiece(path)
    raise TokenmillError(f"{path} is not a tokenizer file", _FORMATS)


def read_word_list(path: Path, config: Json, declared: Declared) -> ModelParts:
    name = USUAL_CLASSES[path.name]
    parts = from_vocabulary_file(path, CLASSES[name], config, declared)
    message = (
        f"{path.name} does not say how text is split, so it is read as {name} reads it. "
        'To choose, give a folder with a "tokenizer_class" in its tokenizer_config.json.'
    )
    parts.concerns.append(concern("tokenizer_assumed", message))
    return parts


def _read_tokenizer_json(path: Path, content: bytes) -> ModelParts:
    document = parse_tokenizer_json(path, content)
    parts = from_tokenizer_json(path, document, AS_WRITTEN, {}, Declared())
    prefix, _ = frame_ids(document.post_processor)
    for token in document.added.values():
        if prefix == (token.id,):
            parts.named_tokens["bos_token"] = token.content
    candidates = [token for token in _USUAL_EOS if token in document.added]
    if len(candidates) == 1:
        parts.named_tokens["eos_token"] = candidates[0]
        message = (
            f"a tokenizer.json does not name its EOS, so {candidates[0]} is assumed. "
            "Give the model's folder, or --eos-token."
        )
        parts.concerns.append(concern(ASSUMED_EOS, message))
    return parts


def _read_sentencepiece(path: Path) -> ModelParts:
    parts = from_vocabulary_file(path, AS_WRITTEN, {}, Declared())
    if bos := parts.named_tokens.get("bos_token"):
        message = (
            f"a SentencePiece model does not say whether a text begins with {bos}, so none is "
            'added. To add it, give a folder with "add_bos_token": true in tokenizer_config.json.'
        )
        parts.concerns.append(concern("tokenizer_assumed", message))
    return parts


def _read_known_ranks(path: Path, content: bytes, known: KnownRanks) -> ModelParts:
    with blaming(path):
        document = from_tiktoken.convert_ranks(from_tiktoken.parse_ranks(content), known.pattern)
    document.add(map(special, known.special_tokens))
    bos, eos = known.special_tokens[:2]
    set_frame(document, [bos], [])
    stop_ids = [document.added[token].id for token in known.stop_tokens]
    return ModelParts(document, {"bos_token": bos, "eos_token": eos}, stop_ids=stop_ids)
