"""One attempt at a build: encode, plan, write and report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from msgspec import Struct, structs

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._base.layout import Positions, RowPlan
from tokenmill._base.model import Model
from tokenmill._config.recipe import Recipe
from tokenmill._output.store import Workplace
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.accounting.judge import judge_kept_columns, judge_whole
from tokenmill._pipeline.accounting.ledger import Ledger
from tokenmill._pipeline.encode.block import StoredBlock
from tokenmill._pipeline.encode.passes import encode_all
from tokenmill._pipeline.encode.tasks import BlockPlace
from tokenmill._pipeline.executors import Executor, give_back_memory
from tokenmill._pipeline.job import Job, Worker
from tokenmill._pipeline.plan.mix import MixFigures, is_mix
from tokenmill._pipeline.plan.rows import plan
from tokenmill._pipeline.plan.select import select
from tokenmill._pipeline.report.contents import used_samples
from tokenmill._pipeline.report.excerpts import take_excerpts
from tokenmill._pipeline.report.finish import FinishedBuild, StageResults, finish, write_small_files
from tokenmill._pipeline.request import Request
from tokenmill._pipeline.sources import listings_of, noticing_changes
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.workers import Workers, start_workers
from tokenmill._pipeline.write.disk_space import DiskSpace
from tokenmill._pipeline.write.images import check_image_settings, write_images
from tokenmill._pipeline.write.locating import needs_buckets
from tokenmill._pipeline.write.shard_file import ShardSettings
from tokenmill._pipeline.write.shards import WrittenSplit, write_split, writing_of


class _Attempt(Struct, frozen=True):
    request: Request
    workplace: Workplace
    worker: Worker
    executor: Executor[Worker]
    disk_space: DiskSpace


class Planned(Struct, frozen=True):
    state: _Attempt
    encoded: Encoded
    ledger: Ledger
    mixed: MixFigures
    plans: dict[str, RowPlan]


@contextmanager
def planned(
    request: Request, job: Job, workplace: Workplace, workers: Workers, concerns: list[Concern]
) -> Iterator[Planned]:
    """Run the stages that a build and an export share. The workers stay until the block ends."""
    recipe, worker = request.recipe, Worker(job, workplace.folders, request.encoder)
    with (
        (workplace.small_files / "dropped.jsonl").open("wb") as dropped_file,
        start_workers(worker, workers, workplace.local) as executor,
    ):
        if job.model:
            labellers = map(worker.labeller, range(len(job.sources)))
            concerns = [
                *concerns,
                *job.model.concerns,
                *(c for own in labellers for c in own.concerns),
            ]

        def new_ledger() -> Ledger:
            names = [str(source.name) for source in recipe.sources]
            ledger = Ledger(names, dropped_file, workplace.small_files)
            for concern in dict.fromkeys(concerns):
                ledger.note(concern)
            return ledger

        writes = not request.goal.is_check
        disk_space = DiskSpace(request.files, recipe, workplace.folders, writes=writes)
        state = _Attempt(request, workplace, worker, executor, disk_space)
        encoded, splits, ledger = _encode(state, new_ledger)
        give_back_memory()
        mixed, plans = plan(encoded, splits, recipe)
        if is_mix(recipe):
            used = used_samples(encoded, plans["train"])
            ledger.untrain(encoded, np.setdiff1d(splits["train"], used), "not_in_mix")
        yield Planned(state, encoded, ledger, mixed, plans)


def attempt(
    request: Request, job: Job, workplace: Workplace, workers: Workers, concerns: list[Concern]
) -> FinishedBuild:
    recipe, goal, model = request.recipe, request.goal, job.model
    assert model is not None
    pad_id = _pad_id(model, recipe)
    with planned(request, job, workplace, workers, concerns) as made:
        state, encoded, ledger, mixed, plans = structs.astuple(made)
        labellers = [state.worker.labeller(number) for number in range(len(job.sources))]
        stop_tokens = next((one for one in labellers if one.templates), labellers[0]).stop_tokens
        shared = ShardSettings(
            writing=writing_of(recipe),
            packed=recipe.pack,
            trees=recipe.tree,
            pad_id=pad_id,
            kind=encoded.kind,
            image_columns=encoded.image_columns,
            kept_columns=judge_kept_columns(recipe, ledger),
            has_margins=any(account.counts["margins"] for account in ledger.accounts),
            writes=not goal.is_check,
        )
        written = _write(state, encoded, plans, shared)
    excerpts = take_excerpts(encoded, plans, recipe)
    results = StageResults(
        job,
        model,
        stop_tokens,
        encoded,
        mixed,
        shared,
        written,
        plans,
        ledger,
        excerpts,
        goal.sample,
    )
    finished = finish(results, recipe, goal.output)
    if not goal.is_check:
        write_small_files(results, finished.report, recipe, workplace.small_files)
    return finished


def _encode(
    state: _Attempt, new_ledger: Callable[[], Ledger]
) -> tuple[Encoded, dict[str, Positions], Ledger]:
    """Return the index and each split's samples. The hashes are freed when this returns."""
    request, recipe, sample = state.request, state.request.recipe, state.request.goal.sample
    sizes = [found.file.size for found in request.files]
    total = None if None in sizes or sample else sum(filter(None, sizes))
    advance = request.progress("Encoding" if request.model else "Reading", total)

    def on_block(place: BlockPlace, stored: StoredBlock) -> None:
        advance(place.stored_bytes)
        if not sample:
            state.disk_space.after_block(place, stored.summary, stored.was_reused)

    with noticing_changes(listings_of(request.files, recipe), only_on_error=bool(sample)):
        made = encode_all(request, state.executor, state.worker, new_ledger, on_block)
    state.worker.unload()
    if made.encoded.image_columns:
        check_image_settings(recipe, made.encoded, state.worker)
    splits = select(made.encoded, made.keys, made.links, recipe, made.ledger)
    judge_whole(recipe, made.ledger)
    return made.encoded, splits, made.ledger


def _write(
    state: _Attempt, encoded: Encoded, plans: dict[str, RowPlan], shared: ShardSettings
) -> dict[str, WrittenSplit]:
    executor, recipe, workplace = state.executor, state.request.recipe, state.workplace
    writes = shared.writes
    tokens = {name: int(row_plan.lengths.sum(dtype=int)) for name, row_plan in plans.items()}
    in_buckets = [tokens[name] for name, own in plans.items() if needs_buckets(encoded, own)]
    state.disk_space.before_writing(sum(tokens.values()), max(in_buckets, default=0))
    advance = state.request.progress(
        "Writing" if writes else "Counting", sum(map(len, plans.values()))
    )
    written = {
        name: write_split(executor, encoded, name, row_plan, recipe, shared, workplace, advance)
        for name, row_plan in plans.items()
    }
    if encoded.image_columns and writes:
        write_images(executor, encoded, plans.values(), state.worker, workplace, recipe.pixels)
    return written


def _pad_id(model: Model, recipe: Recipe) -> int:
    pad, eos = map(model.named_tokens.get, ("pad_token", "eos_token"))
    pad_id = model.token_id(
        (eos or pad) if TRAINERS[recipe.trainer].pads_with_eos else (pad or eos)
    )
    if pad_id is None and (writing_of(recipe).pad or recipe.sample_multiple > 1):
        raise TokenmillError(
            "the model has no pad or EOS token to pad with", "Name one with --eos-token."
        )
    return pad_id or 0
