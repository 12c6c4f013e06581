"""The end of a build: its report, and the small files that go beside the shards."""

from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from tokenmill._base.layout import RowPlan
from tokenmill._base.model import Model
from tokenmill._base.report import FORMAT_VERSION, TREE_FORMAT_VERSION, Lengths, LimitEffect, Report
from tokenmill._config.recipe import Recipe, overridden, row_length_of
from tokenmill._output.advice import trainer_script, trainer_settings
from tokenmill._output.kept_columns import stored_type
from tokenmill._output.model_types import is_hybrid
from tokenmill._output.trainers import TRAINERS, Output
from tokenmill._output.tree_rows import tree_settings, why_no_trees
from tokenmill._pipeline.accounting.ledger import Ledger
from tokenmill._pipeline.job import Job
from tokenmill._pipeline.plan.mix import MixFigures, is_mix
from tokenmill._pipeline.report import figures
from tokenmill._pipeline.report.contents import split_contents
from tokenmill._pipeline.report.excerpts import Excerpt
from tokenmill._pipeline.report.warnings import (
    report_notes,
    report_warnings,
    warn_of_balance,
    warn_of_settings,
)
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.lengths import lengths_report, limit_effects
from tokenmill._pipeline.write.shard_file import ShardSettings
from tokenmill._pipeline.write.shards import (
    WrittenSplit,
    indexed_name,
    suits_load_from_disk,
    writing_of,
)
from tokenmill._tokenizer.loading import save_tokenizer


class StageResults(Struct, frozen=True):
    job: Job
    model: Model
    stop_tokens: list[str]
    encoded: Encoded
    mixed: MixFigures
    shard_settings: ShardSettings
    splits: dict[str, WrittenSplit]
    plans: dict[str, RowPlan]
    ledger: Ledger
    excerpts: list[Excerpt]
    sample: int | None


class FinishedBuild(Struct, frozen=True):
    report: Report
    model: Model
    excerpts: list[Excerpt]
    blocks: int
    blocks_reused: int


def finish(results: StageResults, recipe: Recipe, output: str) -> FinishedBuild:
    warn_of_settings(results.job, results.ledger)
    warn_of_balance(results.encoded, results.mixed, results.ledger)
    report, blocks = _report(results, recipe, output), len(results.encoded.block_names)
    return FinishedBuild(
        report, results.model, results.excerpts, blocks, results.encoded.blocks_reused
    )


def write_small_files(results: StageResults, report: Report, recipe: Recipe, folder: Path) -> None:
    from tokenmill._output.formats.tables import describe_dataset

    model = results.model
    served = next((s.templates for s in results.job.sources if s.templates), model.templates)
    save_tokenizer(model, folder / "tokenizer", templates=served, stop_tokens=report.stop_tokens)
    pinned = {"model": model.name} if isinstance(recipe.model, str) else {}
    overridden(recipe, pinned).save(folder / "recipe.yaml")
    (folder / "report.json").write_text(report.to_json(), encoding="utf-8")
    if suits_load_from_disk(recipe):
        describe_dataset(folder, list(results.splits))


def report_of_rows(
    recipe: Recipe,
    ledger: Ledger,
    encoded: Encoded,
    mixed: MixFigures,
    plans: dict[str, RowPlan],
    splits: dict[str, WrittenSplit],
) -> Report:
    """Report all that needs no model."""
    contents = split_contents(encoded, plans)
    return Report(
        **figures.totals(ledger.accounts, splits, slice(None)),
        fill=None,
        warnings=report_warnings(ledger),
        notes=report_notes(ledger),
        departures=figures.departures(ledger),
        history_tokens=_total(ledger, "history_tokens"),
        sources=figures.source_reports(recipe, ledger, splits, contents, mixed),
        splits=figures.split_reports(recipe, splits, contents),
        model="",
        encoder=encoded.encoder,
        verified=recipe.verify,
        stop_tokens=[],
        added_tokens=[],
        vocabulary_size=0,
        max_length=recipe.max_length,
        packed=recipe.pack,
        mixed_by=recipe.mix.by if is_mix(recipe) else None,
        kind=ledger.kind,
        trainer=recipe.trainer,
        trainer_settings=[],
        lengths=Lengths(samples=0, tokens=0, shortest=0, longest=0, percentiles={}, histogram=[]),
        limits=[],
        sample=None,
    )


