"""Finds rows of a built dataset, and the samples in them, from the output folder alone."""

import json
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from msgspec import Struct, structs
from numpy.typing import NDArray

from tokenmill._base.errors import TokenmillError, UsageError, suggest
from tokenmill._base.passage import Passage
from tokenmill._base.tokens import IGNORE, PARTS, Flags, Marks
from tokenmill._base.wording import counted, valid_text, with_numbers
from tokenmill._output.formats.origins import Origin, SplitOrigins, files_of_shard
from tokenmill._output.formats.parts import read_parts
from tokenmill._output.formats.read_back import Row, open_shard, read_report
from tokenmill._output.preference_columns import holds_preferences, sides_of
from tokenmill._output.shifted_mask import unshifted_row
from tokenmill._output.store.reading import OutputFolder
from tokenmill._output.tree_rows import TREE_COLUMNS, holds_trees, run_bounds
from tokenmill._tokenizer.decoder import Decoder


class Segment(Struct, frozen=True):
    """One sample of a row, or the row's padding."""

    # Counted from 1. Padding has 0, and no source or place.
    number: int
    source: str
    place: str
    # This says which window of its chat it is, and of how many.
    window: tuple[int, int] | None
    # This says the same of its input row's samples, if there are several.
    of_row: tuple[int, int] | None
    start: int
    ids: NDArray[np.integer]
    labels: NDArray[np.integer]
    # In preference data, this is chosen, rejected, good or bad.
    answer: str = ""
    # This has its value in each column of --keep-column.
    kept: dict[str, Any] = {}
    # In a tree, the sample begins with this many tokens of the one before it, which it leaves out.
    depth: int = 0
    marks: Marks | None = None

    @property
    def title(self) -> str:
        return with_numbers(self.place, self.window, self.of_row)

    def part(self, start: int, stop: int | None) -> "Segment":
        own, marks = slice(start, stop), self.marks
        return structs.replace(
            self,
            start=self.start + start,
            ids=self.ids[own],
            labels=self.labels[own],
            marks=None if marks is None else marks[own],
        )


class ShownRow(Struct, frozen=True):
    split: str
    number: int
    length: int
    samples: int
    segments: list[Segment]


class ShownToken(NamedTuple):
    position: int
    id: int
    label: int
    text: str
    is_special: bool
    # This says whether the token holds only part of the character in `text`.
    is_part: bool


