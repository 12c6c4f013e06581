"""What each tokenizer class of transformers 5 does to the files that it loads.

Most classes keep only the vocabulary, merges and post-processor of a tokenizer.json. They replace
its normaliser, pre-tokenizer, decoder and model options with their own.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from tokenmill._tokenizer.loading.definition import steps
from tokenmill._tokenizer.loading.definition.document import Pipeline
from tokenmill._tokenizer.loading.files import Json


class TokenizerClass(Struct, frozen=True):
    # This builds the class's pipeline from the config and the file's normaliser. None keeps the
    # file's.
    rebuild: Callable[[Json, Json | None], Pipeline] | None = None
    default_tokens: dict[str, str] = {}
    # This is what it reads when there is neither a tokenizer.json nor a tokenizer.model.
    vocabulary_file: str | None = None
    # These are the named tokens that it puts before and after a text, whatever the file says.
    frame: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    # This says whether add_bos_token and add_eos_token replace even a post-processor that the file
    # has.
    always_reframes: bool = False
    # This says whether it marks the named and extra tokens as special once they are added. "plain
    # special" also clears their other flags, such as lstrip.
    marks_again: Literal["special", "plain special"] | None = None
    # This is the default number of <extra_id_N> tokens.
    extra_ids: int = 0


def _llama(settings: Json, _: Json | None) -> Pipeline:
    adds_space = settings.get("add_prefix_space") in (None, True)
    scheme = "never" if not adds_space else "always" if settings.get("legacy") else "first"
    return Pipeline(
        steps.bpe(fuse_unk=True, byte_fallback=True),
        pre_tokenizer=steps.metaspace(scheme),
        decoder=steps.piece_decoder(strip_first_space=adds_space),
    )


def _gemma(settings: Json, _: Json | None) -> Pipeline:
    return Pipeline(
        steps.bpe(fuse_unk=True, byte_fallback=True, unk_token=settings.get("unk_token")),
        steps.replace(" ", steps.SPACE_MARK),
        {
            "type": "Split",
            "pattern": {"String": " "},
            "behavior": "MergedWithPrevious",
            "invert": False,
        },
        steps.piece_decoder(strip_first_space=False),
    )


def _byte_level(
    normalizer: Json | None = None, split: Json | None = None, *, use_regex: bool = True
) -> Callable[[Json, Json | None], Pipeline]:
    def rebuild(settings: Json, _: Json | None) -> Pipeline:
        adds_space = bool(settings.get("add_prefix_space"))
        to_bytes = steps.byte_level(add_prefix_space=adds_space, use_regex=use_regex)
        return Pipeline(
            steps.bpe(continuing_subword_prefix="", end_of_word_suffix=""),
            normalizer,
            steps.pre_tokenizers(split, to_bytes) if split else to_bytes,
            steps.byte_level(),
        )

    return rebuild


def _t5(_: Json, normalizer: Json | None) -> Pipeline:
    own_steps = normalizer.get("normalizers", [normalizer]) if normalizer else []
    words = steps.metaspace("always", split=True)
    return Pipeline(
        steps.unigram(2, byte_fallback=False),
        next((step for step in own_steps if step.get("type") == "Precompiled"), None),
        steps.pre_tokenizers({"type": "WhitespaceSplit"}, words),
        words,
    )


def _bert(settings: Json, _: Json | None) -> Pipeline:
    return Pipeline(
        {
            "type": "WordPiece",
            "unk_token": settings.get("unk_token"),
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", True),
        },
        {"type": "BertPreTokenizer"},
        {"type": "WordPiece", "prefix": "##", "cleanup": True},
    )


def _tokens(**tokens: str) -> dict[str, str]:
    return {f"{name}_token": token for name, token in tokens.items()}


_END = "<|endoftext|>"
_QWEN2_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN3_5_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_CLS_AND_SEP = (("cls_token",), ("sep_token",))

AS_WRITTEN = TokenizerClass()

# A class is listed by its name, without a final "Fast".
CLASSES = {
    "TokenizersBackend": AS_WRITTEN,
    "PreTrainedTokenizer": AS_WRITTEN,
    "BloomTokenizer": AS_WRITTEN,
    "LlamaTokenizer": TokenizerClass(_llama, _tokens(unk="<unk>", bos="<s>", eos="</s>")),
    "GemmaTokenizer": TokenizerClass(
        _gemma, _tokens(unk="<unk>", bos="<bos>", eos="<eos>", pad="<pad>", mask="<mask>")
    ),
    "Qwen2Tokenizer": TokenizerClass(
        _byte_level(steps.NFC, steps.isolate(_QWEN2_WORDS), use_regex=False),
        _tokens(unk=_END, eos=_END, pad=_END),
        "vocab.json",
        marks_again="plain special",
    ),
    "Qwen3_5Tokenizer": TokenizerClass(
        _byte_level(steps.NFC, steps.isolate(_QWEN3_5_WORDS), use_regex=False),
        _tokens(unk=_END, eos=_END, pad=_END),
    ),
    "GPT2Tokenizer": TokenizerClass(
        _byte_level(), _tokens(unk=_END, bos=_END, eos=_END), "vocab.json"
    ),
    "GPTNeoXTokenizer": TokenizerClass(
        _byte_level(steps.NFC),
        _tokens(unk=_END, bos=_END, eos=_END, pad="<|padding|>"),
        "vocab.json",
        always_reframes=True,
    ),
    "CohereTokenizer": TokenizerClass(
        _byte_level(steps.NFC, {"type": "Digits", "individual_digits": True}),
        _tokens(unk="<UNK>", bos="<BOS_TOKEN>", eos="<|END_OF_TURN_TOKEN|>", pad="<PAD>")
        | _tokens(cls="<CLS>", sep="<SEP>", mask="<MASK_TOKEN>"),
        "vocab.json",
        marks_again="special",
    ),
    "RobertaTokenizer": TokenizerClass(
        _byte_level(),
        _tokens(unk="<unk>", bos="<s>", eos="</s>", pad="<pad>")
        | _tokens(cls="<s>", sep="</s>", mask="<mask>"),
        "vocab.json",
        frame=_CLS_AND_SEP,
    ),
    "T5Tokenizer": TokenizerClass(
        _t5,
        _tokens(unk="<unk>", eos="</s>", pad="<pad>"),
        "spiece.model",
        frame=((), ("eos_token",)),
        extra_ids=100,
    ),
    "BertTokenizer": TokenizerClass(
        _bert,
        _tokens(unk="[UNK]", pad="[PAD]", cls="[CLS]", sep="[SEP]", mask="[MASK]"),
        "vocab.txt",
        frame=_CLS_AND_SEP,
    ),
}
