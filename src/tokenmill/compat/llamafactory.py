"""LLaMA-Factory 0.7.1's supervised preprocessing, with PaliGemma's inputs as in 0.8.0."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tokenmill._base.errors import RowError, UsageError
from tokenmill._base.tokens import IGNORE
from tokenmill._base.wording import counted
from tokenmill._input.shapes.values import as_text
from tokenmill.compat._llamafactory.template import (
    NO_LIMIT,
    Messages,
    Pairs,
    Template,
    encode_pieces,
    get_template,
)
from tokenmill.compat._support.extras import import_extra
from tokenmill.compat._support.loaded_tokenizer import WithFastEncode

__all__ = [
    "IGNORE_INDEX",
    "Template",
    "get_template",
    "preprocess_packed_supervised_dataset",
    "preprocess_supervised_dataset",
    "print_supervised_dataset_example",
]

IGNORE_INDEX = IGNORE

_Examples = Mapping[str, Sequence[Any]]
_COLUMNS = ("input_ids", "attention_mask", "labels")


def preprocess_supervised_dataset(
    examples: _Examples, template: Any, tokenizer: Any, processor: Any, data_args: Any
) -> dict[str, list[Any]]:
    """Tokenizes each valid row of the batch. A `processor` adds the pixels of its first image."""
    _check(examples, data_args, ["images"] if processor is not None else [])
    made: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
    image_token = getattr(template, "image_token", "<image>")
    image_length = getattr(processor, "image_seq_length", None)
    image_ids, lead = [], ""
    if processor is not None:
        made["pixel_values"] = []
        if image_length is None:
            lead = image_token
        else:
            made["token_type_ids"] = []
            image_ids = [_image_id(image_token, tokenizer)] * image_length

    limits = data_args.cutoff_len, data_args.reserved_label_len
    encoded = _encode(examples, _valid_chats(examples, lead), template, tokenizer, limits)
    for row, pairs in encoded.items():
        ids, labels = _labelled(pairs, template, tokenizer, data_args.train_on_prompt)
        made["input_ids"].append(image_ids + ids)
        made["attention_mask"].append([1] * (len(image_ids) + len(ids)))
        made["labels"].append([IGNORE] * len(image_ids) + labels)
        if processor is not None:
            made["pixel_values"].append(_pixels(examples["images"][row], processor))
        if image_length is not None:
            made["token_type_ids"].append([0] * image_length + [1] * len(ids))
    return made


def preprocess_packed_supervised_dataset(
    examples: _Examples, template: Any, tokenizer: Any, data_args: Any
) -> dict[str, list[Any]]:
    """Joins the batch's samples end to end, and cuts them into rows of `cutoff_len` tokens."""
    _check(examples, data_args, [])
    encoded = _encode(examples, _valid_chats(examples, ""), template, tokenizer, ())
    pairs = [pair for own in encoded.values() for pair in own]
    ids, labels = _labelled(pairs, template, tokenizer, data_args.train_on_prompt)
    size = data_args.cutoff_len
    count, remainder = divmod(len(ids), size)
    rows = [slice(number * size, (number + 1) * size) for number in range(count)]
    kept = [row for row in rows if labels[row].count(IGNORE) < size]
    if pairs and (remainder or len(kept) < count):
        warnings.warn(
            f"Packing left out {counted(count - len(kept), 'row')} with nothing to train and a "
            f"remainder of {counted(remainder, 'token')}. tokenmill build --pack loses neither.",
            stacklevel=2,
        )
    return {
        "input_ids": [ids[row] for row in kept],
        "attention_mask": [[1] * size for _ in kept],
        "labels": [labels[row] for row in kept],
    }


def print_supervised_dataset_example(example: Mapping[str, Sequence[int]], tokenizer: Any) -> None:
    ids, labels = example["input_ids"], example["labels"]
    trained = [label for label in labels if label != IGNORE]
    text, trained_text = (
        tokenizer.decode(part, skip_special_tokens=False) for part in (ids, trained)
    )
    print(
        "input_ids:", ids, "inputs:", text, "label_ids:", labels, "labels:", trained_text, sep="\n"
    )


