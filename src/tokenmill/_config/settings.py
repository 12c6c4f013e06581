"""Every setting, declared once for the command line, recipes and Python, and grouped by stage."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from tokenmill._config.option import option
from tokenmill._config.trainer_names import DEFAULT_TRAINER, TrainerName

Overflow = Literal["window", "drop", "drop-chats", "turns", "cut", "split", "wrap", "error"]
Format = Literal["arrow", "parquet", "jsonl"]
Measure = Literal["samples", "tokens", "trained_tokens"]
Count = Annotated[int, Meta(ge=1, lt=2**31)]


@dataclass(frozen=True, kw_only=True)
class ModelChoice:
    model: Any = option(
        None, "Hub id (name@revision too), model folder or tokenizer file.", "MODEL", path=True
    )
    add_token: tuple[str, ...] = option(
        (), "Add a special token to the tokenizer, as a base model may need.", "TEXT"
    )
    eos_token: str | None = option(None, "The EOS token. Default: the model's.", "TEXT")


@dataclass(frozen=True, kw_only=True)
class Limit:
    max_length: Count | None = option(
        None, "The most tokens in a sample, and in a packed row.", "N"
    )
    overflow: Overflow | None = option(
        None, "What to do with a sample over --max-length. Default: window."
    )


@dataclass(frozen=True, kw_only=True)
class Redacting:
    redact: Literal["auto", "secrets", "personal", "none"] = option(
        "auto",
        "Replace keys and passwords (secrets), or also e-mail addresses and the user's name in "
        "paths (personal). auto is personal for agents' own logs, and otherwise secrets.",
    )
    keep_text: tuple[str, ...] = option((), "A value that --redact must leave as it is.", "TEXT")


@dataclass(frozen=True, kw_only=True)
class Screening:
    max_invalid: Annotated[float, Meta(ge=0, le=1)] = option(
        0.01, "The share of a source's rows that may be invalid before the build fails.", "SHARE"
    )
    exclude: tuple[Any, ...] = option(
        (), "Drop rows that overlap this evaluation set.", "DATA", path=True
    )
    drop: tuple[str, ...] = option(
        (), "Drop the whole row if it has this fault, such as empty_answer.", "CODE"
    )
    allow: tuple[str, ...] = option(
        (), "Train the answers that have this fault, and give no warning.", "CODE"
    )
    verify: bool = option(
        False, "Check every row against the reference labeller and the tokenizers library. Slow."
    )
    strict: bool = option(False, "Fail if there is a warning or an invalid row.")


@dataclass(frozen=True, kw_only=True)
class Planning:
    pack: bool = option(
        False, "Put several samples in each row, and mark their boundaries. Needs --max-length."
    )
    tree: bool = option(
        False, "With --pack, store and train only once the openings that samples share."
    )
    row_length: Count | None = option(
        None, "With --tree, the most tokens in a row. Default: --max-length.", "N"
    )
    force_pack: bool = option(
        False, "Allow --pack for a model type that may let packed samples see each other."
    )
    sample_multiple: Count = option(
        1, "Pad each sample of a packed row to a multiple of this, for context parallelism.", "N"
    )
    validation: Annotated[float, Meta(ge=0, lt=2**53)] | None = option(
        None, "Hold out this fraction, or this number, of each source's rows.", "X"
    )
    validation_by: str | None = option(
        None,
        "What is held out together: a prompt, a row, or a column's value. Default: prompt.",
        "prompt|row|COLUMN",
    )
    dedupe: bool = option(False, "Train identical samples, and chats' shared answers, only once.")
    near_dedupe: bool = option(False, "Keep only one of rows whose text is nearly the same.")
    near_threshold: Annotated[float, Meta(ge=0.5, le=1)] = option(
        0.8, "The similarity from which --near-dedupe takes two rows for copies.", "SHARE"
    )
    merge_prefixes: bool = option(
        True,
        "Train an answer once if logging repeats it, which is the default. "
        "--no-merge-prefixes gives each row as it stands.",
    )
    shuffle: bool = option(False, "Shuffle the rows. Mixed or packed rows always are.")
    seed: Annotated[int, Meta(ge=0)] = option(0, "Seeds the split, the mix and the order.", "N")


@dataclass(frozen=True, kw_only=True)
class Writing:
    trainer: TrainerName = option(
        DEFAULT_TRAINER, "The trainer that will read the output. It decides the columns."
    )
    format: Format | None = option(
        None, "The shards' file format. Default: arrow, or the one that the trainer reads."
    )
    pad: Literal["left", "right"] | None = option(None, "Pad rows to --max-length on this side.")
    keep_column: tuple[str, ...] = option(
        (), "Copy this column or dotted path into the output. NEW=NAME renames it.", "NAME"
    )
    pixels: bool = option(
        False, "Store each image's pixel_values too, so that training need not compute them."
    )


@dataclass(frozen=True, kw_only=True)
class Running:
    """How a build is run. None of it changes the result, and none of it is part of a recipe."""

    workers: Count | None = option(
        None, "The most cores to use. Default: all that are available.", "N"
    )
    overwrite: bool = option(False, "Replace an earlier tokenmill output.")
    work_dir: str | None = option(
        None, "Where unfinished work is kept. Default: beside the output.", "DIR"
    )
    cache: str | None = option(
        None,
        "Keep encoded blocks here, so that later builds of the same data can reuse them.",
        "DIR",
    )
    ray: str | None = option(None, "Run on the Ray cluster at this address, or auto.", "ADDRESS")
    # This is not in a recipe, so that running someone's recipe never runs their code.
    trust_remote_code: bool = option(
        False, "Allow a tokenizer's own Python code, and the --map that a recipe names."
    )
    allow_outside_images: bool = option(False, "Let rows name images outside --image-root.")
    allow_image_urls: bool = option(False, "Fetch the http and https images that rows name.")
