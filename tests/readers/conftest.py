import pickle

import pytest

from tokenmill._readers import Rows, blocks, cut, find, read
from tokenmill._reading import Reading


def _read_all(data, block_bytes=None, **settings):
    """Every row with its true line, as the engine adds them up."""
    result = Rows()
    with pytest.MonkeyPatch.context() as patch:
        if block_bytes:
            patch.setattr(blocks, "BLOCK_BYTES", block_bytes)
        for file in find(data, Reading(**settings)):
            before = 0
            for block in cut(file):
                rows = read(pickle.loads(pickle.dumps(block)))
                result.values += rows.values
                result.lines += [before + line for line in rows.lines]
                result.invalid += [(before + line, detail) for line, detail in rows.invalid]
                before += rows.line_count
    return result


@pytest.fixture(scope="session")
def read_all():
    return _read_all


@pytest.fixture(scope="session")
def read_saved(tmp_path_factory):
    """Saves text or bytes under a name, and reads that file."""
    folder = tmp_path_factory.mktemp("saved")

    def read_saved(name, content, **settings):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return _read_all(folder / name, **settings)

    return read_saved
