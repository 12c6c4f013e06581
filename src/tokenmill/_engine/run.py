"""A build, from its recipe to its published folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from tokenmill._concerns import Concern
from tokenmill._engine.collect import encode_all
from tokenmill._engine.conflicts import refuse_conflicts
from tokenmill._engine.excerpts import take_excerpts
from tokenmill._engine.finish import Finished, Outcome, finish, write_small_files
from tokenmill._engine.images import check_image_settings, write_images
from tokenmill._engine.job import Job, SourceJob, Worker
from tokenmill._engine.judge import FastPathMismatch, judge_whole
from tokenmill._engine.ledger import Ledger
from tokenmill._engine.plan import lay_out, mix
from tokenmill._engine.sampling import BYTES_PER_ROW, for_a_sample
from tokenmill._engine.scratch import scratch_folders
from tokenmill._engine.select import select
from tokenmill._engine.shards import write_split, writing_of
from tokenmill._engine.sources import SourceFile, find_files, read_evaluation_sets
from tokenmill._engine.workers import choose_route, start_workers, text_size
from tokenmill._errors import TokenmillError
from tokenmill._labelling import Labelling
from tokenmill._layout import Layout
from tokenmill._model import Model
from tokenmill._models import load_model
from tokenmill._recipe import Recipe, Source
from tokenmill._settings import Limit, Running
from tokenmill._store import building
from tokenmill._templates import choose_templates
from tokenmill._writers.trainers import TRAINERS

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
        recipe = for_a_sample(recipe)
    files = find_files(recipe)
    model = load_model(
        recipe.model,
        add_token=recipe.add_token,
        eos_token=recipe.eos_token,
        trust_remote_code=running.trust_remote_code,
    )
    sources = [_source_job(recipe, source, model) for source in recipe.sources]
    route = choose_route(_size(files, recipe, goal), recipe.verify)
    job = Job(model, sources, read_evaluation_sets(recipe), route, recipe.verify, Path(), running)
    attempt = partial(_attempt, recipe, running, goal, progress, conclude, files)
    try:
        return attempt(job, [])
    except FastPathMismatch as mismatch:
        if recipe.verify or any(entry.file.location is None for entry in files):
            raise
        message = (
            f"the fast path differed from the reference at {mismatch.place}, so every row took "
            "the slow reference path. The result is right. Please report it, with that row."
        )
        return attempt(
            replace(job, route="reference"), [Concern("fast_path_off", message, "build")]
        )


def _attempt(
    recipe: Recipe,
    running: Running,
    goal: Goal,
    progress: Progress,
    conclude: Callable[[Finished, Path], Result],
    files: list[SourceFile],
    job: Job,
    concerns: list[Concern],
) -> Result:
    inputs = [entry.file.local_path for entry in files if entry.file.local_path]
    with (
        scratch_folders(running.work_dir)
        if goal.is_check
        else building(goal.output, running.overwrite, running.work_dir, inputs) as folders,
        (folders.unfinished / "dropped.jsonl").open("wb") as dropped_file,
    ):
        worker = Worker(replace(job, work=folders.work))
        renderers = [worker.labeller(number).renderer for number in range(len(job.sources))]
        pad_id = _pad_id(job.model, recipe)
        ledger = Ledger((str(source.name) for source in recipe.sources), dropped_file)
        about_templates = (concern for renderer in renderers for concern in renderer.concerns)
        for concern in dict.fromkeys([*concerns, *job.model.concerns, *about_templates]):
            ledger.note(concern)

        with start_workers(worker, _size(files, recipe, goal), running.workers) as executor:
            sizes = [entry.file.size for entry in files]
            total = None if None in sizes or goal.sample else sum(filter(None, sizes))
            advance = progress("Encoding", total)
            encoded = encode_all(executor, files, recipe, ledger, advance, goal.sample)

            if encoded.image_columns:
                check_image_settings(recipe, encoded, worker)
            splits = select(encoded, recipe, ledger)
            judge_whole(ledger)
            mixed = mix(encoded.index, splits["train"], recipe)
            if TRAINERS[recipe.trainer].is_indexed:
                # Such a trainer repeats and shuffles for itself, by the weights that we print.
                layouts = {
                    n: Layout.of_whole(e, encoded.index.lengths[e]) for n, e in splits.items()
                }
            else:
                splits["train"] = mixed.examples
                layouts = {n: lay_out(encoded.index, e, recipe, n) for n, e in splits.items()}

            advance = progress(
                "Counting" if goal.is_check else "Writing", sum(map(len, layouts.values()))
            )
            written = {
                name: write_split(
                    executor,
                    encoded,
                    layout,
                    folders.unfinished / name,
                    recipe,
                    pad_id,
                    advance,
                    only_counts=goal.is_check,
                )
                for name, layout in layouts.items()
            }
        if encoded.image_columns and not goal.is_check:
            write_images(encoded, layouts.values(), worker, folders.unfinished, recipe.pixels)
        excerpts = take_excerpts(encoded, layouts.values(), recipe, folders.work)
        outcome = Outcome(job, renderers, encoded, mixed, written, ledger, excerpts, goal.sample)
        finished = finish(outcome, recipe, goal.output)
        if not goal.is_check:
            write_small_files(outcome, finished.report, recipe, folders.unfinished)
        return conclude(finished, folders.unfinished)


def _size(files: list[SourceFile], recipe: Recipe, goal: Goal) -> int:
    size = text_size(files)
    return min(size, goal.sample * len(recipe.sources) * BYTES_PER_ROW) if goal.sample else size


def _source_job(recipe: Recipe, source: Source, model: Model) -> SourceJob:
    labelling = recipe._group(Labelling, source)
    templates = choose_templates(model, labelling.template)
    return SourceJob(
        templates, labelling, recipe._group(Limit, source), source.split == "validation"
    )


def _pad_id(model: Model, recipe: Recipe) -> int:
    pad_id = model.token_id(
        model.named_tokens.get("pad_token") or model.named_tokens.get("eos_token")
    )
    if pad_id is None and writing_of(recipe).pad:
        raise TokenmillError(
            "the model has no pad or EOS token to pad with", "Name one with --eos-token."
        )
    return pad_id or 0
