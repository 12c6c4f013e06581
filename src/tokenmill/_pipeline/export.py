"""An export: a build with no model, which ends once its rows are planned."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
from msgspec import structs

from tokenmill._base.errors import UsageError
from tokenmill._base.report import Report
from tokenmill._base.tokens import PARTS
from tokenmill._config.exporting import for_an_export
from tokenmill._config.recipe import Recipe
from tokenmill._config.settings import Running
from tokenmill._output.store import building, checking, disk_errors
from tokenmill._pipeline.accounting.conflicts import refuse_conflicts_of_export
from tokenmill._pipeline.accounting.judge import judge_kept_columns
from tokenmill._pipeline.report.finish import report_of_rows
from tokenmill._pipeline.request import Goal, Progress, Request
from tokenmill._pipeline.run import inputs_of, make_job, with_defaults
from tokenmill._pipeline.sources import find_files
from tokenmill._pipeline.stages import Planned, planned
from tokenmill._pipeline.workers import choose_workers, text_size
from tokenmill._pipeline.write.exported import ExportedRows, ExportFiles
from tokenmill._pipeline.write.shards import WrittenSplit


@contextmanager
def exporting(
    recipe: Recipe, running: Running, output: ExportFiles | None, progress: Progress
) -> Iterator[tuple[ExportedRows, Report]]:
    """The output is written and published if the `with` block ends without an error."""
    recipe = with_defaults(for_an_export(recipe))
    refuse_conflicts_of_export(recipe)
    files = find_files(recipe)
    request = Request(recipe, running, Goal("", is_check=True), progress, files, None, None)
    job, inputs = make_job(request), inputs_of(request)
    # All the work is Python's, which threads cannot share.
    workers = choose_workers(text_size(files) // 8, files, running, is_slow=True)
    with ExitStack() as stack:
        if output:
            output.check(inputs, running.overwrite)
            stack.enter_context(disk_errors(output.splits["train"]))
        publishing = stack.enter_context(ExitStack())
        # The report of a file that is gone stands in no export's way.
        replacing = replace(running, overwrite=True)
        work = building(output.report, replacing, inputs) if output else checking(running)
        workplace = stack.enter_context(work)
        with planned(request, job, workplace, workers, []) as made:
            rows, report = _rows_and_report(made, recipe)
        yield rows, report
        if output:
            output.write(rows, workplace.small_files, publishing)
            recipe.save(workplace.small_files / "recipe.yaml")
            (workplace.small_files / "report.json").write_text(report.rows_json(), encoding="utf-8")


def _rows_and_report(made: Planned, recipe: Recipe) -> tuple[ExportedRows, Report]:
    ledger, encoded = made.ledger, made.encoded
    shapes = {name for account in ledger.accounts for name in account.schemas}
    if "text" in shapes and len(shapes) > 1:
        raise UsageError(
            "the data holds both plain text and chats, which no loader reads from one file",
            "Export them apart.",
        )
    kept = judge_kept_columns(recipe, ledger)
    mixed = (name for name, types in ledger.kept_types.items() if len(types.keys() - {"null"}) > 1)
    names = [account.name for account in ledger.accounts]
    rows = ExportedRows(
        encoded, made.plans, names, kept, frozenset(n for n in mixed if kept[n] == "json")
    )
    splits, no_parts = {}, np.zeros((len(names), len(PARTS)), np.int64)
    for name, plan in made.plans.items():
        samples = np.bincount(encoded.sources_of(plan.samples), minlength=len(names))
        splits[name] = WrittenSplit(len(plan), 0, samples, samples * 0, samples * 0, no_parts)
    report = report_of_rows(recipe, ledger, encoded, made.mixed, made.plans, splits)
    return rows, structs.replace(report, kept_columns=kept, exact_prompt_share=None)
