"""Reads only the first rows of each source, for `--sample`."""

from dataclasses import dataclass

from tokenmill._config.recipe import Recipe, overridden
from tokenmill._input import Block, Rows, read

# A generous guess. It is used only to choose the encoder and the number of workers.
BYTES_PER_ROW = 2000


@dataclass(slots=True)
class FirstRows(Block):
    """A block's first rows, invalid ones included."""

    block: Block
    count: int

    def rows(self, limit: int | None) -> Rows:
        rows = read(self.block, self.count)
        lines = sorted([*rows.lines, *(line for line, _ in rows.invalid)])
        if len(lines) > self.count:
            end = lines[self.count]
            kept = sum(line < end for line in rows.lines)
            del rows.values[kept:], rows.lines[kept:]
            rows.invalid = [(line, detail) for line, detail in rows.invalid if line < end]
            rows.concerns = [(concern, line) for concern, line in rows.concerns if line < end]
        return rows


def for_a_sample(recipe: Recipe) -> Recipe:
    """Removes the mix's total and a validation count, which are too large for a few rows."""
    is_count = (recipe.validation or 0) >= 1
    return overridden(
        recipe,
        {"mix": {"by": recipe.mix.by}, "validation": None if is_count else recipe.validation},
    )