class BuiltFolder:
    """Only the shard that holds a row is opened, so the dataset's size does not matter."""

    def __init__(self, name: str) -> None:
        self._name, self._folder = name, OutputFolder(name)
        self.report = report = read_report(self._folder)
        self._open = lru_cache(maxsize=2)(open_shard)
        self.origins = cache(self._origins)
        with self.reading():
            self.row_counts = {split: int(own["rows"]) for split, own in report["splits"].items()}
            recipe = yaml.safe_load(self._folder.fetch("recipe.yaml").read_bytes())
            self._pad, self._format = recipe["pad"], recipe["format"]
            self._kept, self._is_packed = list(report.get("kept_columns", ())), report["packed"]

    @cached_property
    def _decoder(self) -> Decoder:
        with self.reading():
            return Decoder(self._folder.fetch("tokenizer/tokenizer.json").read_bytes())

    def passage(self, segment: Segment) -> Passage:
        return self._decoder.passage(
            segment.ids, np.not_equal(segment.labels, IGNORE), segment.marks
        )

    def text_of(self, ids: NDArray[np.integer]) -> str:
        return self._decoder.text_of_many(ids)

    def are_markers(self, ids: NDArray[np.integer]) -> Flags:
        return self._decoder.are_added(ids)

    def preview(self, segment: Segment, tokens: int) -> str:
        """Give the start of the question before the first trained answer, and of that answer."""
        trained, marks = np.flatnonzero(segment.labels != IGNORE), segment.marks
        if marks is None or not len(trained):
            return self.text_of(segment.ids[:tokens])
        asked = np.flatnonzero(marks[: trained[0]] == PARTS.index("user"))
        asked = asked[np.flatnonzero(np.diff(asked, prepend=-2) > 1)[-1] :] if len(asked) else asked
        both = asked[: tokens // 2], trained[marks[trained] > 0][:tokens]
        return " → ".join(filter(None, (self.text_of(segment.ids[own]).strip() for own in both)))

    def file(self, name: str) -> Path:
        return self._folder.fetch(name)

    def tokens(self, segment: Segment) -> Iterator[ShownToken]:
        ids, special = segment.ids.tolist(), self._decoder.are_special(segment.ids).tolist()
        tokens = zip(
            ids, segment.labels.tolist(), special, self._decoder.token_texts(ids), strict=True
        )
        for position, (id_, label, is_special, (text, is_part)) in enumerate(tokens, segment.start):
            yield ShownToken(position, id_, label, text, is_special, is_part)

    def pad_token(self, padding: Segment) -> str:
        return self._decoder.bytes_of(int(padding.ids[0])).decode(errors="replace")

    def row(self, split: str, number: int) -> ShownRow:
        count = self._count(split)
        if not 0 <= number < count:
            raise TokenmillError(
                f"{self._name} has no row {number}: its {split} split has {counted(count, 'row')}",
                f"Give a number from 0 to {count - 1}.",
            )
        with self.reading():
            shard, row, origins = self.origins(split).place_of(number)
            names = files_of_shard(shard, self._format)
            # The first file's reader opens the others, so all must be here.
            path, *_ = [self._folder.fetch(f"{split}/{name}") for name in names]
            columns = self._open(path).read(row)
            segments = [self._with_kept(s, columns) for s in self._segments(columns, origins)]
            marks = read_parts(self._folder.fetch(f"parts/{split}-{shard}.arrow"), row)
        ends = list(accumulate(len(segment.ids) for segment in segments))
        # A few trainers' rows lack a token that their marks have.
        if marks is not None and len(marks) == ends[-1]:
            own = zip(segments, np.split(marks, ends), strict=False)
            segments = [structs.replace(segment, marks=part) for segment, part in own]
        return ShownRow(split, number, sum(len(s.ids) for s in segments), len(origins), segments)

    def whole_sample(self, split: str, row: int, number: int) -> list[Segment]:
        """Return a sample, or both sides of a pair. That of a tree comes with what it shares."""
        segments = self.row(split, row).segments
        if not (sides := [segment for segment in segments if segment.number == number > 0]):
            raise TokenmillError(f"{split} row {row} has no sample {number}")
        own, pieces = sides[0], [sides[0]]
        for earlier in reversed(segments[: number - 1]):
            if earlier.depth < pieces[0].depth:
                pieces.insert(0, earlier.part(0, pieces[0].depth - earlier.depth))
        if not own.depth:
            return sides
        ids = np.concatenate([piece.ids for piece in pieces])
        marks = [piece.marks for piece in pieces if piece.marks is not None]
        labels = np.append(np.full(own.depth, IGNORE), own.labels)
        whole = structs.replace(own, ids=ids, labels=labels, start=0, depth=0)
        return [structs.replace(whole, marks=np.concatenate(marks) if marks else None)]

    def samples_from(self, place: str) -> list[tuple[str, int, int, Origin]]:
        """Give the split, row, place in that row and origin of each sample from FILE:LINE."""
        name, _, line = place.rpartition(":")
        with self.reading():
            found = [
                (split, *own)
                for split in self.row_counts
                for own in self.origins(split).samples_from(name, int(line))
            ]
        # Packing scatters a chat's samples, and they are best read in order.
        return sorted(found, key=lambda own: own[3].of_row or own[3].window or (0, 0))

    def at_random(self, split: str, count: int, seed: int | None) -> Iterator[ShownRow]:
        rows = range(self._count(split))
        chosen = random.Random(seed).sample(rows, min(count, len(rows)))
        return (self.row(split, number) for number in sorted(chosen))

    def from_origin(self, origin: str, split: str | None) -> Iterator[ShownRow]:
        """Return the samples that came from the input row FILE:LINE.

        FILE may be just the path's end.
        """
        wanted, _, line = valid_text(origin).rpartition(":")
        if not wanted or not re.fullmatch("[0-9]{1,18}", line):
            raise UsageError(f'--origin cannot be "{origin}"', "Write it as chats.jsonl:812")
        if split:
            self._count(split)
        with self.reading():
            splits = [own for own in self.row_counts if split in (own, None)]
            names = {name for own in splits for name in self.origins(own).file_names()}
            place = f"{(name := _meant(wanted, names))}:{int(line)}"
            found = [own[:2] for own in self.samples_from(place) if own[0] in splits]
            if not found:
                raise self._not_found(name, int(line), names)
        for row in (self.row(*own) for own in dict.fromkeys(found)):
            yield structs.replace(row, segments=[s for s in row.segments if s.place == place])

    def _origins(self, split: str) -> SplitOrigins:
        return SplitOrigins(self._folder.fetch("origins").parent, split)

    def _count(self, split: str) -> int:
        if split not in self.row_counts:
            remedy = suggest(split, self.row_counts)
            raise TokenmillError(f'{self._name} has no split "{split}"', remedy)
        return self.row_counts[split]

    def _with_kept(self, segment: Segment, columns: Row) -> Segment:
        kept = {}
        for name in self._kept if segment.number else ():
            value = columns[name][segment.number - 1] if self._is_packed else columns[name]
            kept[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        return structs.replace(segment, kept=kept)

    def _segments(self, columns: Row, origins: list[Origin]) -> list[Segment]:
        if holds_preferences(columns):
            [origin] = origins
            return [Segment(1, *origin, 0, *side, name) for name, side in sides_of(columns).items()]
        if holds_trees(columns):
            ids, labels, depths = (columns[name] for name in TREE_COLUMNS)
            runs = enumerate(zip(origins, pairwise(run_bounds(depths).tolist()), strict=True), 1)
            return [
                Segment(n, *origin, a, ids[a:b], labels[a:b], depth=int(depths[a]))
                for n, (origin, (a, b)) in runs
            ]
        columns = dict(unshifted_row(columns))
        ids = columns.get("input_ids", columns.get("tokens"))
        if ids is None:
            raise ValueError("a shard has no input_ids")
        # A format with no labels trains every token.
        labels = np.asarray(columns.get("labels", ids))
        starts = self._starts(columns, ids, labels)
        places = [(number, *origin) for number, origin in enumerate(origins, 1)]
        if len(starts) > len(places):
            places.insert(0 if self._pad == "left" else len(places), (0, "", "", None, None))
        return [
            Segment(*place, start, ids[start:stop], labels[start:stop])
            for place, start, stop in zip(places, starts, [*starts[1:], len(ids)], strict=True)
        ]

    def _starts(
        self, columns: Row, ids: NDArray[np.integer], labels: NDArray[np.integer]
    ) -> list[int]:
        """Return where each sample of a row, and its padding, begins."""
        later = np.empty(0, np.int64)
        if "seq_lengths" in columns:
            later = np.cumsum(columns["seq_lengths"][:-1], dtype=np.int64)
        elif name := next((n for n in ("position_ids", "input_pos") if n in columns), None):
            later = np.flatnonzero(columns[name] == 0)[1:]
        elif "attention_mask" in columns:
            later = np.flatnonzero(np.diff(columns["attention_mask"])) + 1
        elif self._pad and ids[-1] == self._pad_id:
            end = np.flatnonzero((ids != self._pad_id) | (labels != IGNORE))[-1:] + 1
            later = end[end < len(ids)]
        return [0, *later.tolist()]

    @cached_property
    def _pad_id(self) -> int | None:
        from tokenmill._tokenizer.loading import load_model

        model = load_model(self._folder.fetch("tokenizer"))
        named = model.named_tokens
        return model.token_id(named.get("pad_token") or named.get("eos_token"))

    def _not_found(self, name: str, line: int, names: set[str]) -> TokenmillError:
        with self._folder.fetch("dropped.jsonl").open("rb") as lines:
            mark = b'"line":%d,' % line
            for drop in (json.loads(text) for text in lines if mark in text):
                if drop["line"] == line and _is_end_of(name, drop["file"]):
                    return TokenmillError(
                        f"{drop['file']}:{line} was dropped as {drop['reason']}", drop["detail"]
                    )
        if name not in names:
            return TokenmillError(f"no sample came from a file {name}", suggest(name, names))
        return TokenmillError(
            f"no sample came from {name}:{line}",
            "Lines count from 1. The line may be blank, in another split, or left out by the mix.",
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError) as error:
            raise TokenmillError(
                f"{self._name} is damaged or incomplete: {error}", "Copy or build it again."
            ) from error


def _is_end_of(given: str, name: str) -> bool:
    parts = Path(given).parts
    return Path(name).parts[-len(parts) :] == parts


def _meant(given: str, names: set[str]) -> str:
    """Return the one name in `names` that `given` matches. If there is none, `given` itself."""
    if given in names:
        return given
    matches = sorted(name for name in names if _is_end_of(given, name) or _is_end_of(name, given))
    if len(matches) > 1:
        raise TokenmillError(
            f"{given} could be {counted(len(matches), 'file')}",
            f"Give more of its path: {', '.join(matches[:5])}",
        )
    return next(iter(matches), given)
