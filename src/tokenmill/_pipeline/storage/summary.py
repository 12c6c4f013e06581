"""All that the main process learns of one block. Lines count from the block's start."""

from collections import Counter

from msgspec import Struct

from tokenmill._base.concerns import Concern
from tokenmill._base.layout import Hashes, Index, Sharing
from tokenmill._base.tokens import Numbers
from tokenmill._pipeline.storage.answer_keys import AnswerKeys
from tokenmill._pipeline.storage.lengths import LengthTally
from tokenmill._pipeline.storage.row_keys import Prompts, Sketches


class Drop(Struct, frozen=True, order=True, array_like=True):
    line: int
    reason: str
    detail: str


class DroppedAnswer(Struct, frozen=True, array_like=True):
    line: int
    # This is its place in the chat, from 1.
    message: int
    reason: str
    detail: str
    # An answer that fits in no window needs this many tokens.
    tokens: int | None


class RowFacts(Struct, frozen=True):
    """What became of the block's lines, rows and answers."""

    line_count: int
    # A bundle's lines run on through its files, which start at these.
    file_starts: list[int]
    rows_read: int
    dropped: list[Drop]
    # The answers that are not trained are counted by reason. Those that we left out are listed too.
    untrained: Counter[str]
    dropped_answers: list[DroppedAnswer]
    # Each is a line, a kind of secret, and how many different values of that kind the row had.
    redactions: list[tuple[int, str, int]]
    passed_over: Counter[str]
    events: Counter[str]
    # This counts the calls of the trained answers, by tool.
    tool_calls: Counter[str]
    # For each name that --where reads, this says whether any row of the block has it.
    where_names: dict[str, bool]
    # For each kept column, this has the types of its values, each with the first line that has it.
    kept_types: dict[str, dict[str, int]]
    # These counts are only added up. They are named as in `Account.counts`.
    counts: Counter[str]


class Notes(Struct, frozen=True):
    """What the report should say about the block's kept rows."""

    # A concern's line is repeated for each of its answers that has the concern.
    concerns: list[tuple[Concern, Numbers]]
    # An example is the first line that has the concern, and a sentence about that row.
    examples: list[tuple[Concern, int, str]]
    # If a concern's message has "{cost}", its remedy would add about this many tokens.
    remedy_tokens: list[tuple[Concern, int]]


class FitFacts(Struct, frozen=True):
    """What the length limit did."""

    lengths: LengthTally
    # These are the lengths of the samples that were dropped as too long.
    too_long: Numbers
    # This maps a line to the trained tokens that shortening took from its answers.
    trained_lost: dict[int, int]
    # Each sample has its window's number from 1 and its chat's count of windows, or two zeros.
    # The array is empty if the block has no windows.
    windows: Numbers


class Keys(Struct, frozen=True):
    """What planning compares. The main process frees it once the splits are settled."""

    # This hashes each sample's ids and labels.
    samples: Hashes
    answers: AnswerKeys
    prompts: Prompts
    # The rows' sketches stand end to end, under --near-dedupe.
    sketches: Sketches


class Summary(Struct, frozen=True):
    index: Index
    sharing: Sharing
    keys: Keys
    rows: RowFacts
    notes: Notes
    fit: FitFacts
    encoder: str
    # The Rust core and the reference labeller differ on the row at this line.
    mismatch: int | None
    # The block's images need these columns.
    image_columns: list[str]
    # A block of requests with their history is only hashed at first, and has no samples yet.
    awaits_verdicts: bool