def _check(examples: _Examples, data_args: Any, more_columns: list[str]) -> None:
    columns = ["prompt", "response", "system", "tools", *more_columns]
    for name in columns:
        if name not in examples:
            raise UsageError(
                f'the examples have no column "{name}"', f"Give a batch with: {', '.join(columns)}."
            )
    if len({len(examples[name]) for name in columns}) > 1 or isinstance(examples["system"], str):
        raise UsageError(
            "the examples are not a batch of columns of one length",
            "Call dataset.map with batched=True.",
        )
    if data_args.cutoff_len < 1:
        raise UsageError(f"cutoff_len cannot be {data_args.cutoff_len}", "Give 1 or more.")


def _valid_chats(examples: _Examples, lead: str) -> dict[int, Messages]:
    """The valid chats by row number, each with `lead` put before its first message's text."""
    chats: dict[int, Messages] = {}
    dropped = []
    rows = zip(examples["prompt"], examples["response"], strict=True)
    for row, (prompt, response) in enumerate(rows):
        if len(prompt or ()) % 2 == 0 or len(response or ()) != 1:
            dropped.append(row + 1)
            continue
        first = dict(prompt[0])
        if lead:
            first["content"] = lead + as_text(
                first.get("content"), f"row {row + 1}'s first message"
            )
        chats[row] = [first, *prompt[1:], *response]
    if dropped:
        warnings.warn(
            f"Dropped {counted(len(dropped), 'invalid row')}, first row {dropped[0]} of the "
            "batch. A row needs an odd number of prompt messages and exactly one response.",
            stacklevel=3,
        )
    return chats


def _encode(
    examples: _Examples,
    chats: Mapping[int, Messages],
    template: Any,
    tokenizer: Any,
    limits: tuple[int, ...],
) -> dict[int, Pairs]:
    systems, tools = examples["system"], examples["tools"]
    if type(template) is not Template:
        # The faster wrapper is safe for LLaMA-Factory's templates. Others may need the real one.
        if type(template).__module__.startswith(("llamafactory.", "llmtuner.")):
            tokenizer = WithFastEncode(tokenizer)
        return {
            row: template.encode_multiturn(tokenizer, chat, systems[row], tools[row], *limits)
            for row, chat in chats.items()
        }
    pieces = []
    for row, chat in chats.items():
        try:
            pieces.append(template._pieces(chat, systems[row], tools[row]))
        except RowError as error:
            raise RowError(f"row {row + 1} of the batch: {error.cause}", error.remedy) from None
    return dict(zip(chats, encode_pieces(pieces, tokenizer, *limits or (NO_LIMIT, 1)), strict=True))


def _labelled(
    pairs: Pairs, template: Any, tokenizer: Any, train_on_prompt: bool
) -> tuple[list[int], list[int]]:
    eos = (template if isinstance(template, Template) else tokenizer).eos_token_id
    ids: list[int] = []
    labels: list[int] = []
    for prompt, answer in pairs:
        prompt_labels = list(prompt) if train_on_prompt else [IGNORE] * len(prompt)
        if template.efficient_eos and ids and prompt and not train_on_prompt:
            # The previous answer has no EOS, so this label teaches the model to stop after it.
            prompt_labels[0] = eos
        ids += [*prompt, *answer]
        labels += [*prompt_labels, *answer]
    ending = [eos] if template.efficient_eos else []
    return ids + ending, labels + ending


def _image_id(token: str, tokenizer: Any) -> int:
    id_: int | None = tokenizer.convert_tokens_to_ids(token)
    if id_ is None or id_ == getattr(tokenizer, "unk_token_id", None):
        raise UsageError(f"the tokenizer has no {token} token", "Use the processor's tokenizer.")
    return id_


def _pixels(images: Sequence[Any] | None, processor: Any) -> Any:
    if images:
        image = images[0]
    else:
        pillow = import_extra("PIL.Image", "vision", "a row with no image")
        image = pillow.new("RGB", (100, 100), "white")
    return processor.image_processor(image, return_tensors="pt")["pixel_values"][0]
