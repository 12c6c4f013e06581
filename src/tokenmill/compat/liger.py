"""Liger Kernel's `generate_tokenized_dataset.py`: each line of a file as one padded example."""

import argparse
import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from xxhash import xxh3_64

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input import File, find
from tokenmill._output.batch import Column
from tokenmill._pipeline.executors import Executor, in_threads
from tokenmill._tokenizer.loading import load_model
from tokenmill.compat._liger.every_line import cut_every_line
from tokenmill.compat._liger.padded_lines import LineLayout
from tokenmill.compat._support.blocks import BareEncoder, encode_blocks, start_encoders
from tokenmill.compat._support.command import TRUST_FLAGS, exit_with
from tokenmill.compat._support.extras import import_extra
from tokenmill.compat._support.loaded_tokenizer import bare_encoder
from tokenmill.compat._support.output import replacing
from tokenmill.compat._support.tokenizer_files import locate, own_sides

__all__ = ["generate_tokenized_dataset", "main", "prepare_dataset"]

_Path = str | os.PathLike[str]
_MAX_LENGTH = 128
_BATCH_TOKENS = 1 << 20
_BATCHES_PER_SHARD = 100
_EARLIER_OUTPUT = r"data-\d+(-of-\d+)?\.arrow|state\.json|dataset_info\.json"


def prepare_dataset(tokenizer: Any, text_file_path: _Path, max_length: int = _MAX_LENGTH) -> Any:
    """A `datasets.Dataset` of `input_ids` and `attention_mask`, padded with the pad token."""
    datasets = import_extra("datasets", "datasets", "prepare_dataset")
    import pyarrow as pa

    from tokenmill.compat._support.arrow_lists import list_array

    encoder: BareEncoder = bare_encoder(tokenizer)
    if tokenizer.pad_token_id is None:
        raise TokenmillError(
            "the tokenizer has no pad token", "Set one: tokenizer.pad_token = tokenizer.eos_token"
        )
    sides = tokenizer.padding_side, tokenizer.truncation_side
    layout = LineLayout(max_length, *_frame(tokenizer), tokenizer.pad_token_id, *sides)
    digest = xxh3_64(repr(layout).encode())
    with in_threads(encoder, 1) as executor:
        batches = [
            pa.record_batch({name: list_array(column) for name, column in columns.items()})
            for columns in _batches(executor, find(text_file_path, Reading()), layout, digest)
        ]
    table = pa.Table.from_batches(batches)
    return datasets.Dataset(table, split=datasets.Split.TRAIN, fingerprint=digest.hexdigest())


def generate_tokenized_dataset(
    tokenizer_path: _Path,
    text_file_path: _Path,
    output_dir: _Path,
    max_length: int = _MAX_LENGTH,
    *,
    trust_remote_code: bool = False,
) -> None:
    """Saves what `datasets.load_from_disk` reads as a `Dataset`, padded with the EOS."""
    from tokenmill._output.formats.tables import WRITE_TABLE, describe_split

    files = find(text_file_path, Reading())
    located = locate(tokenizer_path)
    model = load_model(located, trust_remote_code=trust_remote_code)
    eos_id = model.token_id(model.named_tokens.get("eos_token"))
    if eos_id is None:
        raise TokenmillError(
            f"{tokenizer_path} has no EOS token to pad with",
            "Call prepare_dataset, which pads with the tokenizer's pad token.",
        )
    layout = LineLayout(max_length, model.prefix_ids, model.suffix_ids, eos_id, *own_sides(located))
    digest = xxh3_64(repr(layout).encode())
    with replacing(output_dir, _EARLIER_OUTPUT) as folder, start_encoders(model, files) as executor:
        batches = _batches(executor, files, layout, digest)
        count = 0
        for first in batches:
            shard = chain([first], islice(batches, _BATCHES_PER_SHARD - 1))
            with (folder / str(count)).open("wb") as file:
                WRITE_TABLE["arrow"](file, shard)
            count += 1
        names = [f"data-{number:05}-of-{count:05}.arrow" for number in range(count)]
        for number, name in enumerate(names):
            (folder / str(number)).rename(folder / name)
        describe_split(folder, names, digest.hexdigest())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tokenmill.compat.liger", description=__doc__)
    add = parser.add_argument
    add("--tokenizer_path", required=True, help="Hub id, model folder or tokenizer file.")
    add("--text_file_path", required=True, help="Text with one example on each line.")
    add("--output_dir", required=True, help="The folder for datasets.load_from_disk.")
    add("--max_length", type=int, default=_MAX_LENGTH, help="Tokens in a row. Default: 128.")
    add(*TRUST_FLAGS, action="store_true", help="Allow the tokenizer's own code to run.")
    generate_tokenized_dataset(**vars(parser.parse_args(arguments)))


def _batches(
    executor: Executor[BareEncoder], files: Sequence[File], layout: LineLayout, digest: xxh3_64
) -> Iterator[dict[str, Column]]:
    """Also feeds `digest`, which becomes the key of the dataset's `map` cache."""
    step, line_count = max(1, _BATCH_TOKENS // layout.max_length), 0
    for file in files:
        for ids, lengths in encode_blocks(executor, file.name, cut_every_line(file), layout.encode):
            digest.update(ids.data)
            digest.update(lengths.data)
            line_count += len(lengths)
            firsts = range(0, len(lengths), step)
            parts = np.split(ids, np.cumsum(lengths)[step - 1 :: step])
            for first, part in zip(firsts, parts, strict=False):
                yield layout.columns(part, lengths[first : first + step])
    if not line_count:
        raise TokenmillError(f"{files[0].name}: there is no text", "Check that it was saved.")


def _frame(tokenizer: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids that the tokenizer puts before and after a text."""
    bare, framed = tokenizer.encode("a", add_special_tokens=False), tokenizer.encode("a")
    start = next(n for n in range(len(framed) + 1) if framed[n : n + len(bare)] == bare)
    return tuple(framed[:start]), tuple(framed[start + len(bare) :])


if __name__ == "__main__":
    exit_with(main)
