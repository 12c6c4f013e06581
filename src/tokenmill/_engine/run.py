"""A build, from its recipe to its published folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from tokenmill._concerns import Concern
from tokenmill._engine.collect import encode_all
from tokenmill._engine.conflicts import refuse_conflicts
from tokenmill._engine.encoded import Encoded
from tokenmill._engine.excerpts import take_excerpts
from tokenmill._engine.finish import Finished, Outcome, finish, write_small_files
from tokenmill._engine.images import check_image_settings, write_images
from tokenmill._engine.job import Job, Worker, source_job
from tokenmill._engine.judge import FastPathMismatch, judge_whole
from tokenmill._engine.ledger import Ledger
from tokenmill._engine.locating import needs_buckets
from tokenmill._engine.plan import plan
from tokenmill._engine.reuse import Entry
from tokenmill._engine.room import Room
from tokenmill._engine.sampling import BYTES_PER_ROW, for_a_sample
from tokenmill._engine.select import holds_rows_out, select
from tokenmill._engine.shards import WrittenSplit, write_split, writing_of
from tokenmill._engine.sources import SourceFile, find_files, read_evaluation_sets, refuse_changed
from tokenmill._engine.tasks import BlockTask
from tokenmill._engine.workers import choose_route, start_workers, text_size
from tokenmill._engine.write import Form
from tokenmill._errors import TokenmillError
from tokenmill._executors import Executor
from tokenmill._layout import Layout, Positions
from tokenmill._model import Model
from tokenmill._models import load_model
from tokenmill._recipe import Recipe
from tokenmill._settings import Running
from tokenmill._store import Workplace, building, checking

# Begins a stage with a name and a total, and returns what to call with each amount done.
Progress = Callable[[str, int | None], Callable[[int], None]]
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Goal:
    output: str
    # A check does all but write, so its `output` is only a name in the trainer's settings.
    is_check: bool = False
    # The most rows to read of each source.
    sample: int | None = None


@dataclass(frozen=True, slots=True)
class _Attempt:
    recipe: Recipe
    goal: Goal
    progress: Progress
    files: list[SourceFile]
    workplace: Workplace
    worker: Worker
    executor: Executor[Worker]
    ledger: Ledger
    room: Room


def run(
    recipe: Recipe,
    running: Running,
    goal: Goal,
    progress: Progress,
    conclude: Callable[[Finished, Path], Result],
) -> Result:
    """`conclude` is given the folder before it is published. It may add to it, or refuse it."""
    refuse_conflicts(recipe)
    if goal.sample:
        recipe, running = for_a_sample(recipe), replace(running, ray=None)
    files = find_files(recipe)
    model = load_model(
        recipe.model,
        add_token=recipe.add_token,
        eos_token=recipe.eos_token,
        trust_remote_code=running.trust_remote_code,
    )
    job = Job(
        model=model,
        sources=[source_job(recipe, source, model) for source in recipe.sources],
        excluded=read_evaluation_sets(recipe),
        route=choose_route(_size(files, recipe, goal), recipe.verify),
        verify=recipe.verify,
        hashes_rows=holds_rows_out(recipe) or running.cache is not None,
        running=running,
    )
    inputs = [entry.file.local_path for entry in files if entry.file.local_path]
    with checking(running) if goal.is_check else building(goal.output, running, inputs) as place:
        attempt = partial(_attempt, recipe, goal, progress, files, place)
        try:
            finished = attempt(job, [])
        except FastPathMismatch as mismatch:
            if recipe.verify or not all(entry.file.is_reachable for entry in files):
                raise
            finished = attempt(replace(job, route="reference"), [mismatch.as_concern()])
        return conclude(finished, place.small_files)


def _attempt(
    recipe: Recipe,
    goal: Goal,
    progress: Progress,
    files: list[SourceFile],
    workplace: Workplace,
    job: Job,
    concerns: list[Concern],
) -> Finished:
    worker = Worker(job, workplace.folders)
    with (
        (workplace.small_files / "dropped.jsonl").open("wb") as dropped_file,
        start_workers(worker, _size(files, recipe, goal), workplace.local) as executor,
    ):
        renderers = [worker.labeller(number).renderer for number in range(len(job.sources))]
        pad_id = _pad_id(job.model, recipe)
        ledger = Ledger((str(source.name) for source in recipe.sources), dropped_file)
        about_templates = (concern for renderer in renderers for concern in renderer.concerns)
        for concern in dict.fromkeys([*concerns, *job.model.concerns, *about_templates]):
            ledger.note(concern)
        room = Room(files, recipe, workplace.folders, writes=not goal.is_check)
        attempt = _Attempt(recipe, goal, progress, files, workplace, worker, executor, ledger, room)

        encoded, splits = _encode(attempt)
        mixed, layouts = plan(encoded, splits, recipe)
        written = _write(attempt, encoded, layouts, pad_id)
    excerpts = take_excerpts(encoded, layouts.values(), recipe)
    outcome = Outcome(job, renderers, encoded, mixed, written, ledger, excerpts, goal.sample)
    finished = finish(outcome, recipe, goal.output)
    if not goal.is_check:
        write_small_files(outcome, finished.report, recipe, workplace.small_files)
    return finished


def _encode(attempt: _Attempt) -> tuple[Encoded, dict[str, Positions]]:
    """The index, and each split's examples. Their hashes are let go on the way out."""
    files, recipe, ledger, sample = (
        attempt.files,
        attempt.recipe,
        attempt.ledger,
        attempt.goal.sample,
    )
    sizes = [entry.file.size for entry in files]
    total = None if None in sizes or sample else sum(filter(None, sizes))
    advance = attempt.progress("Encoding", total)

    def on_block(task: BlockTask, entry: Entry) -> None:
        advance(task.block.stored_bytes)
        if not sample:
            attempt.room.after_block(task, entry)

    encoded, identities = encode_all(
        attempt.executor, attempt.worker, files, recipe, ledger, on_block, sample
    )
    if not sample:
        refuse_changed(files, recipe)
    if encoded.image_columns:
        check_image_settings(recipe, encoded, attempt.worker)
    splits = select(encoded, identities, recipe, ledger)
    judge_whole(ledger)
    return encoded, splits


