"""Works out what became of each row and answer of a block, for the ledger and the report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.chat import Text
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._base.json_text import compact_json
from tokenmill._base.tokens import Numbers
from tokenmill._base.wording import valid_text
from tokenmill._input import Rows
from tokenmill._input.redaction.secrets import without_secrets
from tokenmill._input.shapes import column_value
from tokenmill._labelling.fit import Fitted
from tokenmill._labelling.masks import failed_calls
from tokenmill._labelling.rendered import INEXACT, concern_of, example
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.templates.dialect import has_reasoning
from tokenmill._output.kept_columns import kept_names, type_of
from tokenmill._pipeline.encode.labelling import Labelled
from tokenmill._pipeline.job import SourceJob
from tokenmill._pipeline.prepare.answers import Answer
from tokenmill._pipeline.prepare.rows import Prepared
from tokenmill._pipeline.storage.answer_keys import TURNED_OFF
from tokenmill._pipeline.storage.lengths import tally_lengths
from tokenmill._pipeline.storage.summary import Drop, DroppedAnswer, FitFacts, Notes, RowFacts
from tokenmill._tokenizer.images.processor import TextOnlyModel

# The user asked for these answers to be left out, so they are counted but not listed.
_UNLISTED = frozenset([*TURNED_OFF, "filtered", "labelled_bad"])
_LOST_TO_THE_LIMIT = RowError("it is in no sample that fits the limit", reason="too_long")
_NO_TOKEN = RowError("no token of it is trained", reason="nothing_to_train")
_PARTLY_INVALID = Concern(
    "answers_invalid",
    "the chat's later requests are invalid, so only its earlier answers are trained. "
    "dropped_answers.jsonl lists the others, with the cause.",
)


class KeptColumns(Struct, frozen=True):
    # For each sample, this has the JSON of its row's value in each column.
    values: list[list[str]]
    # For each column, this has the types of its values, each with the first line that has it.
    types: dict[str, dict[str, int]]
    concerns: list[tuple[Concern, int]]


class BlockAccount(Struct, frozen=True):
    # Each sample trains this many answers.
    answers: NDArray[np.uint16]
    rows: RowFacts
    notes: Notes
    fit: FitFacts


def read_kept_columns(parsed: Rows, sample_rows: Numbers, wanted: Sequence[str]) -> KeptColumns:
    rows = sample_rows.tolist() if wanted else []
    values: dict[int, list[str]] = {row: [] for row in rows}
    types: dict[str, dict[str, int]] = {}
    concerns = []
    for name, path in kept_names(wanted).items():
        found = types[name] = {}
        missing = Concern(
            "kept_column_missing",
            f'the row has no value for "{path}", so its kept column is null. '
            "If every row should have one, check the data.",
        )
        for row, kept in values.items():
            kept.append(compact_json(column_value(parsed.values[row], path)))
            found.setdefault(type_of(msgspec.json.decode(kept[-1])), parsed.lines[row])
            if kept[-1] == "null":
                concerns.append((missing, row))
    return KeptColumns([values[row] for row in rows], types, concerns)


def account_for(
    rows: Prepared, labelled: Labelled, columns: KeptColumns, source: SourceJob
) -> BlockAccount:
    parsed, fitted = rows.parsed, labelled.fitted
    refused = rows.refused | fitted.samples.refused
    dropped = [
        Drop(line, "invalid", valid_text(without_secrets(why))) for line, why in parsed.invalid
    ]
    dropped += [Drop(parsed.lines[r], e.reason, rows.safe(r, e.detail)) for r, e in refused.items()]
    of_samples = _settle_answers(rows, labelled, refused)
    untrained = [a for own in rows.answers.values() for a in own if a.reason and not a.is_copy]
    needed = {(row, message): tokens for row, message, tokens in fitted.answers_too_long}
    facts = RowFacts(
        line_count=parsed.line_count,
        file_starts=parsed.file_starts,
        rows_read=len(parsed.values) + len(parsed.invalid),
        dropped=sorted(dropped),
        untrained=Counter(answer.reason for answer in untrained),
        dropped_answers=[
            DroppedAnswer(
                parsed.lines[a.row],
                a.number,
                a.reason,
                rows.safe(a.row, a.detail),
                needed.get((a.row, a.number)),
            )
            for a in untrained
            if a.detail
        ],
        redactions=[
            (parsed.lines[row], *counted)
            for row, own in sorted(rows.stand_ins.items())
            for counted in own.kinds.items()
        ],
        passed_over=parsed.passed_over,
        events=Counter({valid_text(kind): count for kind, count in parsed.events.items()}),
        tool_calls=Counter(
            call.name
            for own in rows.answers.values()
            for answer in own
            if answer.message.tool_calls and answer.is_trained
            for call in answer.message.tool_calls
        ),
        where_names=rows.converted.where_names,
        kept_types=columns.types,
        counts=_counts(rows, labelled, source),
    )
    notes = _notes(rows, labelled, columns)
    return BlockAccount(of_samples, facts, notes, _fit_facts(rows, labelled, source))


def _settle_answers(
    rows: Prepared, labelled: Labelled, refused: dict[int, RowError]
) -> NDArray[np.uint16]:
    """Give a reason to each answer that no sample trains, and count the others in their samples."""
    samples = labelled.fitted.samples
    counts, owners = np.zeros(len(samples.rows), np.uint16), samples.rows.tolist()
    firsts = np.flatnonzero(np.diff(samples.rows, prepend=-1)).tolist()
    for first, end in zip(firsts, [*firsts[1:], len(owners)], strict=False):
        row = owners[first]
        if len(answers := rows.answers.get(row, [])) == 1:
            counts[first] = answers[0].is_trained
            continue
        # The pieces of one sample all list its answers, which then count in the first piece.
        waiting = {answer.number - 1: answer for answer in answers if answer.is_trained}
        for at in range(first, end):
            counts[at] = sum(
                waiting.pop(number, None) is not None for number in samples.answers[at]
            )
        for answer in waiting.values():
            lost = _LOST_TO_THE_LIMIT if row in labelled.fitted.shortened else _NO_TOKEN
            _untrain(answer, labelled.rescued.get(row, lost))
    for row, error in refused.items():
        for answer in rows.answers.get(row, ()):
            if answer.is_trained:
                _untrain(answer, error)
            elif error.reason in _UNLISTED and answer.reason not in _UNLISTED:
                answer.reason, answer.detail = error.reason, ""
    return counts


def _untrain(answer: Answer, error: RowError) -> None:
    answer.reason, answer.detail = error.reason, "" if error.reason in _UNLISTED else error.detail


def _counts(rows: Prepared, labelled: Labelled, source: SourceJob) -> Counter[str]:
    fitted, whole = labelled.fitted, labelled.whole
    kept = set(fitted.samples.rows.tolist()) if rows.results_cut else ()
    too_long = (row for row, error in fitted.samples.refused.items() if error.reason == "too_long")
    # Only a split history gives a chat samples before its last.
    has_next = np.diff(whole.rows, append=-1) == 0
    counts = Counter(
        history_tokens=int(whole.outline().lengths[has_next].sum()) if has_next.any() else 0,
        tokens_whole=int(whole.outline().lengths.sum()),
        trained_whole=int(whole.outline().trained_counts().sum()),
        too_long_with_turns=sum(len(rows.answers.get(row, ())) > 1 for row in too_long),
        windows_without_task=fitted.windows_without_task,
        tool_results_cut=sum(rows.results_cut.get(row, 0) for row in kept),
    )
    counts["margins"] = sum(extras.margin is not None for extras in labelled.extras)
    counts["rows_with_unseen_images"] = sum(
        isinstance(error, TextOnlyModel) for error in whole.refused.values()
    )
    inexact = {(row, at) for row, note in fitted.samples.notes for at in note.answers}
    in_pieces = {row for row, note in fitted.samples.notes if note.kind == "pieces_lose_context"}
    trained = [answer for own in rows.answers.values() for answer in own if answer.is_trained]
    counts["answers_labelled"] = len(trained)
    # An answer's text is its trained part, so a <think> block that is masked is not in it.
    counts["answers_with_reasoning"] = sum(
        bool(a.reasoning or ("</think>" in a.text and has_reasoning(a.message))) for a in trained
    )
    if inexact or in_pieces:
        counts["answers_inexact"] = sum(
            (answer.row, answer.number - 1) in inexact or answer.row in in_pieces
            for answer in trained
        )
    if "failed-calls" in source.labelling.untrained and source.labelling.train_on != "all":
        for row, chat in rows.chats.items():
            counts["failed_results"] += sum(
                bool((m.extra or {}).get("is_error")) for m in chat.messages
            )
            for answer in rows.answers[row]:
                if answer.reason in ("", "masked") and not answer.is_copy:
                    own = failed_calls(chat.messages, answer.number - 1)
                    counts["failed_calls_masked"] += len(own) or answer.failed_elsewhere
    return counts


def _notes(rows: Prepared, labelled: Labelled, columns: KeptColumns) -> Notes:
    kept, all_lines = labelled.fitted.samples, rows.parsed.lines
    line_of = {row: all_lines[row] for row in kept.rows.tolist()}
    lines: dict[Concern, list[int]] = defaultdict(list)
    examples: dict[Concern, tuple[int, str]] = {}
    # The reader's concerns are about lines of the file, which need not have given a row.
    for concern, line in rows.parsed.concerns:
        lines[concern].append(line)
    for concern, row in chain(rows.converted.concerns, columns.concerns):
        if row in line_of:
            lines[concern].append(line_of[row])
    # A row counts once for each fault, with its first finding as the detail.
    details = {(_PARTLY_INVALID, row): error.detail for row, error in labelled.rescued.items()}
    for fault in rows.faults:
        details.setdefault((fault.concern, fault.row), fault.detail)
    for (concern, row), detail in details.items():
        if row in line_of:
            lines[concern].append(line_of[row])
            examples.setdefault(concern, (line_of[row], f"{detail.rstrip('.')}."))
    costs: Counter[Concern] = Counter()
    for row, note in sorted(kept.notes):
        if row in line_of and note.kind != INEXACT:
            concern = concern_of(note.kind)
            if concern not in lines and (sentence := example(note)):
                examples[concern] = line_of[row], sentence
            lines[concern] += [line_of[row]] * note.times
            costs[concern] += note.cost
    return Notes(
        [(c._replace(message=valid_text(c.message)), np.sort(own)) for c, own in lines.items()],
        [(concern, line, sentence) for concern, (line, sentence) in examples.items()],
        [(concern, cost) for concern, cost in costs.items() if "{cost}" in concern.message],
    )


def _fit_facts(rows: Prepared, labelled: Labelled, source: SourceJob) -> FitFacts:
    whole, measured, fitted = labelled.whole, labelled.measured, labelled.fitted
    pairs = None if measured is whole else whole
    windows = np.zeros((len(fitted.samples.rows) if fitted.windows else 0, 2), np.int64)
    for row, sizes in fitted.windows.items():
        own = fitted.samples.numbers_of(row)
        windows[own, 0], windows[own, 1] = np.repeat(np.arange(len(sizes)) + 1, sizes), len(sizes)
    lost = _trained_lost(whole, fitted, source.limit.overflow)
    return FitFacts(
        tally_lengths(measured, rows.records, source.limit, source.labelling, pairs, source.trees),
        fitted.too_long,
        {rows.parsed.lines[r]: n for r, n in lost.items() if type(rows.records[r]) is not Text},
        windows,
    )


def _trained_lost(whole: Samples, fitted: Fitted, overflow: str | None) -> dict[int, int]:
    """Return how many trained tokens shortening took from each row."""
    if overflow not in ("cut", "turns") or not (len(fitted.shortened) or len(fitted.too_long)):
        return {}
    before = np.bincount(whole.rows, whole.outline().trained_counts())
    after = np.bincount(fitted.samples.rows, fitted.samples.outline().trained_counts(), len(before))
    before.resize(len(after), refcheck=False)
    # The rows that `turns` cannot shorten are counted as too long.
    rows = np.flatnonzero((after < before) & ((after > 0) | (overflow == "cut"))).tolist()
    return {row: int(before[row] - after[row]) for row in rows}
