"""What `tokenmill show` prints."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tokenmill._base.passage import Passage
from tokenmill._base.tokens import IGNORE
from tokenmill._base.wording import counted
from tokenmill._inspect.show import Segment, ShownRow
from tokenmill._tokenizer.decoder import Decoder
from tokenmill._views import facts
from tokenmill._views.passage import passage_lines
from tokenmill._views.terminal import Terminal, one_line


def row_lines(
    row: ShownRow, decoder: Decoder, terminal: Terminal, *, as_tokens: bool
) -> Iterator[str]:
    samples = f" in {row.samples:,} samples" if row.samples > 1 else ""
    heading = terminal.styled(f"{row.split} row {row.number}", "bold")
    yield f"{heading}  {counted(row.length, 'token')}{samples}"
    for segment in row.segments:
        if segment.number:
            passage = _passage(segment, decoder)
            which = f"sample {segment.number} of {row.samples}  " if row.samples > 1 else ""
            which += f"{terminal.styled(segment.answer, 'bold')}  " if segment.answer else ""
            size = terminal.styled(facts.passage_size(passage), "dim")
            yield f"  {which}{terminal.styled(one_line(segment.place), 'blue')}  {size}"
        else:
            token = one_line(decoder.bytes_of(int(segment.ids[0])).decode(errors="replace"))
            yield terminal.styled(f"  padding  {len(segment.ids):,} of {token}", "dim")
        if as_tokens:
            yield from _token_lines(segment, decoder, terminal)
        elif segment.number:
            yield from passage_lines(passage.stretches, terminal)


def row_as_json(row: ShownRow, decoder: Decoder) -> dict[str, Any]:
    samples = [
        {
            "source": segment.source,
            "origin": segment.place,
            **({"answer": segment.answer} if segment.answer else {}),
            "start": segment.start,
            "input_ids": segment.ids.tolist(),
            "labels": segment.labels.tolist(),
            "stretches": _passage(segment, decoder).stretches,
        }
        for segment in row.segments
        if segment.number
    ]
    return {"split": row.split, "row": row.number, "length": row.length, "samples": samples}


def _passage(segment: Segment, decoder: Decoder) -> Passage:
    return decoder.passage(segment.ids, np.not_equal(segment.labels, IGNORE))


def _token_lines(segment: Segment, decoder: Decoder, terminal: Terminal) -> Iterator[str]:
    # The text comes last, since wide characters would push any column after it out of line.
    yield terminal.styled(f"  {'position':>8} {'id':>7} {'label':>7}  text", "dim")
    ids, special = segment.ids.tolist(), decoder.are_special(segment.ids).tolist()
    tokens = zip(ids, segment.labels.tolist(), special, decoder.token_texts(ids), strict=True)
    for position, (id_, label, is_special, (text, is_part)) in enumerate(tokens, segment.start):
        style = " ".join(["trained"] * (label != IGNORE) + ["special"] * is_special)
        shown = text if is_special else json.dumps(text, ensure_ascii=False)
        part = terminal.styled(" (part)", "dim") if is_part else ""
        numbers = f"{position:>8} {id_:>7} {label:>7}"
        yield f"  {numbers}  {terminal.styled(one_line(shown), style)}{part}"