def _write(
    attempt: _Attempt, encoded: Encoded, layouts: dict[str, Layout], pad_id: int
) -> dict[str, WrittenSplit]:
    executor, recipe, workplace = attempt.executor, attempt.recipe, attempt.workplace
    writes = not attempt.goal.is_check
    form = Form(
        writing_of(recipe), recipe.pack, pad_id, encoded.kind, encoded.image_columns, writes
    )
    tokens = {name: int(layout.lengths.sum(dtype=int)) for name, layout in layouts.items()}
    in_buckets = [tokens[name] for name, own in layouts.items() if needs_buckets(encoded, own)]
    attempt.room.before_writing(sum(tokens.values()), max(in_buckets, default=0))
    advance = attempt.progress("Writing" if writes else "Counting", sum(map(len, layouts.values())))
    written = {
        name: write_split(executor, encoded, name, layout, recipe, form, workplace, advance)
        for name, layout in layouts.items()
    }
    if encoded.image_columns and writes:
        write_images(executor, encoded, layouts.values(), attempt.worker, workplace, recipe.pixels)
    return written


def _size(files: list[SourceFile], recipe: Recipe, goal: Goal) -> int:
    size = text_size(files)
    return min(size, goal.sample * len(recipe.sources) * BYTES_PER_ROW) if goal.sample else size


def _pad_id(model: Model, recipe: Recipe) -> int:
    pad_id = model.token_id(
        model.named_tokens.get("pad_token") or model.named_tokens.get("eos_token")
    )
    if pad_id is None and writing_of(recipe).pad:
        raise TokenmillError(
            "the model has no pad or EOS token to pad with", "Name one with --eos-token."
        )
    return pad_id or 0
