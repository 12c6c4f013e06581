"""A build, from its recipe to its published folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tokenmill._config.recipe import Recipe
from tokenmill._config.settings import Running
from tokenmill._pipeline.conflicts import refuse_conflicts
from tokenmill._pipeline.encode.sampling import BYTES_PER_ROW, for_a_sample
from tokenmill._pipeline.job import Job, source_job
from tokenmill._pipeline.plan.select import holds_rows_out
from tokenmill._pipeline.request import Goal, Progress, Request
from tokenmill._pipeline.sources import SourceFile, find_files, read_evaluation_sets
from tokenmill._pipeline.workers import choose_route, choose_workers, text_size
from tokenmill._tokenizer.encoding import Encoders, Route
from tokenmill._tokenizer.loading import load_model

if TYPE_CHECKING:
    from tokenmill._pipeline.report.finish import Finished

Result = TypeVar("Result")


def run(
    recipe: Recipe,
    running: Running,
    goal: Goal,
    progress: Progress,
    conclude: Callable[["Finished", Path], Result],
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
    size, encoders = _size(files, recipe, goal), Encoders(model)
    route = choose_route(size, recipe.verify)
    workers = choose_workers(encoders, size, running, is_slow=recipe.verify)
    # Loading takes longer than all else, so it starts before the stages are even imported. With a
    # cache, it may not be needed.
    if route == "native" and workers.has_spare_thread and running.cache is None:
        encoders.start_loading()

    from tokenmill._output.store import building, checking
    from tokenmill._pipeline.accounting.judge import FastPathMismatch
    from tokenmill._pipeline.stages import attempt

    request = Request(recipe, running, goal, progress, files, model, encoders)
    job = _make_job(request, route)
    inputs = [entry.file.local_path for entry in files if entry.file.local_path]
    with checking(running) if goal.is_check else building(goal.output, running, inputs) as place:
        try:
            finished = attempt(request, job, place, workers, [])
        except FastPathMismatch as mismatch:
            if recipe.verify or not all(entry.file.is_reachable for entry in files):
                raise
            workers = choose_workers(encoders, size, running, is_slow=True)
            job = replace(job, route="reference")
            finished = attempt(request, job, place, workers, [mismatch.as_concern()])
        return conclude(finished, place.small_files)


def _make_job(request: Request, route: Route) -> Job:
    recipe, model = request.recipe, request.model
    return Job(
        model=model,
        sources=[source_job(recipe, source, model) for source in recipe.sources],
        excluded=read_evaluation_sets(recipe),
        route=route,
        verify=recipe.verify,
        hashes_rows=holds_rows_out(recipe) or request.running.cache is not None,
        running=request.running,
    )


def _size(files: list[SourceFile], recipe: Recipe, goal: Goal) -> int:
    size = text_size(files)
    return min(size, goal.sample * len(recipe.sources) * BYTES_PER_ROW) if goal.sample else size
