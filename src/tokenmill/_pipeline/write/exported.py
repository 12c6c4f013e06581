"""Reads an export's rows back from the blocks, and writes them to its files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.json_text import compact_json, json_bytes
from tokenmill._base.layout import RowPlan, cut_evenly
from tokenmill._base.tokens import offsets_of
from tokenmill._output.store import Disk, Place
from tokenmill._output.store.places import place
from tokenmill._pipeline.storage.block_file import gather_kept
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.token_files import gather
from tokenmill._pipeline.write.locating import in_blocks

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}


class Origin(NamedTuple):
    source: str
    file: str
    line: int
    split: str


class ExportedRows(Struct, frozen=True):
    encoded: Encoded
    plans: Mapping[str, RowPlan]
    source_names: Sequence[str]
    # This has each kept column's type. The values of those that are `mixed` become JSON text.
    kept: Mapping[str, str]
    mixed: frozenset[str]

    def lines(self, split: str) -> Iterator[bytes]:
        """Yield each row as JSON."""
        encoded, plan = self.encoded, self.plans[split]
        locate, names = in_blocks(encoded), [b"," + json_bytes(name) + b":" for name in self.kept]
        as_text = [name in self.mixed for name in self.kept]
        for rows in cut_evenly(plan.lengths, 1 << 23):
            at = slice(rows.start, rows.stop)
            part = RowPlan.of_whole(plan.samples[at], plan.lengths[at])
            files, blocks, starts = locate(part)
            stored = gather(files, blocks, starts, part.lengths)
            bounds = pairwise(offsets_of(part.lengths).tolist())
            lines = (stored[start:stop].tobytes().rstrip() for start, stop in bounds)
            if not names:
                yield from lines
                continue
            kept = gather_kept(files, blocks, part.samples - encoded.block_starts[blocks])
            for line, values in zip(lines, kept, strict=True):
                cells = (
                    name + (json_bytes(value) if is_text and value != "null" else value.encode())
                    for name, value, is_text in zip(names, values, as_text, strict=True)
                )
                yield b"".join([line[:-1], *cells, b"}"])

    def origins(self, split: str) -> Iterator[Origin]:
        samples = self.plans[split].samples
        sources, places = self.encoded.sources_of(samples).tolist(), self.encoded.places_of(samples)
        for source, (file, line) in zip(sources, places, strict=True):
            yield Origin(self.source_names[source], file, line, split)


class ExportFiles(Struct, frozen=True):
    """These are the names of what `export -o NAME` writes."""

    splits: dict[str, str]
    report: str
    format: str

    @staticmethod
    def named(name: str) -> "ExportFiles":
        suffix = PurePosixPath(name).suffix
        if suffix.lower() not in _FORMATS:
            raise UsageError(
                f"{name} does not say which format to write", "End it in .jsonl or .parquet."
            )
        validation = f"{name.removesuffix(suffix)}.validation{suffix}"
        splits = {"train": name, "validation": validation}
        return ExportFiles(splits, f"{name}.report", _FORMATS[suffix.lower()])

    def check(self, inputs: Sequence[Path], overwrite: bool) -> None:
        read = set(map(os.path.realpath, inputs))
        for name in self.splits.values():
            target = place(name)
            if isinstance(target, Disk) and os.path.realpath(target.path) in read:
                raise UsageError(f"{name} is read by this export", "Give -o another file.")
            if isinstance(target, Disk) and target.path.is_dir():
                raise UsageError(f"{name} is a folder", "Give -o a file.")
            if target.exists() and not overwrite:
                raise TokenmillError(f"{name} exists", "To replace it, add --overwrite.")

    def write(self, rows: ExportedRows, report_folder: Path, publishing: ExitStack) -> None:
        """The files appear when `publishing` closes without an error, the training file last."""
        if rows.plans.keys() != self.splits.keys() and self._had_validation():
            stale = place(self.splits["validation"])
            publishing.push(lambda error, *_: _remove(stale) if error is None else None)
        schema = None
        if self.format == "parquet":
            from tokenmill._output.formats.chat_files import schema_of, write_parquet

            schema = schema_of((line for s in rows.plans for line in rows.lines(s)), rows.kept)
        with (report_folder / "origins.jsonl").open("w", encoding="utf-8", newline="") as origins:
            for split in rows.plans:
                file = publishing.enter_context(place(self.splits[split]).writing())
                if schema is None:
                    file.writelines(line + b"\n" for line in rows.lines(split))
                else:
                    write_parquet(file, rows.lines(split), schema)
                file.flush()
                origins.writelines(_listed(origin) for origin in rows.origins(split))

    def _had_validation(self) -> bool:
        """Only a file that an earlier export wrote may be removed as stale."""
        with suppress(OSError, msgspec.DecodeError, KeyError, TypeError):
            earlier = (place(self.report) / "report.json").read()
            return "validation" in msgspec.json.decode(earlier)["splits"]
        return False


def _remove(file: Place) -> None:
    with suppress(FileNotFoundError):
        file.remove()


def _listed(origin: Origin) -> str:
    return compact_json(origin._asdict()) + "\n"
