"""A batch of rows as a trainer sees them: which tokens are trained, padding, or one sample."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct

from tokenmill._base.tokens import IGNORE, Flags, Numbers, offsets_of, ranges
from tokenmill._inspect.audit.landmarks import Landmarks, Marker
from tokenmill._inspect.audit.reading import LOSS_MASKS, TRL_MASKS, Table
from tokenmill._output.batch import Column

# Some tools pad with id 0 even where that is an ordinary token. Text can end in a few of those, so
# only a longer run counts as padding.
_FEWEST_ZEROS = 4
_BOUNDARY_COLUMNS = {"seq_lengths", "position_ids", "seq_start_id"}


class AuditedRows(Struct, frozen=True):
    ids: Numbers
    labels: Numbers
    trained: Flags
    is_padding: Flags
    offsets: Numbers
    # A row has a segment for each sample that its columns mark, and for each run of padding.
    segment_offsets: Numbers
    has_boundary_columns: bool
    # These are the rows whose columns differ in length. They are checked for no other fault.
    is_misshapen: Flags
    # Position ids restart at these places, under an attention mask that does not.
    unmasked_restarts: Numbers

    def rows_at(self, positions: Numbers) -> Numbers:
        return np.searchsorted(self.offsets, positions, side="right") - 1

    def segments_at(self, positions: Numbers) -> Numbers:
        return np.searchsorted(self.segment_offsets, positions, side="right") - 1

    def matches(self, marker: Marker) -> Numbers:
        """Return where these ids begin, each time that they stand together."""
        if not marker:
            return np.empty(0, np.int64)
        at = np.flatnonzero(self.ids[: max(len(self.ids) - len(marker) + 1, 0)] == marker[0])
        for step, id_ in enumerate(marker[1:], 1):
            at = at[self.ids[at + step] == id_]
        return at


def masks_in_force(columns: Collection[str]) -> list[str]:
    """TRL makes labels from its masks, and ignores them where there are labels already."""
    ignored = TRL_MASKS if "labels" in columns else ()
    return [name for name in LOSS_MASKS if name in columns and name not in ignored]


def rows_of(table: Table, landmarks: Landmarks, sample_multiple: int) -> AuditedRows:
    ids, offsets = table.columns["input_ids"]
    ids = np.asarray(ids, np.int64)
    lengths = np.diff(offsets)
    is_misshapen = np.zeros(len(lengths), np.bool_)

    def per_token(name: str, otherwise: int) -> Numbers | None:
        if name not in table.columns:
            return None
        fits = np.diff(table.columns[name].offsets) == lengths
        is_misshapen[~fits] = True
        return _aligned(table.columns[name], fits, offsets, otherwise)

    labels, mask = per_token("labels", IGNORE), per_token("attention_mask", 1)
    positions = per_token("position_ids", 1)
    restarts = np.empty(0, np.int64) if positions is None else np.flatnonzero(positions == 0)
    starts = [offsets, restarts]
    for name, read in (("seq_lengths", _listed_ends), ("seq_start_id", _listed_starts)):
        if name in table.columns:
            listed, wrong = read(table.columns[name], offsets)
            starts.append(listed)
            is_misshapen |= wrong
    sample_offsets = np.unique(np.concatenate(starts))

    is_padding = _looks_padded(ids, offsets, landmarks)
    if len(sample_offsets) > len(offsets):
        # For context parallelism, each sample of a packed row may be padded too.
        is_padding |= _looks_padded(ids, sample_offsets, landmarks)
    if mask is not None:
        is_masked = mask == 0
        # A mask that shows any padding in a row is trusted to show all of it.
        shows_padding = np.diff(offsets_of(is_masked)[offsets]) > 0
        is_padding = np.where(np.repeat(shows_padding, lengths), is_masked, is_padding)
        starts.append(np.flatnonzero(mask[1:] != mask[:-1]) + 1)
    if labels is None:
        labels = ids if mask is None else np.where(mask == 0, IGNORE, ids)
    for name in masks_in_force(table.columns):
        is_on = np.asarray(per_token(name, 0), np.bool_)
        if name == "loss_mask" and "seq_start_id" in table.columns:
            is_on = _unshifted(is_on, sample_offsets)
        labels = np.where(is_on, labels, IGNORE)

    if sample_multiple > 1:
        is_padding |= _pads_samples(ids, labels, sample_offsets, landmarks)

    unmasked = np.empty(0, np.int64)
    if mask is not None and "seq_lengths" not in table.columns:
        inner = np.setdiff1d(restarts, offsets)
        unmasked = inner[(mask[inner] == mask[inner - 1]) & ~is_padding[inner]]
        unmasked = unmasked[~is_padding[unmasked - 1]]
    starts.append(np.flatnonzero(is_padding[1:] != is_padding[:-1]) + 1)
    return AuditedRows(
        ids=ids,
        labels=labels,
        trained=labels != IGNORE,
        is_padding=is_padding,
        offsets=offsets,
        segment_offsets=np.unique(np.concatenate(starts)),
        has_boundary_columns=not _BOUNDARY_COLUMNS.isdisjoint(table.columns),
        is_misshapen=is_misshapen,
        unmasked_restarts=unmasked,
    )


def _aligned(column: Column, fits: Flags, offsets: Numbers, otherwise: int) -> Numbers:
    if fits.all():
        return np.asarray(column.values, np.int64)
    values, lengths = np.full(offsets[-1], otherwise), np.diff(offsets)[fits]
    values[ranges(offsets[:-1][fits], lengths)] = column.values[
        ranges(column.offsets[:-1][fits], lengths)
    ]
    return values


def _listed_ends(seq_lengths: Column, offsets: Numbers) -> tuple[Numbers, Flags]:
    """Return where each sample ends, and which rows have seq_lengths that add up to too much.

    Adding up to less is no fault, since padding need not be listed.
    """
    reached, counts = offsets_of(np.maximum(seq_lengths.values, 0)), np.diff(seq_lengths.offsets)
    before = reached[seq_lengths.offsets]
    wrong = np.diff(before) > np.diff(offsets)
    ends = reached[1:] + np.repeat(offsets[:-1] - before[:-1], counts)
    return ends[~np.repeat(wrong, counts)], wrong


def _listed_starts(seq_start_id: Column, offsets: Numbers) -> tuple[Numbers, Flags]:
    """Return where each sample starts, and which rows list a start outside them."""
    row_of = np.repeat(np.arange(len(offsets) - 1), np.diff(seq_start_id.offsets))
    starts = offsets[row_of] + seq_start_id.values
    is_outside = (starts < offsets[row_of]) | (starts > offsets[row_of + 1])
    return starts[~is_outside], np.isin(np.arange(len(offsets) - 1), row_of[is_outside])


def _unshifted(is_on: Flags, sample_offsets: Numbers) -> Flags:
    """Megatron-Bridge marks the token that predicts a trained one, within each sample."""
    trained = np.roll(is_on, 1)
    trained[sample_offsets[:-1]] = False
    return trained


def _pads_samples(ids: Numbers, labels: Numbers, offsets: Numbers, landmarks: Landmarks) -> Flags:
    """Where samples are known to be padded, even one untrained EOS at the end of one is padding."""
    lengths, ends = np.diff(offsets), offsets[1:]
    is_pad = (np.isin(ids, landmarks.stops) | (ids == landmarks.pad)) & (labels == IGNORE)
    is_pad &= ids == np.repeat(ids[ends - 1], lengths)
    others_before = offsets_of(~is_pad)
    return np.equal(others_before[:-1], np.repeat(others_before[ends], lengths))


def _looks_padded(ids: Numbers, offsets: Numbers, landmarks: Landmarks) -> Flags:
    """Guess the padding: a run of one special token at either end of a row or sample.

    If it is also the EOS or BOS, one token of the run is taken to belong to the text.
    """
    is_padding = np.zeros(len(ids), np.bool_)
    filled = np.diff(offsets) > 0
    firsts, ends = offsets[:-1][filled], offsets[1:][filled]
    is_bound = np.concatenate([[True], ids[1:] != ids[:-1], [True]])
    is_bound[offsets[filled.nonzero()]] = True
    bounds = np.flatnonzero(is_bound)

    def padding_in(token: Numbers, run: Numbers) -> Numbers:
        is_pad = token == landmarks.pad
        is_run = np.where(np.isin(token, landmarks.special), run > 1, False)
        is_run |= (token == 0) & (run >= _FEWEST_ZEROS)
        may_be_text = np.isin(token, landmarks.stops) | (token == landmarks.bos)
        return np.where(is_run | (is_pad & ~may_be_text), run, 0)

    last, first = ids[ends - 1], ids[firsts]
    trailing = padding_in(last, ends - bounds[np.searchsorted(bounds, ends) - 1])
    trailing -= (trailing > 0) & np.isin(last, landmarks.stops)
    leading = padding_in(first, bounds[np.searchsorted(bounds, firsts) + 1] - firsts)
    if landmarks.bos in (landmarks.pad, *landmarks.stops):
        leading = np.where(first == landmarks.bos, (leading - 1) * (leading > 2), leading)
    else:
        leading[first == landmarks.bos] = 0
    is_padding[ranges(ends - trailing, trailing)] = True
    is_padding[ranges(firsts, leading)] = True
    return is_padding
