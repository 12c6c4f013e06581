"""Finds runs of trained tokens that start or end in the wrong place.

    <|im_start|>assistant\\n  Blue.<|im_end|>  \\n  <|im_start|>user
    └─ never trained ──────┘  └─ trained ───┘ either └─ never trained

A run is judged only by the header and the stop tokens around it. So an answer with no header of its
own, as after a tool's result under Gemma 4, or in a later piece of a split sample, is passed over.
"""

from typing import NamedTuple

import numpy as np

from tokenmill._base.tokens import Flags, Numbers
from tokenmill._inspect.audit.landmarks import Landmarks
from tokenmill._inspect.audit.rows import AuditedRows
from tokenmill._tokenizer.decoder import Decoder

# No prefill has more tokens than this. Of a longer untrained start, only the end is read.
_LONGEST_LEAD = 32
# We look past this many tokens of whitespace, or further stop tokens, after a stop token.
_LONGEST_TRAILER = 4


class Slips(NamedTuple):
    """The position of each run that has the slip."""

    starts_early: Numbers
    starts_late: Numbers
    ends_early: Numbers
    ends_late: Numbers


def find_slips(rows: AuditedRows, landmarks: Landmarks, decoder: Decoder) -> Slips:
    trained = rows.trained & ~rows.is_padding
    starts, ends = _runs(rows, trained)
    segments = rows.segments_at(starts)
    sample_starts, sample_ends = rows.segment_offsets[segments], rows.segment_offsets[segments + 1]
    headers = rows.matches(landmarks.opening.header)
    header_ends = headers + len(landmarks.opening.header)
    stops = np.flatnonzero(np.isin(rows.ids, [*landmarks.stops, *landmarks.middle_stops]))
    # gpt-oss ends its reasoning as it ends earlier answers, and then writes the header again.
    goes_on = ~np.isin(rows.ids[stops], landmarks.stops) & np.isin(stops + 1, headers)
    stops = stops[~goes_on]

    # A run is in an answer if no turn has ended since the last header.
    opened = _last_up_to(header_ends, starts)
    has_header = opened > sample_starts
    turn_ends = np.sort(np.concatenate([stops, *map(rows.matches, landmarks.openers)]))
    in_answer = has_header & (_first_from(turn_ends, opened) >= starts)

    # A packed sample's first token is never trained, so a run from its second is not an edge.
    early = ~in_answer & (starts > sample_starts + 1)
    early &= _first_from(header_ends, starts + 1) <= ends

    is_first = in_answer & (np.append(0, ends[:-1]) <= opened) & (opened < starts)
    late = starts[is_first]
    late = late[~_may_be_untrained(rows, opened[is_first], late, landmarks, decoder)]

    # This is the stop token that this run has reached, or that a later run of its answer must.
    closing = _first_from(stops, ends - 1)
    is_closed = _first_from(stops, starts) < ends
    unfinished = in_answer & ~is_closed & (closing < sample_ends)
    unfinished &= closing <= _first_from(headers, ends)
    unfinished[unfinished] = ~trained[closing[unfinished]]

    judged = has_header & ~early
    overruns = _overruns(rows, stops[trained[stops]], starts, ends, judged, landmarks, decoder)
    return Slips(starts[early], late, starts[unfinished], overruns)


def _runs(rows: AuditedRows, trained: Flags) -> tuple[Numbers, Numbers]:
    """Return where each run of trained tokens starts and ends. None crosses into another sample."""
    changes = np.flatnonzero(trained[1:] != trained[:-1]) + 1
    edges = np.union1d(changes, rows.segment_offsets)
    is_trained = trained[edges[:-1]]
    return edges[:-1][is_trained], edges[1:][is_trained]


def _first_from(positions: Numbers, at: Numbers) -> Numbers:
    return np.append(positions, np.iinfo(np.int64).max)[np.searchsorted(positions, at)]


def _last_up_to(positions: Numbers, at: Numbers) -> Numbers:
    return np.append(-1, positions)[np.searchsorted(positions, at, side="right")]


def _may_be_untrained(
    rows: AuditedRows, starts: Numbers, ends: Numbers, landmarks: Landmarks, decoder: Decoder
) -> Flags:
    """Say whether the ids between each header and its run may be untrained.

    Sound data has only a few distinct ones.
    """
    at = ends[:, None] + np.arange(-_LONGEST_LEAD, 0)
    leads = np.where(at >= starts[:, None], rows.ids[at.clip(0)], -1)
    distinct, places = np.unique(leads, axis=0, return_inverse=True)
    texts = (decoder.text_of(lead[lead >= 0].tolist()) for lead in distinct)
    return np.fromiter(map(landmarks.opening.may_be_untrained, texts), np.bool_)[places.ravel()]


def _overruns(
    rows: AuditedRows,
    stops: Numbers,
    starts: Numbers,
    ends: Numbers,
    judged: Flags,
    landmarks: Landmarks,
    decoder: Decoder,
) -> Numbers:
    """Return the trained `stops` after which a judged run goes on into the next turn."""
    runs = np.searchsorted(starts, stops, side="right") - 1
    stops, limits = stops[judged[runs]], ends[runs[judged[runs]]]
    # A sample may be cut inside the header that follows gpt-oss's reasoning.
    header = landmarks.opening.header
    is_cut = (limits - stops <= len(header)) & np.isin(limits, rows.segment_offsets)
    is_final = np.isin(rows.ids[stops], landmarks.stops) | ~is_cut
    stops, limits = stops[is_final], limits[is_final]

    at = stops[:, None] + np.arange(1, _LONGEST_TRAILER + 1)
    following = rows.ids[at.clip(max=len(rows.ids) - 1)]
    blank = [id_ for id_ in np.unique(following).tolist() if not decoder.bytes_of(id_).strip()]
    is_text = ~np.isin(following, [*blank, *landmarks.stops]) & (at < limits[:, None])
    # Other text is a second answer, which some templates write with no header between the two.
    first_text = following[np.arange(len(stops)), is_text.argmax(axis=1)]
    return stops[is_text.any(axis=1) & np.isin(first_text, [*landmarks.turn_starts, *header[:1]])]
