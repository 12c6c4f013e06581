"""What `tokenmill show` prints."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from tokenmill._base.json_text import compact_json
from tokenmill._base.tokens import IGNORE
from tokenmill._base.wording import counted
from tokenmill._inspect.show import BuiltFolder, ShownRow, ShownToken
from tokenmill._views import facts
from tokenmill._views.passage import passage_lines, with_folds
from tokenmill._views.terminal import Terminal, one_line


def row_lines(
    row: ShownRow,
    built: BuiltFolder,
    terminal: Terminal,
    *,
    as_tokens: bool,
    full: bool,
    phrase: str,
) -> Iterator[str]:
    samples = f" in {row.samples:,} samples" if row.samples > 1 else ""
    heading = terminal.styled(f"{row.split} row {row.number}", "bold")
    yield f"{heading}  {counted(row.length, 'token')}{samples}"
    for segment in row.segments:
        if segment.number:
            passage = built.passage(segment)
            which = f"#{segment.number}  " if row.samples > 1 else ""
            which += f"{terminal.styled(segment.answer, 'bold')}  " if segment.answer else ""
            size = terminal.styled(facts.passage_size(passage), "dim")
            place = one_line(segment.title)
            yield f"  {which}{terminal.styled(place, 'blue')}  {size}"
            if segment.depth:
                shared = (
                    f"after the first {counted(segment.depth, 'token')} of the sample before it"
                )
                yield terminal.styled(f"  {shared}", "dim")
            for name, value in segment.kept.items():
                yield terminal.styled(f"  {one_line(name)} = {compact_json(value)}", "dim")
        else:
            token = one_line(built.pad_token(segment))
            yield terminal.styled(f"  padding  {len(segment.ids):,} of {token}", "dim")
        if as_tokens:
            yield from _token_lines(built.tokens(segment), terminal)
        elif segment.number:
            stretches = passage.stretches if full else with_folds(passage.stretches, phrase)
            yield from passage_lines(stretches, terminal)


def row_as_json(row: ShownRow, built: BuiltFolder) -> dict[str, Any]:
    samples = [
        {
            "source": segment.source,
            "origin": segment.place,
            **({"answer": segment.answer} if segment.answer else {}),
            **(
                dict(zip(("window", "windows"), segment.window, strict=True))
                if segment.window
                else {}
            ),
            **({"kept": segment.kept} if segment.kept else {}),
            "start": segment.start,
            **({"depth": segment.depth} if segment.depth else {}),
            "input_ids": segment.ids.tolist(),
            "labels": segment.labels.tolist(),
            "stretches": [
                {"text": own.text, "trained": own.trained, "kind": own.kind}
                for own in built.passage(structs.replace(segment, marks=None)).stretches
            ],
        }
        for segment in row.segments
        if segment.number
    ]
    return {"split": row.split, "row": row.number, "length": row.length, "samples": samples}


def _token_lines(tokens: Iterable[ShownToken], terminal: Terminal) -> Iterator[str]:
    # The text comes last, since wide characters would push any column after it out of line.
    yield terminal.styled(f"  {'position':>8} {'id':>7} {'label':>7}  text", "dim")
    for token in tokens:
        style = " ".join(["trained"] * (token.label != IGNORE) + ["special"] * token.is_special)
        shown = token.text if token.is_special else json.dumps(token.text, ensure_ascii=False)
        part = terminal.styled(" (part)", "dim") if token.is_part else ""
        numbers = f"{token.position:>8} {token.id:>7} {token.label:>7}"
        yield f"  {numbers}  {terminal.styled(one_line(shown), style)}{part}"
