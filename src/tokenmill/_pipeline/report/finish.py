"""The end of a build: its report, and the small files that go beside the shards."""

from dataclasses import dataclass
from pathlib import Path

from tokenmill._base.concerns import Concern
from tokenmill._base.model import Model
from tokenmill._base.report import Report
from tokenmill._base.wording import inside
from tokenmill._config.recipe import Recipe, overridden
from tokenmill._output.image_columns import image_settings
from tokenmill._output.kept_columns import stored_type
from tokenmill._output.trainers import TRAINERS, Output
from tokenmill._pipeline.accounting.ledger import Ledger
from tokenmill._pipeline.job import Job
from tokenmill._pipeline.plan.rows import Mixed, is_mix
from tokenmill._pipeline.report import figures as reporting
from tokenmill._pipeline.report.balance import warn_of_balance
from tokenmill._pipeline.report.excerpts import Excerpt
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._pipeline.storage.lengths import lengths_report, limit_effects
from tokenmill._pipeline.write.shard_file import Form
from tokenmill._pipeline.write.shards import WrittenSplit, indexed_name, writing_of
from tokenmill._tokenizer.loading import save_tokenizer

_SEVERAL_TEMPLATES = Concern(
    "several_templates",
    "the sources use different chat templates, and the output's tokenizer has only the first.",
    "build",
)
_LEFT_PADDING_SEEN = Concern(
    "left_padding_seen",
    "this trainer's own collator ignores attention_mask, so the model would attend to the left "
    "padding. Use --pad right, or a collator that keeps the mask.",
    "build",
)


@dataclass(frozen=True, slots=True)
class Outcome:
    job: Job
    stop_tokens: list[str]
    encoded: Encoded
    mixed: Mixed
    form: Form
    splits: dict[str, WrittenSplit]
    ledger: Ledger
    excerpts: list[Excerpt]
    sample: int | None


@dataclass(frozen=True, slots=True)
class Finished:
    report: Report
    model: Model
    excerpts: list[Excerpt]
    blocks: int
    blocks_reused: int


def finish(outcome: Outcome, recipe: Recipe, output: str) -> Finished:
    trainer = TRAINERS[recipe.trainer]
    templates = [source.templates for source in outcome.job.sources if source.templates]
    if any(other != templates[0] for other in templates):
        outcome.ledger.note(_SEVERAL_TEMPLATES)
    if recipe.pad == "left" and not recipe.pack and trainer.ignores_attention_mask:
        outcome.ledger.note(_LEFT_PADDING_SEEN)
    warn_of_balance(outcome.encoded, outcome.mixed, outcome.ledger)
    report, blocks = _report(outcome, recipe, output), len(outcome.encoded.block_names)
    return Finished(
        report, outcome.job.model, outcome.excerpts, blocks, outcome.encoded.blocks_reused
    )


def write_small_files(outcome: Outcome, report: Report, recipe: Recipe, folder: Path) -> None:
    from tokenmill._output.formats.tables import describe_dataset

    model = outcome.job.model
    served = next((s.templates for s in outcome.job.sources if s.templates), model.templates)
    save_tokenizer(model, folder / "tokenizer", templates=served, stop_tokens=report.stop_tokens)
    pinned = {"model": model.name} if isinstance(recipe.model, str) else {}
    overridden(recipe, pinned).save(folder / "recipe.yaml")
    (folder / "report.json").write_text(report.to_json(), encoding="utf-8")
    if recipe.format == "arrow" and not TRAINERS[recipe.trainer].is_indexed:
        describe_dataset(folder, list(outcome.splits))


def _report(outcome: Outcome, recipe: Recipe, output: str) -> Report:
    ledger, splits, model = outcome.ledger, outcome.splits, outcome.job.model
    totals = reporting.figures(ledger.accounts, splits, slice(None))
    is_padded = writing_of(recipe).pad is not None
    room = sum(split.rows for split in splits.values()) * (recipe.max_length or 0)
    described = Output(
        folder=output,
        format=recipe.format,
        packed=recipe.pack,
        padded=is_padded,
        max_length=recipe.max_length,
        weights=_weights(outcome, recipe, output),
        kind=ledger.kind,
        kept=tuple(outcome.form.kept_columns),
        types=_types_to_declare(outcome.form),
    )
    settings = (
        image_settings if outcome.encoded.image_columns else TRAINERS[recipe.trainer].settings
    )
    return Report(
        **totals,
        fill=totals["tokens"] / room if recipe.pack or is_padded else None,
        warnings=reporting.warnings(ledger),
        departures=reporting.departures(ledger),
        history_tokens=ledger.history_tokens,
        sources=reporting.source_reports(recipe, ledger, splits, outcome.mixed),
        splits={name: reporting.split_report(split, recipe) for name, split in splits.items()},
        model=model.name,
        encoder=outcome.encoded.encoder,
        verified=recipe.verify,
        stop_tokens=outcome.stop_tokens,
        added_tokens=list(model.new_tokens),
        vocabulary_size=model.vocabulary_size,
        max_length=recipe.max_length,
        packed=recipe.pack,
        mixed_by=recipe.mix.by if is_mix(recipe) else None,
        kind=ledger.kind,
        kept_columns=outcome.form.kept_columns,
        trainer=recipe.trainer,
        trainer_settings=settings(described),
        lengths=lengths_report(ledger.lengths),
        limits=limit_effects(ledger.lengths, recipe.max_length),
        sample=outcome.sample,
    )


def _types_to_declare(form: Form) -> dict[str, str]:
    """`datasets` guesses the types of JSON Lines from the first rows, where a value may be null."""
    if form.writing.format != "jsonl" or not form.kept_columns:
        return {}
    not_ids = {"label": "bool", "images": "list<string>"}
    types = {name: not_ids.get(name, "list<int64>") for name in form.training_columns()}
    return types | {n: stored_type(kind, form.packed) for n, kind in form.kept_columns.items()}


def _weights(outcome: Outcome, recipe: Recipe, output: str) -> dict[str, dict[str, float]]:
    tokens = {name: split.tokens for name, split in outcome.splits.items()}
    tokens["train"] = outcome.mixed.tokens
    return {
        split: {
            inside(output, split, indexed_name(recipe, source)): float(amount / amounts.sum())
            for source, amount in enumerate(amounts)
            if amount
        }
        for split, amounts in tokens.items()
    }