def _report(results: StageResults, recipe: Recipe, output: str) -> Report:
    ledger, splits, model = results.ledger, results.splits, results.model
    report = report_of_rows(recipe, ledger, results.encoded, results.mixed, results.plans, splits)
    is_padded = writing_of(recipe).pad is not None
    room = sum(split.rows for split in splits.values()) * (row_length_of(recipe) or 0)
    return structs.replace(
        report,
        fill=report.tokens / room if recipe.pack or is_padded else None,
        format_version=TREE_FORMAT_VERSION if recipe.tree else FORMAT_VERSION,
        row_length=row_length_of(recipe) if recipe.tree else None,
        tokens_saved=sum(split.tokens_saved for split in splits.values()),
        tree_would_save=_tree_would_save(results, recipe),
        model=model.name,
        stop_tokens=results.stop_tokens,
        added_tokens=list(model.new_tokens),
        vocabulary_size=model.vocabulary_size,
        kept_columns=results.shard_settings.kept_columns,
        trainer_settings=(lines := _trainer_settings(results, recipe, output)),
        trainer_script=trainer_script(
            lines, model, recipe.pack, bool(results.encoded.image_columns)
        ),
        lengths=lengths_report(ledger.lengths, recipe.max_length),
        limits=_limits(results, report, recipe.tree),
        sample=results.sample,
    )


def _limits(results: StageResults, report: Report, has_trees: bool) -> list[LimitEffect]:
    """Scale the forecasts as deduplication, the mix and masks scaled the build's own figures."""
    ledger, answers = results.ledger, report.answers.trained
    effects = limit_effects(ledger.lengths, report.max_length)
    if has_trees:
        # What trees share depends on the rows, so their forecasts are scaled by the build's own.
        fitted = next(e.total_tokens for e in effects if e.max_length == report.max_length)
    else:
        fitted = _total(ledger, "tokens_fitted")
    scale = report.tokens / max(fitted, 1)
    unlimited = answers + report.answers.untrained.get("too_long", 0)
    for effect in effects:
        effect.answers = round(unlimited * effect.answers / ledger.lengths.runs)
        effect.total_tokens = round(effect.total_tokens * scale)
        if effect.max_length == report.max_length:
            rows = effect.rows_whole + effect.rows_shortened + effect.rows_dropped
            effect.rows_shortened = report.rows_shortened
            # A row whose answer is cut off altogether is dropped as having nothing to train.
            too_long, empty = (report.dropped.get(r, 0) for r in ("too_long", "nothing_to_train"))
            effect.rows_dropped = min(max(effect.rows_dropped, too_long), too_long + empty)
            effect.rows_whole = rows - effect.rows_shortened - effect.rows_dropped
            effect.answers, effect.total_tokens, effect.is_estimate = answers, report.tokens, False
    return effects


def _tree_would_save(results: StageResults, recipe: Recipe) -> float | None:
    """Return the share of the tokens that are repeats, where --tree could train these samples."""
    is_able = TRAINERS[recipe.trainer].takes_our_collator and not results.encoded.image_columns
    if recipe.tree or not is_able or why_no_trees(results.model.architecture):
        return None
    return _total(results.ledger, "tokens_repeated") / _total(results.ledger, "tokens_fitted")


def _total(ledger: Ledger, count: str) -> int:
    return sum(account.counts[count] for account in ledger.accounts)


def _trainer_settings(results: StageResults, recipe: Recipe, output: str) -> list[str]:
    model, shared = results.model, results.shard_settings
    found = [*map(model.token_id, results.stop_tokens), *model.configured_stop_ids]
    stop_ids = tuple(id_ for id_ in dict.fromkeys(found) if id_ is not None and id_ >= 0)
    described = Output(
        folder=output.removeprefix("file://"),
        format=str(recipe.format),
        packed=recipe.pack,
        padded=shared.writing.pad is not None,
        max_length=recipe.max_length,
        weights=_weights(results, recipe),
        kind=results.ledger.kind,
        kept=tuple(shared.kept_columns),
        types=_types_to_declare(shared),
        sample_multiple=recipe.sample_multiple,
        vocabulary_size=model.vocabulary_size,
        pad_id=shared.pad_id,
        eos_id=model.token_id(model.named_tokens.get("eos_token")),
        stop_ids=stop_ids,
        has_new_stop=not set(stop_ids) <= set(model.configured_stop_ids),
        is_hybrid=is_hybrid(model.architecture),
    )
    trainer = TRAINERS[recipe.trainer]
    if recipe.tree:
        trainer = structs.replace(trainer, settings=partial(tree_settings, trainer=recipe.trainer))
    return trainer_settings(trainer, described, bool(shared.image_columns))


def _types_to_declare(shared: ShardSettings) -> dict[str, str]:
    """`datasets` guesses the types of JSON Lines from the first rows, where a value may be null."""
    if shared.writing.format != "jsonl" or not shared.kept_columns:
        return {}
    not_ids = {"label": "bool", "margin": "float64", "images": "list<string>"}
    types = {name: not_ids.get(name, "list<int64>") for name in shared.training_columns()}
    return types | {n: stored_type(kind, shared.packed) for n, kind in shared.kept_columns.items()}


def _weights(results: StageResults, recipe: Recipe) -> dict[str, dict[str, float]]:
    tokens = {name: split.tokens for name, split in results.splits.items()}
    tokens["train"] = results.mixed.tokens
    return {
        split: {
            indexed_name(recipe, source): float(amount / amounts.sum())
            for source, amount in enumerate(amounts)
            if amount
        }
        for split, amounts in tokens.items()
    }
