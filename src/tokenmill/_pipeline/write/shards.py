"""Cuts each split's rows into shards, has them written, and describes them."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from msgspec import Struct

from tokenmill._base.fingerprint import fingerprint
from tokenmill._base.layout import RowPlan, cut_evenly, distinct
from tokenmill._base.tokens import PARTS, Numbers
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Writing
from tokenmill._output.formats.flat_arrays import ids_file
from tokenmill._output.formats.origins import Origins
from tokenmill._output.store import Workplace
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.plan.trees import as_stored
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.token_files import PADDING
from tokenmill._pipeline.write.locating import Locate, locator
from tokenmill._pipeline.write.shard_file import Pieces, ShardSettings, ShardTask, write_shard

SHARD_TOKENS = 1 << 24
# A task lists every sample of its shard. This bounds that list when samples are very short.
_SHARD_SAMPLES = 1 << 18


class WrittenSplit(Struct, frozen=True):
    rows: int
    # The tokens that --sample-multiple added.
    sample_padding: int
    # For each source.
    samples: Numbers
    tokens: Numbers
    trained_tokens: Numbers
    by_part: Numbers
    # Its samples have this many more tokens than its trees.
    tokens_saved: int = 0


def writing_of(recipe: Recipe) -> Writing:
    writing = settings_of(recipe, Writing)
    needs_padding = recipe.pack and TRAINERS[recipe.trainer].pads_packed_rows
    return replace(writing, pad=writing.pad or "right") if needs_padding else writing


def suits_load_from_disk(recipe: Recipe) -> bool:
    return recipe.format == "arrow" and TRAINERS[recipe.trainer].storage == "tables"


def indexed_name(recipe: Recipe, source: int) -> str:
    """A file name for a source. Its number tells apart names that differ only in punctuation."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", str(recipe.sources[source].name))[:80]
    return f"{source}-{name.strip('-')}"


def write_split(
    executor: Executor[Worker],
    encoded: Encoded,
    split: str,
    row_plan: RowPlan,
    recipe: Recipe,
    shared: ShardSettings,
    workplace: Workplace,
    advance: Callable[[int], None],
) -> WrittenSplit:
    from tokenmill._output.formats.tables import describe_split

    shards, folders = _cut(encoded, row_plan, recipe), workplace.folders
    for name in (split, "origins", "parts"):
        (folders.unfinished / name).make()
    stored = as_stored(row_plan, encoded.sharing.shared)[0] if recipe.tree else row_plan
    locate = locator(executor, encoded, stored, folders.scratch / split)
    count = len(recipe.sources)
    samples, tokens, trained = np.zeros((3, count), np.int64)

    by_part = np.zeros((count, len(PARTS)), np.int64)

    def task(name: str, rows: range) -> ShardTask:
        part = row_plan.take(np.arange(rows.start, rows.stop))
        made = _task(encoded, part, locate, rows.start, recipe, shared, f"{split}/{name}")
        begun = made.origins.source[(part.starts == 0) | recipe.tree]
        samples[:] += np.bincount(begun, minlength=count)
        tokens[:] += np.bincount(made.origins.source, part.lengths, count).astype(np.int64)
        return made

    written = executor.map(write_shard, map(task, shards, shards.values()))
    for rows, (tally, checksums) in zip(shards.values(), written, strict=True):
        trained += tally.trained
        by_part += tally.by_part
        workplace.checksums.update(checksums)
        advance(len(rows))
    (folders.scratch / split).remove()
    if suits_load_from_disk(recipe) and shared.writes:
        content = fingerprint([workplace.checksums[f"{split}/{name}"].xxh3_128 for name in shards])
        describe_split(workplace.small_files / split, list(shards), content[:16])
    spans = TRAINERS[recipe.trainer].padded_lengths(row_plan.lengths, recipe.sample_multiple)
    padding = int(spans.sum(dtype=np.int64) - tokens.sum())
    saved = int(row_plan.starts.sum(dtype=np.int64)) if recipe.tree else 0
    by_part[:, 0] = tokens - by_part[:, 1:].sum(axis=1)
    return WrittenSplit(len(row_plan), padding, samples, tokens, trained, by_part, saved)


def _cut(encoded: Encoded, row_plan: RowPlan, recipe: Recipe) -> dict[str, range]:
    """Each shard's file name and rows."""
    if TRAINERS[recipe.trainer].is_indexed:
        bounds = np.searchsorted(row_plan.samples, encoded.source_starts).tolist()
        parts = enumerate(map(range, bounds, bounds[1:]))
        return {f"{indexed_name(recipe, source)}.bin": rows for source, rows in parts if rows}
    is_padded = writing_of(recipe).pad is not None
    sizes = np.full(len(row_plan), recipe.max_length) if is_padded else row_plan.row_lengths()
    count = -(-len(row_plan.samples) // _SHARD_SAMPLES)
    shards = cut_evenly(sizes, min(SHARD_TOKENS, -(-int(sizes.sum(dtype=np.int64)) // count)))
    if TRAINERS[recipe.trainer].storage == "flat_arrays":
        return {ids_file(n): rows for n, rows in enumerate(shards)}
    return {
        f"data-{n:05}-of-{len(shards):05}.{recipe.format}": rows for n, rows in enumerate(shards)
    }


def _task(
    encoded: Encoded,
    part: RowPlan,
    locate: Locate,
    first_row: int,
    recipe: Recipe,
    shared: ShardSettings,
    name: str,
) -> ShardTask:
    stored, depths, is_own = part, None, None
    if recipe.tree:
        stored, depths, is_own = as_stored(part, encoded.sharing.shared)
    blocks, sources = encoded.blocks_of(stored.samples), encoded.sources_of(stored.samples)
    files, numbers, starts = locate(stored)
    in_block, block_files = stored.samples - encoded.block_starts[blocks], encoded.files_of(blocks)
    if is_own is not None:
        blocks = np.where(is_own, blocks, np.int32(PADDING))
    spans = TRAINERS[recipe.trainer].padded_lengths(stored.lengths, recipe.sample_multiple)
    pieces = Pieces(
        numbers, starts, stored.lengths, spans, sources, blocks, in_block, stored.offsets, depths
    )
    if shared.writing.pad and recipe.max_length:
        pieces = pieces.padded(shared.writing.pad, recipe.max_length)
    file_numbers, lines = encoded.files_and_lines(part.samples)
    origins = Origins(
        first_row=first_row,
        row_offsets=part.offsets,
        source=sources if is_own is None else sources[is_own],
        file=file_numbers,
        line=lines,
        source_names=dict(enumerate(str(source.name) for source in recipe.sources)),
        file_names={n: encoded.file_names[n] for n in distinct(file_numbers).tolist()},
        of_rows=None if encoded.index.starts_row.all() else encoded.places_in_rows(part.samples),
        windows=encoded.windows_of(part.samples) if len(encoded.windows) else None,
    )
    return ShardTask(name, pieces, files, block_files, origins, shared)
