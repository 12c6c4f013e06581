"""Takes a block from its parsed rows to the records that should be trained.

    redact -> convert -> follow verdicts -> exclude -> screen -> turn answers off -> cut results

Each step changes one `Prepared`, which is all that labelling, the ledger and planning read.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Mask, Rated, Record
from tokenmill._base.concerns import BAD_ANSWERS
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import WHY_UNTRAINED
from tokenmill._base.wording import valid_text
from tokenmill._config.labelling import Labelling
from tokenmill._config.settings import Redacting
from tokenmill._input import Rows
from tokenmill._input.overlap import EvaluationSet
from tokenmill._input.redaction.stand_ins import StandIns
from tokenmill._input.shapes import FileShape, Records, to_records
from tokenmill._labelling.masks import with_masks
from tokenmill._labelling.trimming import cut_tool_results, trimmed
from tokenmill._pipeline.prepare.answers import Answer, Finding, answers_of, chats_to_learn
from tokenmill._pipeline.prepare.faults import Checked, MisreadMarker, find_faults
from tokenmill._pipeline.prepare.redact import redact, restore_images
from tokenmill._pipeline.storage.answer_keys import (
    REASONS,
    TRAINED_ELSEWHERE,
    TURNED_OFF,
    UNTRAINED_ELSEWHERE,
    Original,
    Verdict,
)

_FROM_ANOTHER_ROW = "another row that holds this answer shows it"
_IN_ITS_OWN_ROW = "its own row is dropped, so it is not trained from a later row's history"


class Preparation(Struct, frozen=True):
    """One source's settings for these steps."""

    labelling: Labelling
    redacting: Redacting
    excluded: EvaluationSet | None
    # These are the codes of --drop and of --allow.
    drop: frozenset[str]
    allow: frozenset[str]
    # The templates and added tokens say which markers, variables and keys the model knows.
    own_markers: str = ""
    variables: frozenset[str] = frozenset()
    words: frozenset[str] | None = None
    misread_marker: MisreadMarker | None = None


class Prepared(Struct):
    """A row is known by its position among the block's parsed rows."""

    parsed: Rows
    shape: FileShape | None
    # These two are as in `Redacted`.
    unredacted: list[object]
    stand_ins: dict[int, StandIns]
    converted: Records
    # These three cover every row that could be converted, even one that is dropped.
    every_record: dict[int, Record]
    chats: dict[int, Chat]
    answers: dict[int, list[Answer]]
    # These are the rows to label. Every other row is refused.
    records: dict[int, Record]
    refused: dict[int, RowError]
    # The user is warned of these faults.
    faults: list[Finding] = []
    results_cut: dict[int, int] = {}

    def drop(self, row: int, reason: str, detail: str) -> None:
        if self.records.pop(row, None) is not None:
            self.refused[row] = RowError(detail, reason=reason)

    def safe(self, row: int, text: str) -> str:
        """Make a message about a row safe to store, since it may quote the row as it was."""
        return valid_text(self.stand_ins[row].hide(text) if row in self.stand_ins else text)

    def has_history(self) -> bool:
        is_plain = self.shape is not None and self.shape.gives == "plain"
        return is_plain and any(map(self.history, self.converted.logged))

    def history(self, row: int) -> list[Answer]:
        """Return the answers that a request repeats. A row that is no request has none."""
        if not (logged := self.converted.logged.get(row)) or not logged.responses:
            return []
        last = len(self.chats[row].messages) - logged.responses
        return [answer for answer in self.answers[row] if answer.number <= last]


def convert(
    parsed: Rows,
    shape: FileShape | None,
    settings: Preparation,
    verdicts: Mapping[int, Verdict],
    original: Callable[[str, int], Original],
) -> Prepared:
    """Convert the rows, and apply what other rows mean for them. `original` reads a response."""
    gone = {row for row, verdict in verdicts.items() if verdict.is_all_elsewhere}
    parsed, shape, unredacted, stand_ins = redact(parsed, shape, settings.redacting, gone)
    converted = Records(unwanted=dict(parsed.filtered), where_names=parsed.where_names)
    if shape:
        converted = to_records(
            parsed.values, shape, settings.variables, settings.words, gone, unredacted, converted
        )
    records = dict(zip(converted.positions, converted.records, strict=True))
    if converted.unwanted_records:
        records = dict(sorted((records | converted.unwanted_records).items()))
    refused = {row: RowError(detail) for row, detail in converted.invalid} | converted.unwanted
    for row in stand_ins.keys() & records.keys():
        restore_images(records[row], stand_ins[row])
    records = {row: trimmed(record, settings.labelling) for row, record in records.items()}
    chats = chats_to_learn(records)
    for row in verdicts.keys() & chats.keys():
        if verdicts[row].originals or verdicts[row].failed_calls:
            own = stand_ins.setdefault(row, StandIns((), ()))
            _complete(chats[row], verdicts[row], original, own)
    answers = {
        row: answers_of(row, records[row], c, settings.labelling) for row, c in chats.items()
    }
    for row, verdict in verdicts.items():
        for answer, code in zip(answers.get(row, ()), verdict.codes, strict=False):
            _follow(answer, code)
        for at, bits in verdict.failed_calls.items():
            answers[row][at].failed_elsewhere = bits.bit_count()
        if verdict.merged:
            refused[row] = RowError(verdict.merged[1], reason=verdict.merged[0])
    wanted = {row: record for row, record in records.items() if row not in refused}
    return Prepared(
        parsed, shape, unredacted, stand_ins, converted, records, chats, answers, wanted, refused
    )


