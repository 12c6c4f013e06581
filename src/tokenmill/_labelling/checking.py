"""Compares what the core made with what the reference labeller makes."""

from collections.abc import Iterable, Mapping
from itertools import islice
from random import Random

import numpy as np

from tokenmill._base.chat import Chat, Record
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Tokens
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.native import LeftToReference
from tokenmill._labelling.reference import place_answers
from tokenmill._labelling.samples import Samples

# The reference is far slower, so checking one row in this many adds a few percent to a build.
CHECK_ONE_IN = 1024
# The reference's time is quadratic. In a longer chat, a spot check takes only a few answers.
_LONGEST_CHECKED_WHOLE = 12
_ANSWERS_CHECKED = 2


def verify(reference: Labeller, records: Mapping[int, Record], made: Samples) -> int | None:
    """Return the first row for which `reference` does not give what was `made`, if any."""
    for row, record in records.items():
        if not _agree(row, made, reference.label({row: record})):
            return row
    return None


def spot_check(
    labeller: Labeller, records: Mapping[int, Record], made: Samples, rows: Iterable[int], seed: int
) -> int | None:
    """Return the first of these rows that the reference labeller treats differently, if any."""
    for row in rows if labeller.native else ():
        record = records[row]
        if _is_long(record) and isinstance(record, Chat) and labeller.labelling.train_on != "all":
            agrees = row in made.refused or _answers_agree(labeller, record, made.of_row(row), seed)
        else:
            # The core's encoder serves here, since loading a second one would take too long.
            agrees = _is_long(record) or _agree(
                row, made, labeller.reference().label({row: record})
            )
        if not agrees:
            return row
    return None


def rows_to_check(records: Mapping[int, Record], seed: int, first: bool, long: bool) -> list[int]:
    """Choose a seeded few. `first` adds the first short row, and `long` the shortest long one."""
    rows = list(records)[seed % CHECK_ONE_IN :: CHECK_ONE_IN]
    if first:
        rows += islice((row for row in records if not _is_long(records[row])), 1)
    if long:
        sizes = sorted((_messages(record), row) for row, record in records.items())
        rows += [row for size, row in sizes if size > _LONGEST_CHECKED_WHOLE][:1]
    return sorted(set(rows))


def _is_long(record: Record) -> bool:
    return _messages(record) > _LONGEST_CHECKED_WHOLE


def _messages(record: Record) -> int:
    chat = getattr(record, "chosen", None) or getattr(record, "answered", record)
    return len(chat.messages) if isinstance(chat, Chat) else 1


def _agree(row: int, made: Samples, expected: Samples) -> bool:
    if row in made.refused or row in expected.refused:
        return row in made.refused and row in expected.refused
    numbers, tokens = made.numbers_of(row), made.of_row(row)
    if made.uncut:
        ours, theirs = made.uncut.take(numbers), expected.outline()
        if not (
            np.array_equal(ours.lengths, theirs.lengths) and np.array_equal(ours.runs, theirs.runs)
        ):
            return False
        return tokens.equals(expected.tokens.pieces(expected.tokens.offsets[:-1], tokens.lengths))
    return tokens.equals(expected.tokens)


def _answers_agree(labeller: Labeller, chat: Chat, made: Tokens, seed: int) -> bool:
    """Check that the reference finds a few answers where the core did, in the same samples."""
    template, chat, _ = labeller.prepare(chat)
    answers = [n for n, m in enumerate(chat.messages) if m.role == "assistant"]
    answers = answers[-1:] if labeller.labelling.train_on == "last" else answers
    answers = [number for number in answers if chat.messages[number].train]
    chosen = Random(seed).sample(answers, min(len(answers), _ANSWERS_CHECKED))
    try:
        samples, _ = labeller.native[template].render(chat, chosen)
    except (KeyError, LeftToReference):
        # The reference labelled this chat in the first place.
        return True
    homes = {span[0]: sample for sample in samples for span in sample.trained if span[0] in chosen}
    wanted = {number: sample.messages for number, sample in homes.items()}
    try:
        placed = list(place_answers(template, chat, labeller.labelling, wanted))
    except RowError:
        return False
    if len(homes) < len(chosen):
        return False
    for (number, home), expected in zip(homes.items(), placed, strict=True):
        spans = [span for sample in samples for span in sample.trained if span[0] == number]
        if not expected or spans != expected.trained:
            return False
        masked = [span for span in home.untrained if spans[0][1] <= span[0] < spans[-1][2]]
        if masked != expected.untrained or not home.text.startswith(expected.text[: spans[-1][2]]):
            return False
    encoded = labeller.reference().encode({0: (samples, [])}).tokens
    return all(_is_among(encoded.sample(at), made) for at in range(len(encoded)))


def _is_among(sample: Tokens, made: Tokens) -> bool:
    """The samples that were made may be cut at the length limit."""
    whole, start = len(sample.ids), np.zeros(1, np.int64)
    return any(
        made.sample(at).equals(sample.pieces(start, np.array([length])))
        for at, length in enumerate(made.lengths.tolist())
        if length == min(whole, made.lengths.max())
    )
