"""What CSV files and workbooks share: finding the header, and naming each row's cells."""

from collections import Counter
from collections.abc import Sequence

from tokenmill._base.concerns import Concern
from tokenmill._config.reading import Reading, fold
from tokenmill._input.formats.blocks import Rows

# The header is looked for in this many rows from the top.
HEADER_WINDOW = 50

_USUAL_COLUMNS = frozenset(
    {
        *("messages", "conversations", "conversation", "text", "system", "history", "tools"),
        *("instruction", "input", "output", "prompt", "completion", "response", "context"),
        *("question", "answer", "q", "a", "query", "problem", "solution", "user", "assistant"),
        *("chosen", "rejected", "label", "id", "role", "content"),
    }
)
_LOOKS_LIKE_A_HEADER = Concern(
    "second_header",
    "the row looks like another table's header, but was read as data, as were the rows below it. "
    "Keep each table in its own file.",
)

Cells = Sequence[str]


def known_columns(reading: Reading) -> frozenset[str]:
    """The usual names of columns and those that the user gave, folded."""
    return _USUAL_COLUMNS | _named_columns(reading)


def _named_columns(reading: Reading) -> set[str]:
    return {fold(name) for name in (*reading.column.values(), reading.group_by) if name}


def count_filled(cells: Cells) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def count_known(cells: Cells, reading: Reading) -> int:
    """How many of the cells are known names of columns."""
    return len(_folded(cells) & known_columns(reading))


def _folded(cells: Cells) -> set[str]:
    return {fold(cell) for cell in cells if len(cell) < 200}


def find_header(top: Sequence[Cells], reading: Reading) -> int | None:
    """The header's index among a table's first rows, or None if they are all blank.

    The first row is the header unless it is plainly a title or a note.
    """
    filled = [at for at, cells in enumerate(top) if count_filled(cells)]
    if not filled:
        return None
    first = next((at for at in filled if _can_be_header(top[at], reading)), filled[0])
    known, named = count_known(top[first], reading), _named_columns(reading)
    for at in filled[filled.index(first) + 1 :]:
        cells = top[at]
        count = count_known(cells, reading)
        if count <= known or (count < 2 and named.isdisjoint(_folded(cells))):
            continue
        # A row of data can hold words such as "user" too, so known names are not enough.
        has_only_names = count == count_filled(cells)
        is_wider = _width(cells) > _width(top[first])
        is_set_apart = first > filled[0] or at - 1 not in filled
        if (has_only_names and is_wider) if known else (has_only_names or is_wider or is_set_apart):
            return at
    return first


def _can_be_header(cells: Cells, reading: Reading) -> bool:
    # pandas gives its index column no name.
    is_after_index = len(cells) == 2 and not cells[0]
    return count_filled(cells) >= 2 or is_after_index or count_known(cells, reading) > 0


def _width(cells: Cells) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


class Table:
    """Turns lists of cells into rows, under the header that was seen last.

    Files that were joined have their header again, perhaps with the columns in another order.
    """

    def __init__(self, header: Cells, rows: Rows) -> None:
        self._rows = rows
        self._set_header(header)
        self._first_cells = {*self._keys, *_USUAL_COLUMNS}

    def _set_header(self, header: Cells) -> None:
        self.header = list(header)
        self.names = column_names(header)
        # A delimiter at the end of the header adds no column that a row must have.
        self.width = _width(header)
        self._keys = [header_key(cell) for cell in header[: self.width]]

    def is_data(self, line: int, cells: Cells) -> bool:
        """Counts a blank row or a repeated header as passed over."""
        if not "".join(cells).strip():
            self._rows.pass_over("blank")
            return False
        if len(cells[0]) > 200 or header_key(cells[0]) not in self._first_cells:
            return True
        keys = [header_key(cell) for cell in cells[: _width(cells)]]
        if sorted(keys) != sorted(self._keys):
            if len(set(keys)) == len(keys) > 1 and _USUAL_COLUMNS.issuperset(keys):
                self._rows.concerns.append((_LOOKS_LIKE_A_HEADER, line))
            return True
        # In a table of one column, the word "Text" under the header "text" is more likely data.
        if len(keys) == 1 and cells[0].strip('\ufeff"') != self.header[0]:
            return True
        if keys != self._keys:
            spelling = dict(zip(self._keys, self.header, strict=False))
            self._set_header([*map(spelling.__getitem__, keys), *self.header[self.width :]])
        self._rows.pass_over("repeated header")
        return False

    def add(self, line: int, cells: Cells) -> None:
        row = {name: cell or None for name, cell in zip(self.names, cells, strict=False)}
        self._rows.add(line, row)


def header_key(cell: str) -> str:
    # After a byte-order mark, the parser leaves a cell's quotes in place.
    return cell.strip('\ufeff" \t').lower()


def column_names(header: Cells) -> list[str]:
    """Makes the names distinct, so that no column hides another."""
    seen: Counter[str] = Counter()
    names = []
    for number, cell in enumerate(header, 1):
        name = cell.strip().strip("\ufeff") or f"column {number}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
