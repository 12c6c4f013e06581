"""What a build read, kept, dropped and wrote. `report.json` is this, as JSON."""

from typing import Any

import msgspec
from msgspec import Struct

from tokenmill._base.json_text import indented_json

FORMAT_VERSION = 1
# Only an output of trees has this version, which an earlier tokenmill would misread.
TREE_FORMAT_VERSION = 2
_OF_TOKENS = {
    *("row_length", "tokens_saved", "tree_would_save", "tokens_by_part", "trainer_script"),
    "trained_token_share",
    *("tokens", "trained_tokens", "history_tokens", "fill", "fewest_rows", "lengths", "limits"),
    *("model", "encoder", "verified", "stop_tokens", "added_tokens", "vocabulary_size", "packed"),
    *("max_length", "trainer", "trainer_settings", "departures", "exact_prompt_share", "sample"),
    *("rows_shortened", "rows_windowed", "windows", "windows_without_task", "answers_too_long"),
}


class ReportWarning(Struct, kw_only=True):
    code: str
    message: str
    count: int
    # These are the first few rows concerned, as file:line.
    first: list[str] = []


class AnswerCounts(Struct):
    """An answer that logging repeats is read once. Those that are held out count as trained."""

    read: int
    trained: int
    untrained: dict[str, int]


class Figures(Struct, kw_only=True):
    answers: AnswerCounts
    rows_read: int
    rows_kept: int
    rows_dropped: int
    dropped: dict[str, int]
    rows_shortened: int
    # These samples equal an earlier one, whether they were dropped or not.
    duplicates: int
    samples: int
    tokens: int
    trained_tokens: int
    # This counts the lines that hold no row, by kind, such as "blank" or "title".
    lines_passed_over: dict[str, int] = {}
    # This counts the events of agents' logs that are not part of a chat, by type.
    log_events: dict[str, int] = {}
    # This counts the values that were replaced, by kind. A value counts once in each row.
    redacted: dict[str, int] = {}
    files_read: int = 0
    # These count the kept chats that became windows, and their windows.
    rows_windowed: int = 0
    windows: int = 0
    # These windows leave out the user's first request.
    windows_without_task: int = 0
    # These answers fit in no window, and so are not trained.
    answers_too_long: int = 0
    tool_results_cut: int = 0
    failed_calls_masked: int = 0
    # dropped_answers.jsonl has this many lines.
    answers_listed: int = 0
    # These answers stood in several rows, and count once.
    answers_merged: int = 0
    # These were dropped in their own row, and so are not trained from a kept row's history.
    answers_withheld: int = 0
    # These are trained again, in an identical row or in a chat that begins alike.
    duplicate_answers: int = 0
    # Of the trained answers, before deduplication, these are the shares whose reasoning is trained,
    # and that are trained after exactly the prompt that they would get at inference.
    reasoning_share: float | None = None
    exact_prompt_share: float | None = None
    # Of the tokens that the valid rows would train, the length limit left this share.
    trained_token_share: float | None = None
    # These add up to `tokens`.
    tokens_by_part: dict[str, int] = {}
    # This counts the calls of the trained answers, for the tools that are called most.
    tool_calls: dict[str, int] = {}


class FilesLeftOut(Struct, kw_only=True):
    """Files of a folder or glob that were not read, all for one reason."""

    reason: str
    files: int
    first: list[str]


class FileDrops(Struct, kw_only=True):
    """The rows of one file that were dropped for one reason."""

    file: str
    rows: int
    # Each is "file:line: detail".
    first: list[str]


class SplitFigures(Struct, kw_only=True):
    """The figures of a whole split, or of one source's part of it."""

    # An input row counts once here, however many samples or repeats it has.
    input_rows: int
    samples: int
    tokens: int
    trained_tokens: int


class SourceReport(Figures, kw_only=True):
    name: str
    schemas: list[str]
    # Shares are of the training split, in the mix's measure. Each sample is used `repeats` times.
    asked_share: float | None
    share: float
    repeats: float
    # Each reason has its first rows, as "file:line: detail".
    first_dropped: dict[str, list[str]]
    # Each reason has the first files that had such rows.
    dropped_by_file: dict[str, list[FileDrops]] = {}
    files_left_out: list[FilesLeftOut] = []
    # This has only the splits that hold some of the source.
    splits: dict[str, SplitFigures] = {}


class SplitReport(SplitFigures, kw_only=True):
    rows: int
    # No packing could hold these tokens in fewer rows.
    fewest_rows: int | None
    # For rated data, these count the samples that have each label.
    good_answers: int | None = None
    bad_answers: int | None = None


class LengthBin(Struct, kw_only=True):
    first: int
    last: int
    samples: int


class Lengths(Struct, kw_only=True):
    """The samples' lengths as they were encoded, before the limit, deduplication and the mix."""

    samples: int
    tokens: int
    shortest: int
    longest: int
    percentiles: dict[str, int]
    # No bin has lengths on both sides of --max-length.
    histogram: list[LengthBin]


class LimitEffect(Struct, kw_only=True):
    """What one value of --max-length would do to the input rows, with the --overflow in use."""

    max_length: int
    rows_whole: int
    rows_shortened: int
    rows_dropped: int
    # --overflow turns would keep this many of the dropped rows.
    rows_saved_by_turns: int
    # Of a pair, `tokens` counts the longer side, as `Lengths` does. The share counts both sides.
    tokens: int
    token_share: float
    # These two are of the whole output. At the limit in use, they are the report's own.
    answers: int = 0
    total_tokens: int = 0
    is_estimate: bool = True


class Report(Figures, kw_only=True):
    """A build's figures, overall and for each of `sources`."""

    format_version: int = FORMAT_VERSION
    fill: float | None
    warnings: list[ReportWarning]
    # These are worded as warnings are, but need no action.
    notes: list[ReportWarning] = []
    # This counts the rows whose ids depart from the template's, by the kind of departure.
    departures: dict[str, int]
    # Splitting chats for their history added these tokens. They are part of `lengths.tokens`.
    history_tokens: int = 0
    sources: list[SourceReport]
    splits: dict[str, SplitReport]
    model: str
    encoder: str
    verified: bool
    stop_tokens: list[str]
    added_tokens: list[str]
    vocabulary_size: int
    max_length: int | None
    packed: bool
    # Under --tree, a row has at most this many tokens, and the samples have more than the rows.
    row_length: int | None = None
    tokens_saved: int = 0
    # Otherwise --tree would save about this share of the tokens, if it can be used at all.
    tree_would_save: float | None = None
    mixed_by: str | None
    # The kind is plain, pairs (chosen and rejected) or rated (good or bad).
    kind: str
    # This gives the type of each column that --keep-column carried into the output.
    kept_columns: dict[str, str] = {}
    trainer: str
    # These lines tell that trainer how to read the output.
    trainer_settings: list[str]
    # These have those lines with all that comes before and after them, where that is Python.
    trainer_script: list[str] = []
    lengths: Lengths
    limits: list[LimitEffect]
    # Under `check --sample N`, only this many rows of each source were read.
    sample: int | None

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": self.format_version, **msgspec.to_builtins(self)}

    def to_json(self) -> str:
        return indented_json(self.to_dict())

    def rows_json(self) -> str:
        """Give the figures that need no tokens, which is an export's report."""
        figures = msgspec.to_builtins(self)
        for own in (figures, *figures["sources"]):
            for holder in (own, *own["splits"].values()):
                for key in holder.keys() & _OF_TOKENS:
                    del holder[key]
        return indented_json({"format_version": self.format_version, **figures})
