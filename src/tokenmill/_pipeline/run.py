"""A build, from its recipe to its published folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from tokenmill._base.concerns import Concern
from tokenmill._base.core import say_if_missing
from tokenmill._config.recipe import Recipe, holds_rows_out
from tokenmill._config.settings import Running
from tokenmill._output.store import building, checking, named_files
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.accounting.conflicts import check_model, refuse_conflicts
from tokenmill._pipeline.accounting.judge import FastPathMismatch
from tokenmill._pipeline.encode.sampling import BYTES_PER_ROW, for_a_sample
from tokenmill._pipeline.job import Job, source_job
from tokenmill._pipeline.plan.groups import validation_column
from tokenmill._pipeline.report.finish import FinishedBuild
from tokenmill._pipeline.request import Goal, Progress, Request
from tokenmill._pipeline.sources import SourceFile, find_files, read_evaluation_sets
from tokenmill._pipeline.stages import attempt
from tokenmill._pipeline.workers import choose_workers, text_size
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.encoding.first_check import first_difference
from tokenmill._tokenizer.loading import load_model

Result = TypeVar("Result")


def run(
    recipe: Recipe,
    running: Running,
    goal: Goal,
    progress: Progress,
    conclude: Callable[[FinishedBuild, Path], Result],
) -> Result:
    """`conclude` is given the folder before it is published. It may add to it, or refuse it."""
    refuse_conflicts(recipe := with_defaults(recipe))
    if goal.sample:
        recipe, running = for_a_sample(recipe), replace(running, ray=None)
    files = find_files(recipe)
    model = load_model(
        recipe.model,
        add_token=recipe.add_token,
        eos_token=recipe.eos_token,
        trust_remote_code=running.trust_remote_code,
    )
    check_model(recipe, model)
    say_if_missing()
    size, encoder = _size(files, recipe, goal), Encoder(model)
    concerns = []
    if (text := first_difference(model, encoder)) is not None:
        message = (
            f"the Rust core and the tokenizers library encode {text[:40]!r} differently, so the "
            "slower library encoded every row. The result is right. Please report it."
        )
        concerns, encoder = (
            [Concern("fast_path_off", message, "build")],
            Encoder(model, use_core=False),
        )
    workers = choose_workers(size, files, running, recipe.verify or not encoder.may_be_native)
    request = Request(recipe, running, goal, progress, files, model, encoder)
    job, inputs = structs.replace(make_job(request), uses_core=not concerns), inputs_of(request)
    with checking(running) if goal.is_check else building(goal.output, running, inputs) as place:
        try:
            finished = attempt(request, job, place, workers, concerns)
        except FastPathMismatch as mismatch:
            if recipe.verify or not all(found.file.is_reachable for found in files):
                raise
            workers = choose_workers(size, files, running, is_slow=True)
            job = structs.replace(job, uses_core=False)
            finished = attempt(request, job, place, workers, [mismatch.as_concern()])
        return conclude(finished, place.small_files)


def with_defaults(recipe: Recipe) -> Recipe:
    """Fill in the settings whose defaults depend on others."""
    if recipe.format is None:
        recipe = replace(recipe, format=TRAINERS[recipe.trainer].formats[0])
    if recipe.validation_by is None and holds_rows_out(recipe):
        recipe = replace(recipe, validation_by="prompt")
    return recipe


def inputs_of(request: Request) -> list[Path]:
    data = [found.file.local_path for found in request.files if found.file.local_path]
    return data + named_files(request.recipe)


def make_job(request: Request) -> Job:
    recipe, model = request.recipe, request.model
    steps = {found.source: found.steps for found in request.files}
    return Job(
        model=model,
        sources=[source_job(recipe, own, model, steps[n]) for n, own in enumerate(recipe.sources)],
        excluded=read_evaluation_sets(recipe),
        drop=tuple(sorted(set(recipe.drop))),
        allow=tuple(sorted(set(recipe.allow))),
        merges=recipe.merge_prefixes,
        uses_core=True,
        verify=recipe.verify,
        hashes_rows=holds_rows_out(recipe) or request.running.cache is not None,
        validation_column=validation_column(recipe),
        near_dedupe=recipe.near_dedupe,
        keep_column=recipe.keep_column,
        scores_sequences=TRAINERS[recipe.trainer].scores_sequences,
        trees=recipe.tree,
        running=request.running,
    )


def _size(files: list[SourceFile], recipe: Recipe, goal: Goal) -> int:
    size = text_size(files)
    return min(size, goal.sample * len(recipe.sources) * BYTES_PER_ROW) if goal.sample else size
