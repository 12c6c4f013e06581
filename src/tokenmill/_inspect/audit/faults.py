"""The faults that the audit looks for. `FAULTS` lists them, with the functions that find them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tokenmill._base.tokens import Flags, Numbers, offsets_of
from tokenmill._inspect.audit.boundaries import Slips, find_slips
from tokenmill._inspect.audit.intent import Intent
from tokenmill._inspect.audit.landmarks import Landmarks
from tokenmill._inspect.audit.rows import AuditedRows
from tokenmill._tokenizer.decoder import Decoder

_NOWHERE = np.empty(0, np.int64)
# --overflow split can leave a last piece of only a stop token and a line break. Such short samples
# are not judged.
_SHORTEST_JUDGED = 3


class Found(NamedTuple):
    rows: Numbers
    # This is the position of a token in the first sample that has the fault.
    first_position: int


class Fault(NamedTuple):
    code: str
    message: str
    # This is None for a wrong boundary, since `find_slips` looks for all of those at once.
    find: Callable[[AuditedRows, Landmarks, Intent], Found] | None = None


def find_faults(
    rows: AuditedRows, landmarks: Landmarks, intent: Intent, decoder: Decoder
) -> Iterator[tuple[Fault, Found]]:
    found = {code: find(rows, landmarks, intent) for code, _, find in FAULTS if find}
    # These faults move every boundary of a row, and naming those too would only hide the cause.
    explained = np.concatenate([found[code].rows for code in ("labels_differ", "trained_prompt")])
    for code, at in _meant_otherwise(find_slips(rows, landmarks, decoder), landmarks, intent):
        slipped = _at(rows, at[~np.isin(rows.rows_at(at), explained)])
        earlier = found.get(code, slipped)
        first = min(earlier.first_position, slipped.first_position)
        found[code] = Found(np.union1d(earlier.rows, slipped.rows), first)
    return ((fault, found[fault.code]) for fault in FAULTS if fault.code in found)


def _meant_otherwise(
    slips: Slips, landmarks: Landmarks, intent: Intent
) -> Iterator[tuple[str, Numbers]]:
    """Return each kind of slip that the user cannot have asked for, under its fault's code."""
    if intent.trains_prompts or (intent.is_ours and intent.keeps_control_text):
        return
    yield "trained_header", slips.starts_early
    yield "trained_past_stop", slips.ends_late
    if not intent.masks_parts:
        yield "untrained_start", slips.starts_late
        if landmarks.stops_are_tokens and not intent.omits_eos:
            yield "no_stop_token", slips.ends_early


def _at(rows: AuditedRows, positions: Numbers) -> Found:
    numbers = rows.rows_at(positions)
    sound = ~rows.is_misshapen[numbers]
    return Found(np.unique(numbers[sound]), int(positions[sound].min(initial=len(rows.ids))))


def _whole(rows: AuditedRows, chosen: Flags) -> Found:
    return Found(np.flatnonzero(chosen), int(rows.offsets[chosen.argmax()]))


def _counts(flags: Flags, starts: Numbers, stops: Numbers) -> Numbers:
    at = np.flatnonzero(flags)
    return np.searchsorted(at, stops) - np.searchsorted(at, starts)


def _is_first(rows: AuditedRows, positions: Numbers) -> Flags:
    return np.equal(rows.segment_offsets[rows.segments_at(positions)], positions)


def _bos_positions(rows: AuditedRows, landmarks: Landmarks) -> Numbers:
    at = _NOWHERE if landmarks.bos is None else rows.matches((landmarks.bos,))
    return at[~rows.is_padding[at]]


