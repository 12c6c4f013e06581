import io
import pickle

import pytest

from support.command import command  # noqa: F401
from tokenmill._base.chat import chats_of
from tokenmill._config.reading import Reading
from tokenmill._input import LineCounter, Rows, cut, find, read
from tokenmill._input.formats import blocks
from tokenmill._input.shapes import detect, to_records


def _read_all(data, block_bytes=None, **settings):
    """Every row with its true line, from blocks that were sent as to a worker."""
    result = Rows()
    with pytest.MonkeyPatch.context() as patch:
        if block_bytes:
            patch.setattr(blocks, "BLOCK_BYTES", block_bytes)
        for file in find(data, Reading(**settings)):
            counter = LineCounter()
            for block in cut(file):
                rows = counter.renumber(read(pickle.loads(pickle.dumps(block))))
                result.values += rows.values
                result.lines += rows.lines
                result.invalid += rows.invalid
                result.concerns += rows.concerns
                result.passed_over += rows.passed_over
                result.events += rows.events
    return result


@pytest.fixture(scope="session")
def read_all():
    return _read_all


@pytest.fixture(scope="session")
def chats_in():
    """The chats of some data, all of which must be valid."""

    def chats_in(data, **settings):
        rows = _read_all(data, **settings)
        result = to_records(rows.values, detect(rows.values, Reading(**settings), "data"))
        assert rows.invalid + result.invalid == []
        return [chat for record in result.records for chat in chats_of(record)]

    return chats_in


@pytest.fixture(scope="session")
def read_saved(tmp_path_factory):
    """Saves text or bytes under a name, and reads that file."""
    folder = tmp_path_factory.mktemp("saved")

    def read_saved(name, content, **settings):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return _read_all(folder / name, **settings)

    return read_saved


@pytest.fixture(scope="session")
def workbook():
    """Makes an xlsx file's bytes from each sheet's rows. `edit` may change the first sheet."""
    import openpyxl

    def workbook(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book.worksheets[0])
        book.save(data := io.BytesIO())
        return data.getvalue()

    return workbook
