"""llama-recipes' RAFT dataset: answers that quote retrieved documents.

llama-cookbook runs this file from its path, outside the package, so every import is absolute.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64

from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError, TokenmillError, UsageError
from tokenmill._base.tokens import Tokens
from tokenmill._config.reading import Reading
from tokenmill._input import find, read_file
from tokenmill._input.shapes import to_chat
from tokenmill._input.shapes.columns import listed
from tokenmill._input.shapes.known.raft import (
    SYSTEM_PROMPT,
    USER_PROMPT,
    raft_messages,
    split_instruction,
)
from tokenmill._input.shapes.values import as_text, is_empty, kind_of
from tokenmill._output.batch import Column
from tokenmill.compat._raft_labels import dialog_labeller
from tokenmill.compat._support.blocks import refuse_invalid
from tokenmill.compat._support.extras import import_extra

__all__ = ["SYSTEM_PROMPT", "USER_PROMPT", "get_custom_dataset", "raft_tokenize", "tokenize_dialog"]

_SPLIT_SEED = 42
_BATCH_ROWS = 256


def tokenize_dialog(dialog: Sequence[Mapping[str, Any]], tokenizer: Any) -> dict[str, list[int]]:
    """`input_ids`, `labels` and `attention_mask`. Only answers and stop tokens are trained."""
    return _tokenize(to_chat({"messages": dialog}, {}, "the dialog"), tokenizer)


def raft_tokenize(
    q_a_pair: Mapping[str, Any],
    tokenizer: Any,
    system_prompt: str | None = None,
    user_prompt: str | None = None,
) -> dict[str, list[int]]:
    """The last line of `instruction` is the question, and `output` is the answer.

    `user_prompt` must contain the placeholders `{question}` and `{context}`.
    """
    return _tokenize(_chat(q_a_pair, "output", _prompts(system_prompt, user_prompt)), tokenizer)


def get_custom_dataset(
    dataset_config: Any,
    tokenizer: Any,
    split: str,
    split_ratio: float = 0.8,
    system_prompt: str | None = None,
    user_prompt: str | None = None,
) -> Any:
    """The `train` or `test` part of `dataset_config.data_path`, as a `datasets.Dataset`."""
    datasets = import_extra("datasets", "datasets", "get_custom_dataset")
    import pyarrow as pa

    from tokenmill.compat._support.arrow_lists import list_array

    prompts = _prompts(
        getattr(dataset_config, "system_prompt", None) if system_prompt is None else system_prompt,
        getattr(dataset_config, "user_prompt", None) if user_prompt is None else user_prompt,
    )
    path = getattr(dataset_config, "data_path", None)
    if not path:
        raise UsageError("dataset_config has no data_path", "Set it to the RAFT file.")
    rows, places = _read(path)
    # Check the rows of both splits, so that a bad test row fails now and not at evaluation.
    chats = [_placed_chat(row, place, prompts) for row, place in zip(rows, places, strict=True)]
    chosen = _choose(len(rows), split, split_ratio, str(path))

    labeller = dialog_labeller(tokenizer)

    made: dict[str, list[Any]] = {}
    for first in range(0, len(chosen), _BATCH_ROWS):
        batch = chosen[first : first + _BATCH_ROWS]
        tokens = labeller.label([chats[n] for n in batch], [places[n] for n in batch])
        for name, column in _columns(tokens).items():
            made.setdefault(name, []).append(list_array(column))

    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _kept_column([row.get(name) for row in rows]).take(chosen) for name in names}
    columns["output"] = columns["cot_answer"]
    table = pa.table(columns | {name: pa.chunked_array(chunks) for name, chunks in made.items()})
    return datasets.Dataset(table, fingerprint=_fingerprint(table))


def _tokenize(chat: Chat, tokenizer: Any) -> dict[str, list[int]]:
    tokens = dialog_labeller(tokenizer).label([chat], [""])
    return {name: column.values.tolist() for name, column in _columns(tokens).items()}


def _columns(tokens: Tokens) -> dict[str, Column]:
    """The columns, with the integer types that `datasets` chooses for these names."""
    return {
        "input_ids": Column(tokens.ids.view(np.int32), tokens.offsets),
        "labels": Column(tokens.labels().astype(np.int64), tokens.offsets),
        "attention_mask": Column(np.ones(len(tokens.ids), np.int8), tokens.offsets),
    }


def _prompts(system_prompt: str | None, user_prompt: str | None) -> tuple[str, str]:
    user_prompt = USER_PROMPT if user_prompt is None else user_prompt
    for slot in ("{question}", "{context}"):
        if slot not in user_prompt:
            raise UsageError(f"user_prompt has no {slot}", f"Write {slot} where it should go.")
    return SYSTEM_PROMPT if system_prompt is None else system_prompt, user_prompt


def _chat(row: Mapping[str, Any], answer_column: str, prompts: tuple[str, str]) -> Chat:
    for name in ("instruction", answer_column):
        if name not in row:
            raise RowError(
                f'the row has no "{name}"; its columns are {listed(tuple(row))}',
                "Add it, or remove the row.",
            )
        if is_empty(row[name]):
            raise RowError(f'"{name}" is empty', "Fill it in, or remove the row.")
    question, documents = split_instruction(as_text(row["instruction"], '"instruction"'))
    answer = as_text(row[answer_column], f'"{answer_column}"')
    # The original formats the list itself, brackets and quotes included.
    return Chat(raft_messages(question, str(documents), answer, *prompts))


def _placed_chat(row: Mapping[str, Any], place: str, prompts: tuple[str, str]) -> Chat:
    try:
        return _chat(row, "cot_answer", prompts)
    except RowError as error:
        raise RowError(place + error.cause, error.remedy) from None


def _read(path: object) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows, and for each a prefix for error messages, such as "raft.jsonl:7: "."""
    rows, places = [], []
    for file in find(path, Reading()):
        for block in read_file(file):
            refuse_invalid(file.name, block)
            for line, row in zip(block.lines, block.values, strict=True):
                places.append(f"{file.name}:{line}: ")
                if not isinstance(row, dict):
                    raise RowError(f"{places[-1]}the row is {kind_of(row)}", "Make it an object.")
                rows.append(row)
    return rows, places


