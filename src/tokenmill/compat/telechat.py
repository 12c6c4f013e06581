"""TeleChat's `process_data.py`: a weighted mix of chats, packed into rows and saved for torch."""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from loky import cpu_count
from numpy.typing import NDArray

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.layout import RowPlan
from tokenmill._base.model import Model
from tokenmill._base.tokens import IGNORE, Numbers, Tokens, ranges
from tokenmill._base.wording import counted
from tokenmill._input import cut
from tokenmill._pipeline.executors import in_threads
from tokenmill._pipeline.plan.mix import draw
from tokenmill._pipeline.plan.seeding import generator
from tokenmill._views.terminal import Terminal, harmless
from tokenmill.compat._support.blocks import encode_blocks, start_encoders
from tokenmill.compat._support.command import TRUST_FLAGS, exit_with
from tokenmill.compat._support.output import replacing
from tokenmill.compat._support.tokenizer_files import id_of
from tokenmill.compat._telechat.cycle import fill_rows
from tokenmill.compat._telechat.mix import WeightedSource, read_mix
from tokenmill.compat._telechat.tokenizer import LeadingSpaces, load_tokenizer
from tokenmill.compat._telechat.torch_file import write_torch_rows
from tokenmill.compat._telechat.turns import BOT, END, USER, TurnLayout

__all__ = ["main", "parse_args"]

# The original drops a sample whose length is within this many tokens of --max_seq_len.
_MARGIN = 10
_SHORTEST_SAMPLE = 3
_MOST_SAMPLES = 1 << 30
_BATCH_TOKENS = 1 << 18