def _out_of_vocabulary(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    size = landmarks.vocabulary_size
    wrong = (rows.ids < 0) | (rows.ids >= size)
    wrong |= rows.trained & ((rows.labels < 0) | (rows.labels >= size))
    return _at(rows, np.flatnonzero(wrong))


def _misshapen(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    return _whole(rows, rows.is_misshapen)


def _labels_differ(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    at = np.flatnonzero(rows.trained & (rows.labels != rows.ids) & ~rows.is_padding)
    ids = rows.ids[at]
    return _at(rows, at[(ids >= 0) & (ids < landmarks.vocabulary_size)])


def _doubled_bos(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    at = _bos_positions(rows, landmarks)
    at = at[:-1][np.diff(at) == 1]
    at = at[~_is_first(rows, at + 1)]
    # If BOS and EOS are the same token, two of them inside a row just end one text and start the
    # next.
    return _at(rows, at[_is_first(rows, at)] if landmarks.bos in landmarks.stops else at)


def _nothing_to_train(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    starts, stops = rows.offsets[:-1], rows.offsets[1:]
    idle = (_counts(rows.trained, starts, stops) == 0) & ~rows.is_misshapen
    if "wrap" in intent.overflows:
        # A prompt may fill a row, and the last row may hold only what follows a stop token.
        idle[:] = False
    elif intent.is_packed and intent.overflows & {None, "window", "drop-chats", "split"}:
        idle &= _counts(~rows.is_padding, starts, stops) >= _SHORTEST_JUDGED
    return _whole(rows, idle)


def _trained_padding(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    return _at(rows, np.flatnonzero(rows.is_padding & rows.trained))


def _no_stop_token(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    if intent.omits_eos or not landmarks.stops_are_tokens:
        return _at(rows, _NOWHERE)
    trained = rows.trained & ~rows.is_padding
    starts, stops = rows.segment_offsets[:-1], rows.segment_offsets[1:]
    is_stop = np.isin(rows.labels, [*landmarks.stops, *landmarks.middle_stops]) & trained
    counts = _counts(trained, starts, stops)
    endless = (counts > 0) & (_counts(is_stop, starts, stops) == 0)
    # A chat that ends on a trained token with no stop token near it was cut in mid-answer.
    ends_open = _counts(is_stop, np.maximum(stops - _SHORTEST_JUDGED, starts), stops) == 0
    endless |= ends_open & trained[stops - 1] & (counts < stops - starts - 1)
    endless &= ~_was_cut(rows, counts, intent)
    if intent.masks_parts:
        # An answer whose last part is untrained leaves its stop token untrained too.
        is_masked = np.isin(rows.ids, landmarks.stops) & ~trained & ~rows.is_padding
        at = np.flatnonzero(is_masked[1:] & ~trained[:-1]) + 1
        segments = rows.segments_at(at)
        endless[segments[_counts(trained, starts[segments], at) > 0]] = False
    if intent.is_ours and intent.trains_prompts:
        # With --train-on all we keep chats that have no answer, and those need no stop token.
        for opener in landmarks.openers:
            endless[rows.segments_at(rows.matches(opener))] = False

    # Also find single answers whose training ends just before their stop token.
    after = np.flatnonzero(trained[:-1] & ~rows.trained[1:] & ~is_stop[:-1]) + 1
    after = after[np.isin(rows.ids[after], landmarks.stops) & ~rows.is_padding[after]]
    after = np.setdiff1d(after, prompts(rows, landmarks)[1])
    return _at(rows, np.concatenate([starts[endless], after[~_is_first(rows, after)]]))


def _was_cut(rows: AuditedRows, trained_counts: Numbers, intent: Intent) -> Flags:
    """Return the samples that were cut on purpose, by --max-length and --overflow."""
    starts, stops = rows.segment_offsets[:-1], rows.segment_offsets[1:]
    lengths, cut = stops - starts, np.zeros(len(starts), np.bool_)
    if intent.max_length is None:
        return cut
    # A sample is cut a little shorter where its padding would not fit otherwise.
    room = intent.max_length - lengths
    is_full = (room >= 0) & (room < intent.sample_multiple)
    if "wrap" in intent.overflows:
        cut |= np.isin(stops, rows.offsets) | (lengths < _SHORTEST_JUDGED)
    if intent.overflows & {"cut", "split"}:
        cut |= is_full
    if "split" in intent.overflows:
        cut |= lengths < _SHORTEST_JUDGED
    if intent.overflows & {None, "window", "drop-chats"} and intent.is_ours:
        # Text is split unless something else is asked for.
        cut |= is_full & (trained_counts >= lengths - 1)
    return cut


def prompts(rows: AuditedRows, landmarks: Landmarks) -> tuple[Numbers, Numbers]:
    """Return where the text of each system or user message starts and stops."""
    closers = np.append(rows.matches(landmarks.closer), len(rows.ids))
    stop_tokens = np.append(np.flatnonzero(np.isin(rows.ids, landmarks.stops)), len(rows.ids))
    starts, stops = [_NOWHERE], [_NOWHERE]
    for opener in landmarks.openers:
        at = rows.matches(opener)
        if not set(opener) & set(landmarks.special):
            # This header is plain text, which an answer could contain too. Trust it only before the
            # first answer.
            sample_starts = rows.segment_offsets[rows.segments_at(at)]
            at = at[closers[np.searchsorted(closers, sample_starts)] >= at]
        start = at + len(opener)
        stop = closers[np.searchsorted(closers, start)]
        is_whole = stop < rows.segment_offsets[rows.segments_at(at) + 1]
        is_whole &= stop <= stop_tokens[np.searchsorted(stop_tokens, start)]
        starts.append(start[is_whole])
        stops.append(stop[is_whole])
    return np.concatenate(starts), np.concatenate(stops)


def _trained_prompt(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    if intent.trains_prompts or (intent.is_ours and intent.keeps_control_text):
        return _at(rows, _NOWHERE)
    starts, stops = prompts(rows, landmarks)
    return _at(rows, starts[_counts(rows.trained, starts, stops) > 0])


def _no_boundaries(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    if intent.is_packed and not rows.has_boundary_columns:
        is_unbroken = np.diff(rows.segments_at(rows.offsets)) == 1
        if is_unbroken.all():
            return _whole(rows, is_unbroken)
    if intent.is_ours and intent.keeps_control_text:
        return _at(rows, _NOWHERE)
    at = _bos_positions(rows, landmarks)
    at = at[~_is_first(rows, at)]
    at = at[rows.ids[at - 1] != landmarks.bos]
    if landmarks.bos in landmarks.stops:
        at = at[~_is_first(rows, at + 1)]
    if landmarks.repeats_bos:
        at = np.setdiff1d(at, np.concatenate([rows.matches(o) for o in landmarks.openers]))
    # With no BOS, take an end-of-text token or a later system message as the start of a new sample.
    if landmarks.bos is None and not intent.is_ours:
        ends = np.flatnonzero(np.isin(rows.ids, landmarks.text_ends) & ~rows.is_padding) + 1
        begun = np.concatenate(
            [ends[~_is_first(rows, ends)], rows.matches(landmarks.system_opener)]
        )
        trained_before = offsets_of(rows.trained)
        sample_starts = rows.segment_offsets[rows.segments_at(begun)]
        at = begun[trained_before[begun] > trained_before[sample_starts]]
    return _at(rows, at)


def _boundaries_unmasked(rows: AuditedRows, landmarks: Landmarks, intent: Intent) -> Found:
    return _at(rows, rows.unmasked_restarts)


FAULTS = (
    Fault(
        "out_of_vocabulary",
        "an id or label is outside this model's vocabulary, so training will fail or learn "
        "nonsense. Tokenize with this model, or name the tokens that were added with --add-token.",
        _out_of_vocabulary,
    ),
    Fault(
        "lengths_differ",
        "another column's length does not fit that of input_ids. Cut and pad all columns alike.",
        _misshapen,
    ),
    Fault(
        "labels_differ",
        "a trained label is not its token's id. If the labels were shifted by one, leave them "
        "unshifted: most trainers shift them again.",
        _labels_differ,
    ),
    Fault(
        "doubled_bos",
        "a sample has two BOS tokens together, which the model never sees at inference. The "
        "template writes one, so encode its text with add_special_tokens=False.",
        _doubled_bos,
    ),
    Fault(
        "no_stop_token",
        "an answer has no trained stop token, so the model will not learn to stop. Add the token, "
        "do not cut it off, and mask padding by its position, not by its id.",
        _no_stop_token,
    ),
    Fault(
        "trained_prompt",
        "a user or system message is trained, so the model learns to write prompts. Give it the "
        "label -100, or say --train-on all if that is meant.",
        _trained_prompt,
    ),
    Fault(
        "trained_header",
        "training starts before an answer does, so the model learns to write the role header that "
        "its prompt already has. Mask the whole prompt, rendered with add_generation_prompt=True.",
    ),
    Fault(
        "untrained_start",
        "training starts after an answer's first tokens, so the model does not learn how to begin. "
        "Measure the prompt with the same special tokens as the whole chat, and do not shift the "
        "mask. If parts of answers are masked on purpose, say which with --untrained.",
    ),
    Fault(
        "trained_past_stop",
        "training goes on after an answer's stop token, so the model learns to write the next "
        "turn's header or a tool's result. End each trained span at its stop token.",
    ),
    Fault(
        "trained_padding",
        "padding is trained, so the model learns to write it. Give it the label -100.",
        _trained_padding,
    ),
    Fault(
        "nothing_to_train",
        "no token is trained, so the loss is 0 or NaN. Drop such rows, or raise the length limit "
        "if it cut off the answer.",
        _nothing_to_train,
    ),
    Fault(
        "no_boundaries",
        "several samples are packed with no boundary between them, so they attend to each other. "
        "Add seq_lengths, or position_ids that restart at each sample.",
        _no_boundaries,
    ),
    Fault(
        "boundaries_unmasked",
        "position_ids restart, but the attention_mask runs on over them, so samples attend to "
        "each other. Leave attention_mask out of packed rows.",
        _boundaries_unmasked,
    ),
)
