"""What CSV files and spreadsheets share: finding the header, and naming a row's cells."""

from collections import Counter
from collections.abc import Sequence

from tokenmill._config.reading import Reading, fold
from tokenmill._input.formats.blocks import Rows

# How many rows from the top may be a title or notes.
HEADER_WINDOW = 50

_USUAL_HEADERS = frozenset(
    {
        *("messages", "conversations", "conversation", "text", "system", "history", "tools"),
        *("instruction", "input", "output", "prompt", "completion", "response", "context"),
        *("question", "answer", "q", "a", "query", "problem", "solution", "user", "assistant"),
        *("chosen", "rejected", "label", "id"),
    }
)

Cells = Sequence[str]


def filled(cells: Cells) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def familiar(cells: Cells, reading: Reading) -> int:
    """How many of the cells are names that a header is known to have."""
    known = _USUAL_HEADERS | {fold(name) for name in reading.column.values() if name}
    return len({fold(cell) for cell in cells if len(cell) < 200} & known)


def find_header(top: Sequence[Cells], reading: Reading) -> int | None:
    """The header's index among a table's first rows. A title above it is not a row."""
    tests = (
        lambda cells: familiar(cells, reading) >= 2,
        lambda cells: familiar(cells, reading) or filled(cells) >= 2,
        filled,
    )
    return next((i for test in tests for i, cells in enumerate(top) if test(cells)), None)


def column_names(header: Cells) -> list[str]:
    """Distinct names, so that no column hides another."""
    seen: Counter[str] = Counter()
    names = []
    for number, cell in enumerate(header, 1):
        name = cell.strip().strip("\ufeff") or f"column {number}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def is_row(cells: Cells, header: Cells) -> bool:
    """Not a blank row, nor the header again, as in files that were joined."""
    if not "".join(cells).strip():
        return False
    return cells[1:] != header[1:] or cells[0].lstrip("\ufeff") != header[0]


def add_cells(rows: Rows, line: int, names: Cells, cells: Cells) -> None:
    rows.add(line, {name: cell or None for name, cell in zip(names, cells, strict=False)})
