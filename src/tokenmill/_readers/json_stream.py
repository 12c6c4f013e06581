"""A JSON array, or pretty-printed objects one after another, read in constant memory."""

from collections.abc import Iterator
from dataclasses import dataclass

from tokenmill._errors import TokenmillError
from tokenmill._readers import blocks
from tokenmill._readers.blocks import Block, Rows
from tokenmill._readers.json_rows import add_json, skip_gap
from tokenmill._readers.streams import Stream

_REMEDY = "Mend its brackets and quotes, or copy the file again if it was cut off."


@dataclass(slots=True)
class JsonRows(Block):
    data: bytes
    # Each row, with the commas and spaces around it, runs up to one of these.
    ends: list[int]
    # Where the whole array is on one line, a row's place is its number.
    numbered: bool

    def rows(self, limit: int | None) -> Rows:
        rows, data = Rows(), self.data
        view, start, counted, line = memoryview(data), 0, 0, int(not self.numbered)
        for end in self.ends:
            if limit is not None and len(rows.values) >= limit:
                break
            if (start := skip_gap(data, start, end)) < end:
                line += 1 if self.numbered else data.count(b"\n", counted, start)
                counted = start
                add_json(rows, line, view[start:end])
            start = end
        rows.line_count = line if self.numbered else line - 1 + data.count(b"\n", counted)
        return rows


def cut_json(stream: Stream, name: str) -> Iterator[Block]:
    from tokenmill._readers.json_scanner import Scanner

    scanner = Scanner(in_array=stream.head.startswith(b"[", skip_gap(stream.head)))
    numbered = b"\n" not in stream.head.strip()
    # The text after the last whole row, and the line on which it starts.
    pending, line = bytearray(), 1

    def refuse(position: int, problem: str) -> TokenmillError:
        offset = stream.position - len(pending) + position
        row_line = line + pending.count(b"\n", 0, position)
        place = f"{name}, byte {offset:,}" if numbered else f"{name}:{row_line}"
        return TokenmillError(f"{place}: {problem}", _REMEDY)

    while chunk := stream.read(blocks.BLOCK_BYTES):
        ends, brackets, stray = scanner.scan(chunk)
        before = len(pending)
        pending += chunk
        if stray is not None:
            raise refuse(before + stray, "the JSON has a bracket that matches none")
        for bracket in brackets:
            pending[before + bracket] = ord(" ")
        if (before + ends[0] if ends else len(pending)) > blocks.MAX_ROW_BYTES:
            limit = f"the limit of {blocks.MAX_ROW_BYTES >> 20} MB"
            raise refuse(skip_gap(pending), f"the row never ends, or is over {limit}")
        if ends:
            data = bytes(memoryview(pending)[: before + ends[-1]])
            del pending[: len(data)]
            line += data.count(b"\n")
            yield JsonRows(data, [before + end for end in ends], numbered)
    # The rows after a missing bracket cannot be told apart, so none can be accounted for.
    if scanner.depth:
        raise refuse(skip_gap(pending), "the JSON is cut off, or the row here is never closed")
    if pending:
        yield JsonRows(bytes(pending), [len(pending)], numbered)
