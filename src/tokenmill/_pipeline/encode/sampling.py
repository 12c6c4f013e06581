"""What changes when only the first rows of each source are read."""

from dataclasses import dataclass

from tokenmill._config.recipe import Recipe, overridden
from tokenmill._input import Block, Rows, read

# A generous guess, which only chooses the encoder and the workers.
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
        return rows


def for_a_sample(recipe: Recipe) -> Recipe:
    """Without the amounts that were chosen for the whole data, and would swamp a part of it."""
    is_count = (recipe.validation or 0) >= 1
    return overridden(
        recipe,
        {"mix": {"by": recipe.mix.by}, "validation": None if is_count else recipe.validation},
    )