def _choose(count: int, split: str, split_ratio: float, path: str) -> list[int]:
    """The rows that datasets' `train_test_split` picks, with the same order and rounding."""
    if split not in ("train", "test"):
        raise UsageError(
            f'there is no split "{split}"',
            'Use "train" or "test". In llama-cookbook: --custom_dataset.test_split test',
        )
    if not 0 < split_ratio < 1:
        raise UsageError(f"split_ratio cannot be {split_ratio}", "Give a number between 0 and 1.")
    held_out = math.ceil((1 - split_ratio) * count)
    if held_out >= count:
        raise TokenmillError(
            f"{path}: a split_ratio of {split_ratio} leaves none of its {count} rows to train on",
            "Add rows, or raise split_ratio.",
        )
    order: list[int] = np.random.default_rng(_SPLIT_SEED).permutation(count).tolist()
    return order[held_out:] if split == "train" else order[:held_out]


def _kept_column(values: list[Any]) -> Any:
    import pyarrow as pa

    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        # Arrow has no type for a column that mixes, say, numbers and text.
        return pa.array([None if value is None else json.dumps(value) for value in values])


def _fingerprint(table: Any) -> str:
    """The key of the dataset's `map` cache. `datasets` would pickle the table to make one."""
    digest = xxh3_64(str(table.schema).encode())
    for column in table.columns:
        for chunk in column.chunks:
            for buffer in filter(None, chunk.buffers()):
                digest.update(buffer)
    return digest.hexdigest()
