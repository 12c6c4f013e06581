"""A pair, or a rated answer, as one sample in which only the final answers are trained."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import structs

from tokenmill._base.chat import Continuation, Pair, Rated, Record, chats_of, sides_of
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Tokens, offsets_of
from tokenmill._labelling.fit import Fitted
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.templates.dialect import chat_has_reasoning
from tokenmill._labelling.windows import Label

# An answer's first characters can change how the last few tokens before it merge.
_MOST_REMERGED = 4


def label_preferences(
    records: Mapping[int, Pair | Rated], label: Label, has_template: bool, is_for_reward: bool
) -> Samples:
    """A pair's tokens are its prompt, the chosen answer, the prompt again and the rejected one."""
    sides: dict[int, Record] = {}
    for row, record in records.items():
        own = sides_of(record)
        # The two sides share their prompt, so thinking is turned on for both or for neither.
        chats = chats_of(record) if has_template and type(own[0]) is not Continuation else []
        if any(map(chat_has_reasoning, chats)):
            own = tuple(structs.replace(chat, is_part_of_reasoned=True) for chat in chats)
        sides |= dict(enumerate(own, 2 * row))
    labelled = label(sides)
    refused = {side // 2: error for side, error in sorted(labelled.refused.items(), reverse=True)}
    made = {}
    for row in (row for row in records if row not in refused):
        try:
            if is_for_reward and isinstance(record := records[row], Pair):
                check_margin(record)
            both = [labelled.of_row(side) for side in (2 * row, 2 * row + 1) if side in sides]
            made[row] = _joined(both, is_for_reward)
        except RowError as error:
            refused[row] = error
    # A row counts once for each kind of note, even if both of its sides have it.
    notes = {(side // 2, n.kind): n._replace(times=1) for side, n in reversed(labelled.notes)}
    rows = np.array(list(made), np.int64)
    tokens, noted = Tokens.join(list(made.values())), [(row, n) for (row, _), n in notes.items()]
    return Samples(tokens, rows, [()] * len(rows), refused, noted)


def check_margin(pair: Pair) -> None:
    if not math.isfinite(pair.margin or 0):
        raise RowError("the margin is not a number", "Correct it, or ignore it: --column margin=")


def _joined(sides: list[Tokens], to_the_end: bool) -> Tokens:
    starts, ends = zip(*map(_answer_span, sides), strict=True)
    ends = tuple(len(side.ids) for side in sides) if to_the_end else ends
    prompt = min(starts)
    parted = np.flatnonzero(sides[0].ids[:prompt] != sides[-1].ids[:prompt])
    if len(parted) and prompt - parted[0] > _MOST_REMERGED:
        raise RowError(
            "the chat template renders the prompt differently for the two answers",
            "Give both answers the same form, or choose another template with --template.",
        )
    prompt = int(parted[0]) if len(parted) else prompt
    if not prompt:
        raise RowError("no token of the prompt comes before the answer", "Give it a prompt.")
    ids = [side.ids[:end] for side, end in zip(sides, ends, strict=True)]
    if len(ids) == 2 and np.array_equal(ids[0], ids[1]):
        raise RowError("the chosen and rejected answers are the same", reason="identical_sides")
    trained = np.concatenate([np.arange(end) >= prompt for end in ends])
    marks = np.concatenate([side.marks[:end] for side, end in zip(sides, ends, strict=True)])
    return Tokens(np.concatenate(ids), trained, offsets_of([len(trained)]), marks)


def _answer_span(side: Tokens) -> tuple[int, int]:
    trained = np.flatnonzero(side.trained)
    if not len(trained):
        raise RowError("no token of an answer is trained", reason="nothing_to_train")
    if len(side) > 1 or trained[-1] - trained[0] >= len(trained):
        raise RowError(
            "the chat template does not render the answer as one run of tokens",
            "Choose another template with --template.",
        )
    return int(trained[0]), int(trained[-1]) + 1


def longer_sides(pairs: Samples) -> Samples:
    """Return the longer side of each pair, which is what the length limit applies to."""
    sides = pairs.tokens.sides()
    longer = 2 * np.arange(len(pairs.rows)) + (sides.lengths[1::2] > sides.lengths[::2])
    return pairs.with_tokens(sides.take(longer))


def with_both_sides(fitted: Fitted, pairs: Samples) -> Fitted:
    kept = pairs.tokens.take(np.searchsorted(pairs.rows, fitted.samples.rows))
    return structs.replace(fitted, samples=fitted.samples.with_tokens(kept))
