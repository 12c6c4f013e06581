"""Several small files as one block, since every block has a fixed cost of a few milliseconds."""

from dataclasses import dataclass

from tokenmill._input.formats.blocks import Block, Rows


@dataclass(slots=True)
class Bundle(Block):
    """Its lines run on from each file to the next, and `Rows.file_starts` tells them apart."""

    # These are all the blocks of each file, loaded.
    files: list[list[Block]]

    def rows(self, limit: int | None) -> Rows:
        joined = Rows(file_starts=[])
        for blocks in self.files:
            before = last = joined.line_count
            joined.file_starts.append(before)
            for block in blocks:
                own = block.rows(limit)
                last = max(last, _append(joined, own, before))
                before += own.line_count
            joined.line_count = last + 1
        return joined


def _append(joined: Rows, own: Rows, before: int) -> int:
    """Returns the last line that anything in `own` refers to."""
    lines = [before + line for line in own.lines]
    joined.values += own.values
    joined.lines += lines
    joined.may_hold_bytes |= own.may_hold_bytes
    for line, detail in own.invalid:
        joined.invalid.append((before + line, detail))
        lines.append(before + line)
    for concern, line in own.concerns:
        joined.concerns.append((concern, before + line))
        lines.append(before + line)
    if own.passed_over or own.events:
        joined.passed_over.update(own.passed_over)
        joined.events.update(own.events)
    return max(lines, default=before)
