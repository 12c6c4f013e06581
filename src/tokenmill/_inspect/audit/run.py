"""An audit, from the name of the data to its findings."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.model import Model
from tokenmill._base.passage import Passage
from tokenmill._base.report import ReportWarning
from tokenmill._base.wording import counted, valid_text
from tokenmill._config.labelling import Labelling
from tokenmill._config.reading import Reading
from tokenmill._config.recipe import Recipe, RecipeOrPath, resolve, settings_of
from tokenmill._input import File, find
from tokenmill._inspect.audit.faults import FAULTS, find_faults, prompts
from tokenmill._inspect.audit.intent import Intent, intent_of, our_output
from tokenmill._inspect.audit.landmarks import Landmarks, find_landmarks
from tokenmill._inspect.audit.reading import TRL_MASKS, Table, find_tokenized, read_tables
from tokenmill._inspect.audit.result import Audit
from tokenmill._inspect.audit.rows import AuditedRows, masks_in_force, rows_of
from tokenmill._labelling.templates import choose_templates
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN
from tokenmill._tokenizer.decoder import Decoder
from tokenmill._tokenizer.loading import load_model

_LONGEST_STRETCH = 120
_SEEN_IN_THE_WHOLE_ROW = ("trained_padding", "boundaries_unmasked", "lengths_differ")


class _Tally(Struct):
    rows: int = 0
    tokens: int = 0
    trained_tokens: int = 0
    saw_a_prompt: bool = False
    saw_a_header: bool = False
    columns: dict[str, None] = {}
    warnings: dict[str, ReportWarning] = {}
    # This has the first sample with each fault, by the fault's code. "" has the very first sample.
    passages: dict[str, Passage] = {}


def audit(
    data: object,
    recipe: RecipeOrPath | None,
    settings: Mapping[str, Any],
    sample: int | None,
    progress: Callable[[str, int | None], Callable[[int], None]],
) -> Audit:
    if isinstance(data, str | os.PathLike):
        given = os.fsdecode(data)
        files, ours = find_tokenized(given), our_output(given)
    else:
        given, files, ours = "the data", find(data, Reading()), None
    meant, running = resolve(None, recipe or (ours and ours / "recipe.yaml"), settings)
    saved = ours / "tokenizer" if ours and (ours / "tokenizer").is_dir() else None
    source = settings.get("model") or saved or meant.model
    if source is None:
        raise UsageError("there is no model", "Give --model the one that this data is to train.")
    model = load_model(
        source,
        add_token=meant.add_token,
        eos_token=meant.eos_token,
        trust_remote_code=running.trust_remote_code,
    )
    decoder = Decoder(model.tokenizer_json)
    templates = _templates(model, meant, None if "template" in settings else saved)
    landmarks = find_landmarks(model, templates, settings_of(meant, Labelling), decoder)
    intent, tally = intent_of(meant, ours is not None), _Tally()
    for name, table in _tables(files, sample, progress("Auditing", len(files))):
        _enter(tally, name, table, landmarks, intent, decoder)
    if not tally.rows:
        raise TokenmillError(f"{given} has no rows", "Check that it was saved in full.")

    warnings = [tally.warnings[f.code] for f in FAULTS if f.code in tally.warnings]
    for warning in warnings:
        warning.message = f"{counted(warning.count, 'row')}: {warning.message}"
    return Audit(
        model=model.name,
        columns=list(tally.columns),
        rows_read=tally.rows,
        tokens=tally.tokens,
        trained_tokens=tally.trained_tokens,
        warnings=warnings,
        notes=list(_notes(tally, landmarks, intent)),
        sample=sample,
        _passages=[tally.passages[code] for code in [w.code for w in warnings] or [""]],
    )


def _templates(model: Model, meant: Recipe, saved: Path | None) -> dict[str, str]:
    if saved and meant.template not in (None, "none"):
        # The template's own file may be gone, and the output has a copy.
        return load_model(saved).templates
    return choose_templates(model, meant.template)


def _tables(
    files: list[File], sample: int | None, advance: Callable[[int], None]
) -> Iterator[tuple[str, Table]]:
    done = 0
    for file in files:
        name = valid_text(file.name)
        for table in read_tables(file):
            if sample and done + len(table.lines) >= sample:
                yield name, table.rows(0, sample - done)
                return
            done += len(table.lines)
            yield name, table
        advance(1)


def _enter(
    tally: _Tally, name: str, table: Table, landmarks: Landmarks, intent: Intent, decoder: Decoder
) -> None:
    rows = rows_of(table, landmarks, intent.sample_multiple)

    def keep_passage(code: str, row: int, position: int) -> None:
        if code not in tally.passages:
            at = _around(rows, row, position, whole_row=code in _SEEN_IN_THE_WHOLE_ROW)
            tally.passages[code] = decoder.passage(
                rows.ids[at],
                rows.trained[at],
                source=code,
                place=f"{name}:{table.lines[row]}",
                longest=_LONGEST_STRETCH,
            )

    tally.rows += len(table.lines)
    tally.tokens += int(np.count_nonzero(~rows.is_padding))
    tally.trained_tokens += int(np.count_nonzero(rows.trained & ~rows.is_padding))
    tally.columns |= dict.fromkeys(table.columns)
    tally.saw_a_prompt = tally.saw_a_prompt or len(prompts(rows, landmarks)[0]) > 0
    tally.saw_a_header = tally.saw_a_header or len(rows.matches(landmarks.opening.header)) > 0
    keep_passage("", 0, int(np.append(rows.is_padding, False).argmin()))
    for (code, message, _), found in find_faults(rows, landmarks, intent, decoder):
        if len(found.rows):
            new = ReportWarning(code=code, message=message, count=0)
            warning = tally.warnings.setdefault(code, new)
            warning.count += len(found.rows)
            lines = table.lines[found.rows[: FIRST_SHOWN - len(warning.first)]]
            warning.first += [f"{name}:{line}" for line in lines]
            keep_passage(code, int(found.rows[0]), found.first_position)


def _around(rows: AuditedRows, row: int, position: int, whole_row: bool) -> slice:
    start, stop = rows.offsets[row : row + 2]
    if whole_row or not start <= position < stop:
        return slice(start, stop)
    segment = rows.segments_at(np.array([position]))[0]
    return slice(*rows.segment_offsets[segment : segment + 2])


def _notes(tally: _Tally, landmarks: Landmarks, intent: Intent) -> Iterator[str]:
    masks = masks_in_force(tally.columns)
    if "labels" not in tally.columns and not masks:
        yield "There are no labels, so every token that is not masked counts as trained."
    if ignored := [name for name in TRL_MASKS if name in tally.columns and name not in masks]:
        yield f"There are labels, so {' and '.join(ignored)} went unused, as in TRL."
    if "loss_mask" in masks and "seq_start_id" in tally.columns:
        yield "Beside seq_start_id, loss_mask is read as shifted by one, as Megatron-Bridge has it."
    if not tally.saw_a_prompt and not intent.trains_prompts:
        yield (
            "No turn of the model's chat template was found, so prompts were not checked. "
            "If these are chats, they are in another format: name it with --template."
        )
    elif not tally.saw_a_header and not intent.trains_prompts:
        yield "No answer's header was found, so where training starts and ends was not checked."
    if not landmarks.stops_are_tokens:
        yield "Answers end in ordinary text or in nothing, so stop tokens were not checked."