def _complete(
    chat: Chat, verdict: Verdict, original: Callable[[str, int], Original], stand_ins: StandIns
) -> None:
    """Give answers the reasoning from their responses, and the outcomes of their calls."""
    answers = [message for message in chat.messages if message.role == "assistant"]
    for at, place in verdict.originals.items():
        answer, own = answers[at], original(*place)
        answer.content, answer.reasoning = stand_ins.adopted((own.content, own.reasoning), own.tags)
        answer.mask = own.mask
        # A mask's ranges count the characters of the content as it was stored.
        if own.mask and own.mask.text:
            answer.content = own.content
    for at, bits in verdict.failed_calls.items():
        mask = answers[at].mask or Mask()
        failed = (n for n in range(len(answers[at].tool_calls)) if bits >> min(n, 63) & 1)
        answers[at].mask = structs.replace(mask, calls=tuple(sorted({*mask.calls, *failed})))


def _follow(answer: Answer, code: int) -> None:
    if code >= TRAINED_ELSEWHERE:
        answer.is_copy, answer.reason = True, "withheld" * (code == UNTRAINED_ELSEWHERE)
    elif code:
        answer.reason = REASONS[code]
        is_bad = any(fault.code == answer.reason for fault in BAD_ANSWERS)
        answer.detail = _FROM_ANOTHER_ROW if is_bad else _IN_ITS_OWN_ROW


def screen(block: Prepared, settings: Preparation, *, skips_history: bool) -> None:
    """Drop the rows that --exclude and --drop name, and find the bad answers.

    With `skips_history`, a request's history is not judged, since other rows may hold it.
    """
    if settings.excluded:
        for row, detail in settings.excluded.matches(block.records).items():
            block.drop(row, "excluded", detail)
    if not block.shape:
        return
    judged: list[Answer] = []
    history: list[Answer] = []
    for row, answers in block.answers.items():
        record = block.every_record[row]
        # An answer that is labelled bad may be so on purpose.
        if type(record) is Rated and not record.is_good:
            continue
        repeated = block.history(row) if skips_history else ()
        history += repeated
        # A row that is merged or filtered is judged too, since its verdicts follow its answers.
        own = answers[len(repeated) :]
        judged += (answer for answer in own if answer.is_trained or answer.detail)
        if settings.labelling.train_on == "last":
            # Another row may end with such an answer, and only this one shows what followed.
            history += (answer for answer in own if answer.reason == "not_last")
    of_history = set(history)
    rows = Checked(
        block.parsed.values, block.shape, block.converted.logged, block.every_record, block.chats
    )
    for found in find_faults(
        rows, judged, history, settings.labelling, settings.own_markers, settings.misread_marker
    ):
        code, answer = found.concern.code, found.answer
        if code in settings.drop and answer not in of_history:
            block.drop(found.row, code, found.detail)
        if code in settings.allow:
            continue
        if found.concern not in BAD_ANSWERS:
            block.faults.append(found)
        elif answer and answer.reason == "not_last":
            answer.bad_elsewhere = code
        elif answer and not answer.detail:
            answer.reason, answer.detail = code, found.detail


def finish(block: Prepared, labelling: Labelling) -> None:
    """Put the records in the form in which they are labelled."""
    for row, answers in block.answers.items():
        for answer in answers:
            if (answer.reason or answer.is_copy) and row in block.records:
                _turn_off(block, row, labelling)
                break
    if "failed-calls" in labelling.untrained:
        # A chat may be shortened to end in a call, without the result which shows that it failed.
        for row, record in block.records.items():
            with suppress(RowError):
                block.records[row] = (
                    with_masks(record, labelling) if type(record) is Chat else record
                )
    if most := labelling.max_tool_result:
        for row, record in block.records.items():
            block.records[row], block.results_cut[row] = cut_tool_results(record, most)


def _turn_off(block: Prepared, row: int, labelling: Labelling) -> None:
    chat, answers = block.chats[row], block.answers[row]
    for answer in answers:
        why = "copy" if answer.is_copy and not answer.reason else answer.reason
        code = WHY_UNTRAINED.index(why if why in WHY_UNTRAINED else "other")
        chat.messages[answer.number - 1].why_untrained = code
    ours = [a for a in answers if a.is_copy or (a.reason and a.reason not in TURNED_OFF)]
    if labelling.train_on != "all":
        # A verdict may carry over a flag from the answer's own row.
        for answer in answers:
            if answer.is_copy or answer.detail:
                chat.messages[answer.number - 1].train = False
    elif first := next((answer for answer in ours if answer.reason), None):
        # No token can be left out of such a sample, so the chat ends before that answer.
        for later in answers[answers.index(first) + 1 :]:
            if later.is_trained:
                later.reason = "after_untrained"
                later.detail = f"--train-on all ends the chat before message {first.number}"
        block.records[row] = structs.replace(chat, messages=chat.messages[: first.number - 1])
    if ours and not any(answer.is_trained for answer in answers):
        details = (answer.detail for answer in answers if answer.detail)
        block.drop(row, "nothing_to_train", next(details, "other rows hold all its answers"))
