"""Cuts each split's rows into shards, has them written, and describes them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from xxhash import xxh3_64

from tokenmill._engine.collect import Encoded
from tokenmill._engine.job import Worker
from tokenmill._engine.write import SHARD_TOKENS, Pieces, ShardTask, write_shard
from tokenmill._executors import Executor
from tokenmill._layout import Layout, cut_evenly
from tokenmill._recipe import Recipe
from tokenmill._settings import Writing
from tokenmill._tokens import Numbers, offsets_of
from tokenmill._writers.origins import Origins
from tokenmill._writers.trainers import TRAINERS


@dataclass(frozen=True, slots=True)
class WrittenSplit:
    rows: int
    # For each source.
    samples: Numbers
    tokens: Numbers
    trained_tokens: Numbers


def writing_of(recipe: Recipe) -> Writing:
    writing = recipe._group(Writing)
    needs_padding = recipe.pack and TRAINERS[recipe.trainer].pads_packed_rows
    return replace(writing, pad=writing.pad or "right") if needs_padding else writing


def indexed_name(recipe: Recipe, source: int) -> str:
    """A source's name as a file's. Its number keeps two names apart that differ only in signs."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", str(recipe.sources[source].name))[:80]
    return f"{source}-{name.strip('-')}"


def write_split(
    executor: Executor[Worker],
    encoded: Encoded,
    layout: Layout,
    folder: Path,
    recipe: Recipe,
    pad_id: int,
    advance: Callable[[int], None],
    only_counts: bool,
) -> WrittenSplit:
    from tokenmill._writers.tables import describe_split

    shards = _cut(encoded, layout, recipe)
    if not only_counts:
        (folder.parent / "origins").mkdir(exist_ok=True)
        folder.mkdir()
    count = len(recipe.sources)
    trained = np.zeros(count, np.int64)
    tasks = _tasks(encoded, layout, shards, folder, recipe, pad_id, only_counts)
    for rows, counts in zip(shards.values(), executor.map(write_shard, tasks), strict=True):
        trained += counts
        advance(len(rows))
    if recipe.format == "arrow" and not TRAINERS[recipe.trainer].is_indexed and not only_counts:
        describe_split(folder, list(shards), _fingerprint(encoded, layout, recipe, pad_id))
    sources = encoded.index.source[layout.examples]
    return WrittenSplit(
        rows=len(layout),
        samples=np.bincount(sources[layout.starts == 0], minlength=count),
        tokens=np.bincount(sources, layout.lengths, count).astype(np.int64),
        trained_tokens=trained,
    )


def _cut(encoded: Encoded, layout: Layout, recipe: Recipe) -> dict[str, range]:
    """Each shard's file name and rows."""
    if TRAINERS[recipe.trainer].is_indexed:
        sources = encoded.index.source[layout.examples]
        bounds = np.searchsorted(sources, np.arange(len(recipe.sources) + 1)).tolist()
        parts = enumerate(map(range, bounds, bounds[1:]))
        return {f"{indexed_name(recipe, source)}.bin": rows for source, rows in parts if rows}
    is_padded = writing_of(recipe).pad is not None
    sizes = np.full(len(layout), recipe.max_length) if is_padded else layout.row_lengths()
    shards = cut_evenly(sizes, SHARD_TOKENS)
    return {
        f"data-{n:05}-of-{len(shards):05}.{recipe.format}": rows for n, rows in enumerate(shards)
    }


def _tasks(
    encoded: Encoded,
    layout: Layout,
    shards: dict[str, range],
    folder: Path,
    recipe: Recipe,
    pad_id: int,
    only_counts: bool,
) -> Iterator[ShardTask]:
    index, writing = encoded.index, writing_of(recipe)
    token_offsets = offsets_of(index.lengths)
    source_names = [str(source.name) for source in recipe.sources]
    for name, rows in shards.items():
        part = layout.take(np.arange(rows.start, rows.stop))
        blocks = encoded.blocks_of(part.examples)
        starts = (
            token_offsets[part.examples] - token_offsets[encoded.block_starts[blocks]] + part.starts
        )
        sources = index.source[part.examples].astype(np.int64)
        in_block = part.examples - encoded.block_starts[blocks]
        lengths = part.lengths.astype(np.int64)
        pieces = Pieces(blocks, starts, lengths, sources, in_block, part.offsets)
        if writing.pad and recipe.max_length:
            pieces = pieces.padded(writing.pad, recipe.max_length)
        origins = Origins(
            row=np.repeat(np.arange(rows.start, rows.stop), np.diff(part.offsets)),
            source=sources,
            file=encoded.block_files[blocks],
            line=index.line[part.examples],
            source_names=source_names,
            file_names=encoded.file_names,
        )
        origins_path = folder.parent / "origins" / f"{folder.name}-{Path(name).stem}.arrow"
        yield ShardTask(
            folder / name,
            origins_path,
            pieces,
            origins,
            writing,
            recipe.pack,
            pad_id,
            only_counts,
            encoded.kind,
            encoded.image_columns,
        )


def _fingerprint(encoded: Encoded, layout: Layout, recipe: Recipe, pad_id: int) -> str:
    writing = writing_of(recipe)
    digest = xxh3_64(
        repr((writing, recipe.pack, writing.pad and (recipe.max_length, pad_id))).encode()
    )
    for part in (
        encoded.index.content[layout.examples],
        layout.starts,
        layout.lengths,
        layout.offsets,
    ):
        digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()