def parse_args(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tokenmill.compat.telechat", description=__doc__)
    add, folder = parser.add_argument, str(Path(tempfile.gettempdir(), "data_files"))
    add("--data_path", required=True, help="A JSON object of data files and their weights.")
    add("--data_output_path", default=folder, help="The folder for train_data_0.pt and the rest.")
    add("--tokenizer_path", required=True, help="Hub id, model folder or tokenizer file.")
    add("--max_seq_len", type=int, default=512, help="Tokens in a row. Default: 512.")
    add("--seed", type=int, default=1234, help="For the mix and the order. Default: 1234.")
    add("--user_token", default=USER, help=f"Starts a question. Default: {USER}.")
    add("--bot_token", default=BOT, help=f"Starts an answer. Default: {BOT}.")
    add("--end_token", default=END, help=f"Ends an answer. Default: {END}.")
    add("--num_workers", type=int, default=5, help="The most cores used. Default: 5.")
    add("--num_samples", type=int, required=True, help="How many rows to write.")
    methods = ("single", "multiple")
    add("--process_method", choices=methods, required=True, help="One file, or one per worker.")
    add("--gradient_checkpointing_use_reentrant", nargs="?", help="Accepted, with no effect.")
    add(*TRUST_FLAGS, action="store_true", help="Allow the tokenizer's own code to run.")
    args = parser.parse_args(arguments)
    least_length = _MARGIN + _SHORTEST_SAMPLE + 1
    least = {"num_samples": 1, "num_workers": 1, "seed": 0, "max_seq_len": least_length}
    for name, bound in least.items():
        if getattr(args, name) < bound:
            raise UsageError(f"--{name} cannot be {getattr(args, name)}", f"Give {bound} or more.")
    return args


def main(arguments: Sequence[str] | None = None) -> None:
    args = parse_args(arguments)
    sources = read_mix(args.data_path)
    model, spaces = load_tokenizer(args.tokenizer_path, args.trust_remote_code)
    turns = _turn_layout(model, spaces, args)
    with replacing(args.data_output_path, r"train_data_\d+\.pt") as folder:
        parts = _encode(sources, model, turns, args.num_workers)
        samples, mixed = Tokens.join(parts), _mix(sources, parts, args)
        del parts
        lengths = samples.lengths[mixed].astype(np.int32)
        random = generator(args.seed, "order")
        plan = fill_rows(mixed, lengths, args.max_seq_len, args.num_samples, random)
        file_count = args.num_workers if args.process_method == "multiple" else 1
        shards = enumerate(np.array_split(np.arange(len(plan)), file_count))
        write = partial(_write_shard, folder, plan, args.max_seq_len, _pad_id(model, turns))
        with in_threads(samples, min(file_count, cpu_count())) as executor:
            list(executor.map(write, shards))
    _say(
        f"Wrote {counted(len(plan), 'row')} in {counted(file_count, 'file')} to "
        f"{args.data_output_path}: {len(plan.samples) / len(mixed):,.2f} passes over the mix."
    )


def _turn_layout(
    model: Model, spaces: LeadingSpaces | None, args: argparse.Namespace
) -> TurnLayout:
    def role_id(option: str) -> int:
        if (found := id_of(model, getattr(args, option))) is None:
            raise TokenmillError(
                f"--{option} {getattr(args, option)} is not in the vocabulary of "
                f"{args.tokenizer_path}",
                f"Give --{option} a token that this tokenizer has.",
            )
        return found

    tokens = args.user_token, args.bot_token, args.end_token
    ids = role_id("user_token"), role_id("bot_token"), role_id("end_token")
    return TurnLayout(tokens, ids, args.max_seq_len - _MARGIN, spaces)


def _pad_id(model: Model, turns: TurnLayout) -> int:
    # Padding is neither attended to nor trained, so without a pad token any id will do.
    found = id_of(model, model.named_tokens.get("pad_token", "<_pad>"))
    return turns.ids[2] if found is None else found


def _encode(
    sources: Sequence[WeightedSource], model: Model, turns: TurnLayout, workers: int
) -> list[Tokens]:
    parts = []
    files = [file for source in sources for file in source.files]
    with start_encoders(model, files, workers) as executor:
        for source in sources:
            blocks = [
                block
                for file in source.files
                for block in encode_blocks(executor, file.name, cut(file), turns.encode)
            ]
            parts.append(Tokens.join([samples for samples, _ in blocks]))
            _account(source.name, sum(count for _, count in blocks), len(parts[-1]), turns.limit)
    return parts


def _account(name: str, read: int, kept: int, limit: int) -> None:
    if not read:
        raise TokenmillError(f"{name}: there are no rows", "Take the file out of the mix.")
    if not kept:
        raise TokenmillError(
            f"{name}: no row can be used, since all have {limit:,} tokens or more",
            "Raise --max_seq_len, or take the file out of the mix.",
        )
    left_out = f", {read - kept:,} left out for having {limit:,} tokens or more"
    _say(f"{name}: {counted(read, 'sample')}{left_out if kept < read else ''}.")


def _mix(
    sources: Sequence[WeightedSource], parts: Sequence[Tokens], args: argparse.Namespace
) -> Numbers:
    drawn, first = [], 0
    for number, (source, count) in enumerate(zip(sources, map(len, parts), strict=True)):
        if source.weight * count > _MOST_SAMPLES:
            raise TokenmillError(
                f'{args.data_path}: the weight of "{source.name}" makes over a billion samples',
                "Divide all the weights by the same number.",
            )
        random = generator(args.seed, "mix", str(number))
        copies, chance = divmod(source.weight, 1)
        amount = int(copies) * count + int(random.binomial(count, chance))
        drawn.append(first + draw(np.ones(count, np.int64), amount, random))
        first += count
    if not any(map(len, drawn)):
        raise TokenmillError(
            f"{args.data_path}: the weights are so small that no row was drawn", "Raise them."
        )
    return np.concatenate(drawn)


def _write_shard(
    folder: Path,
    plan: RowPlan,
    width: int,
    pad_id: int,
    samples: Tokens,
    shard: tuple[int, Numbers],
) -> None:
    number, rows = shard
    step = max(1, _BATCH_TOKENS // width)

    def batches() -> Iterator[dict[str, NDArray[np.int64]]]:
        for first in range(0, len(rows), step):
            part = plan.take(rows[first : first + step])
            ids = samples.ids[ranges(samples.offsets[part.samples], part.lengths)]
            is_real = np.arange(width) >= width - part.row_lengths()[:, None]
            input_ids = np.full(is_real.shape, pad_id, np.int64)
            input_ids[is_real] = ids
            labels = np.where(is_real, input_ids, IGNORE)
            mask = is_real.astype(np.int64)
            yield {"input_ids": input_ids, "attention_mask": mask, "labels": labels}

    write_torch_rows(folder / f"train_data_{number}.pt", batches())


def _say(message: str) -> None:
    Terminal(sys.stderr).print(harmless(message))


if __name__ == "__main__":
    exit_with(main)
