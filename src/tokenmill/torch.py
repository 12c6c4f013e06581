"""A dataset and a collator, for your own training loop or transformers' `Trainer`.

loader = DataLoader(Dataset("out"), batch_size=8, shuffle=True, collate_fn=Collator())
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tokenmill._api.sample import Sample
from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.tokens import IGNORE, Numbers, ranges
from tokenmill._output.formats.read_back import SplitRows
from tokenmill._output.preference_columns import holds_preferences, sides_of
from tokenmill._output.shifted_mask import unshifted_row
from tokenmill._output.store.reading import OutputFolder
from tokenmill._output.tree_rows import TREE_COLUMNS, holds_trees, run_bounds
from tokenmill._tokenizer.images.batches import pixels_of
from tokenmill._tokenizer.images.processor import TOKEN_TYPES, has_grid

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "tokenmill.torch needs PyTorch. Install it: pip install 'tokenmill[torch]'", name="torch"
    ) from error

from tokenmill._output.tree_attention import TreeInput, use_tree_attention

__all__ = ["Batch", "Collator", "Dataset", "PairCollator", "TreeCollator", "use_tree_attention"]


class Dataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """One split of an output folder, built for any trainer and in any format.

    A row has `input_ids` and `labels`, and `position_ids` if it is packed, as int64 tensors.
    `folder` may be a URL in a store. The split is then copied to this machine's cache, once.
    """

    def __init__(self, folder: str | os.PathLike[str], split: str = "train") -> None:
        self._rows = SplitRows(OutputFolder(folder), split)
        _refuse_preferences(self._rows[0])

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: int) -> dict[str, Any]:
        # Use the model's argument names, since `Trainer` drops every other key.
        row = self._rows[number]
        if holds_trees(row):
            return {name: torch.tensor(row[name]).long() for name in TREE_COLUMNS}
        columns = _row_of(row)._asdict() | {name: row.get(name) for name in TOKEN_TYPES}
        tensors = {name: torch.tensor(v).long() for name, v in columns.items() if v is not None}
        return tensors | ({"images": row["images"]} if "images" in row else {})


class Batch(dict[str, Any]):
    """The arguments of `model(**batch)`."""

    # Not a key, which every model would be passed, and which some would refuse.
    @property
    def trained_tokens(self) -> int:
        """How many tokens the loss is over."""
        return int((self["labels"] != IGNORE).sum())


@dataclass(frozen=True, kw_only=True)
class Collator:
    """Makes a `Batch` from rows of any output, or from the samples of `ChatTokenizer.encode`.

    A batch has `input_ids`, unshifted `labels`, and `position_ids` that start from 0 in each
    sample, all padded on the right. Unpacked rows also get an `attention_mask`. On packed rows a
    mask would let samples see each other, so they get the arguments of variable-length attention
    instead: `cu_seq_lens_q` and `_k`, `max_length_q` and `_k`, `seq_idx` and `use_cache=False`.
    """

    # Padding is neither trained nor seen by any sample, so any id will do.
    pad_id: int = 0
    pad_to_multiple_of: int = 1
    # Join the batch into one packed row, which needs no padding.
    flatten: bool = False
    # The output is packed, so a row without boundaries has lost them on the way and is refused.
    packed: bool = False
    # The output folder. It is needed only for rows with images, to add their pixels to the batch.
    folder: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, least in {"pad_id": 0, "pad_to_multiple_of": 1}.items():
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or value < least:
                raise UsageError(
                    f"{name} cannot be {value!r}",
                    f"Give a whole number from {least} up, or leave it out.",
                )

    def __call__(self, rows: Sequence[Mapping[str, Any] | Sample | list[Sample]]) -> Batch:
        given = list(_as_columns(rows))
        if not given:
            raise TokenmillError("the batch has no rows", "Give the collator at least one.")
        parts = list(map(_row_of, given))
        if self.packed and any(part.position_ids is None for part in parts):
            raise TokenmillError(
                "the collator was told packed=True, but a row has no position_ids or seq_lengths, "
                "so its samples would see each other",
                "Set remove_unused_columns=False in the trainer's arguments.\n"
                "If the output was built without --pack, leave out packed=True.",
            )
        if self.flatten:
            columns = zip(*((p.input_ids, p.labels, p.positions()) for p in parts), strict=True)
            parts = [_Row(*map(np.concatenate, columns))]

        lengths = np.array([len(part.input_ids) for part in parts])
        width = int(lengths.max() + -lengths.max() % self.pad_to_multiple_of)
        # Number a row's padding 0, 1, 2, ... too. All zeros would make each pad its own sequence.
        positions = np.arange(width) - lengths[:, None]
        is_token = positions < 0
        ids, labels = np.full_like(positions, self.pad_id), np.full_like(positions, IGNORE)
        ids[is_token] = np.concatenate([part.input_ids for part in parts])
        labels[is_token] = np.concatenate([part.labels for part in parts])
        positions[is_token] = np.concatenate([part.positions() for part in parts])
        # A sample's first token would be predicted from its neighbour's last.
        labels[positions == 0] = IGNORE

        arrays = {"input_ids": ids, "labels": labels, "position_ids": positions}
        arrays |= self._of_images(given, is_token)
        is_packed = any(part.position_ids is not None for part in parts)
        if "mm_token_type_ids" in arrays or has_grid(arrays):
            if is_packed:
                raise UsageError(
                    "rows with a grid of patches cannot be joined", "Leave out flatten."
                )
            # From these, a model like Qwen-VL gives an image's tokens positions by row and column
            # (M-RoPE). If it were given positions, it would read the image as a line of text.
            del arrays["position_ids"]
        batch = {name: torch.from_numpy(values) for name, values in arrays.items()}
        if is_packed:
            return Batch(batch | _boundaries(positions))
        return Batch(batch, attention_mask=torch.from_numpy(is_token.astype(np.int64)))

    @cached_property
    def _output(self) -> OutputFolder | None:
        return None if self.folder is None else OutputFolder(self.folder)

    def _of_images(self, rows: Sequence[Mapping[str, Any]], is_token: Any) -> dict[str, Any]:
        folder = self._output
        if folder and "images" not in rows[0] and folder.has_folder("images"):
            raise UsageError(
                "the rows have no images column, though the output has images",
                "Set remove_unused_columns=False in the trainer's arguments.",
            )
        arrays = {}
        for name in (name for name in TOKEN_TYPES if name in rows[0] and "images" in rows[0]):
            if self.flatten:
                raise UsageError(f"rows with {name} cannot be joined", "Leave out flatten.")
            arrays[name] = np.zeros(is_token.shape, np.int64)
            arrays[name][is_token] = np.concatenate([np.asarray(row[name]) for row in rows])
        images = [image for row in rows for image in row.get("images", ())]
        if not images:
            return arrays
        if folder is None:
            raise UsageError("the rows have images", 'Say where they are: Collator(folder="out")')
        return arrays | pixels_of(folder.fetch, images)


class TreeCollator:
    """Joins the rows of a `--tree` output into one, for a model that has `use_tree_attention`."""

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Batch:
        if not rows or not all(name in row for row in rows for name in TREE_COLUMNS):
            raise TokenmillError(
                f"the batch has no rows with {', '.join(TREE_COLUMNS)}",
                "Build with --tree, and give the trainer remove_unused_columns=False.",
            )
        ids, labels, depths = (
            np.concatenate([np.asarray(row[name], np.int64) for row in rows])
            for name in TREE_COLUMNS
        )
        begins = np.asarray([row["depths"][0] for row in rows])
        is_tree = len(ids) == len(labels) == len(depths) and np.diff(depths).max(initial=0) <= 1
        if not is_tree or begins.any() or (labels[run_bounds(depths)[:-1]] != IGNORE).any():
            raise TokenmillError(
                "a row is not a tree as tokenmill writes it", "Give the rows uncut and unchanged."
            )
        arrays = {"tree_ids": ids, "labels": labels, "position_ids": depths}
        tensors = {name: torch.from_numpy(values)[None] for name, values in arrays.items()}
        return Batch(tensors, inputs_embeds=TreeInput(), use_cache=False)


class PairCollator:
    """Makes the batches of TRL's `DPOTrainer` from the pairs of an output with images.

    All chosen sides come first, and then all rejected ones. `completion_mask` marks the answers.
    """

    def __init__(self, *, folder: str | os.PathLike[str]) -> None:
        self._collator = Collator(folder=folder)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        pairs = list(map(_sides_as_rows, rows))
        batch = dict(self._collator([pair[side] for side in (0, 1) for pair in pairs]))
        batch["completion_mask"] = (batch.pop("labels") != IGNORE).long()
        return batch


def _sides_as_rows(pair: Mapping[str, Any]) -> list[dict[str, Any]]:
    if "chosen_ids" not in pair:
        raise TokenmillError(
            f"a row has no chosen_ids, only: {', '.join(pair)}",
            "Give it pairs built for trl, and set remove_unused_columns=False in DPOConfig.",
        )
    rows, start = [], 0
    for ids, labels in sides_of(pair).values():
        # A pair's token types are those of the chosen side and then those of the rejected one.
        row = {name: pair[name][start : start + len(ids)] for name in TOKEN_TYPES if name in pair}
        row |= {"images": pair["images"]} if "images" in pair else {}
        rows.append(row | {"input_ids": ids, "labels": labels})
        start += len(ids)
    return rows


def _as_columns(
    rows: Iterable[Mapping[str, Any] | Sample | list[Sample]],
) -> Iterator[Mapping[str, Any]]:
    for row in rows:
        # One chat may give several samples, so `ChatTokenizer.encode` returns a list.
        if isinstance(row, list):
            yield from _as_columns(row)
        elif isinstance(row, Sample):
            yield {"input_ids": row.input_ids, "labels": row.labels}
        elif hasattr(row, "keys"):
            yield row
        else:
            raise TokenmillError(
                f"a row is of type {type(row).__name__}",
                "Give the collator a list of an output's rows, or of ChatTokenizer's samples.",
            )


class _Row(NamedTuple):
    input_ids: Numbers
    labels: Numbers
    # None unless the row is packed.
    position_ids: Numbers | None

    def positions(self) -> Numbers:
        return np.arange(len(self.input_ids)) if self.position_ids is None else self.position_ids


def _refuse_preferences(columns: Mapping[str, Any]) -> None:
    if holds_preferences(columns):
        raise TokenmillError(
            "this is preference data, and Dataset and Collator are only for fine-tuning",
            "Train with the lines that the build printed, or build again with --chosen-only.",
        )


def _row_of(columns: Mapping[str, Any]) -> _Row:
    """Reads any trainer's columns, and removes the padding if there is an attention mask."""
    columns = unshifted_row(columns)

    def column(*names: str) -> Numbers | None:
        return next((np.asarray(columns[n], np.int64) for n in names if n in columns), None)

    ids = column("input_ids", "tokens")
    if ids is None:
        _refuse_preferences(columns)
        if holds_trees(columns):
            raise TokenmillError("the rows are trees", "Use TreeCollator and use_tree_attention.")
        raise TokenmillError(
            f"a row has no input_ids, only: {', '.join(columns)}",
            "Give the collator rows that tokenmill built.",
        )
    labels, mask = column("labels"), column("attention_mask")
    positions, lengths = column("position_ids", "input_pos"), column("seq_lengths")
    if positions is None and lengths is not None:
        positions = ranges(np.zeros_like(lengths), lengths)
    kept = slice(None) if mask is None else mask != 0
    return _Row(
        ids[kept],
        (ids if labels is None else labels)[kept],
        None if positions is None else positions[kept],
    )


def _boundaries(positions: Numbers) -> dict[str, Any]:
    """The arguments of variable-length attention, which sees the batch's rows joined end to end."""
    is_start = positions.ravel() == 0
    offsets = np.append(np.flatnonzero(is_start), positions.size).astype(np.int32)
    longest = int(np.diff(offsets).max())
    numbers = np.cumsum(is_start, dtype=np.int32).reshape(positions.shape) - 1
    return {
        "cu_seq_lens_q": torch.from_numpy(offsets),
        "cu_seq_lens_k": torch.from_numpy(offsets),
        "max_length_q": longest,
        "max_length_k": longest,
        "seq_idx": torch.from_numpy(numbers),
        # With a cache, which is their default, transformers' models ignore restarting positions.
        "use_cache": False,
    }
