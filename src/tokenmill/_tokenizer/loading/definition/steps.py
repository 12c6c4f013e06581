"""The steps of a tokenizer's pipeline, as tokenizer.json spells them."""

from tokenmill._tokenizer.loading.files import Json

SPACE_MARK = "▁"
NFC: Json = {"type": "NFC"}


def bpe(**options: object) -> Json:
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": None,
        "continuing_subword_prefix": None,
        "end_of_word_suffix": None,
        "fuse_unk": False,
        "byte_fallback": False,
        "ignore_merges": False,
    } | options


def unigram(unk_id: int, *, byte_fallback: bool) -> Json:
    return {"type": "Unigram", "unk_id": unk_id, "byte_fallback": byte_fallback}


def pre_tokenizers(*steps: Json) -> Json:
    return {"type": "Sequence", "pretokenizers": list(steps)}


def byte_level(*, add_prefix_space: bool = False, use_regex: bool = True) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": True,
        "use_regex": use_regex,
    }


def isolate(pattern: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def split_into_bytes(pattern: str) -> Json:
    return pre_tokenizers(isolate(pattern), byte_level(use_regex=False))


def metaspace(prepend_scheme: str, *, split: bool = False) -> Json:
    return {
        "type": "Metaspace",
        "replacement": SPACE_MARK,
        "prepend_scheme": prepend_scheme,
        "split": split,
    }


def replace(text: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"String": text}, "content": content}


def replace_pattern(pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def piece_decoder(*, strip_first_space: bool) -> Json:
    steps = [replace(SPACE_MARK, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if strip_first_space:
        steps.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {"type": "Sequence", "decoders": steps}
