"""An interrupted copy into a store is cleared without touching the user's files there."""

import fsspec
import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat
from tokenmill._output.store.in_store import OutputInStore
from tokenmill._output.store.places import Remote


@pytest.fixture
def output(tmp_path):
    yield f"memory://{tmp_path.name}/out"
    fsspec.filesystem("memory").rm(tmp_path.name, recursive=True)


def build(output):
    return tokenmill.build([chat("a", "b")], model=TINY_MODEL, output=output, workers=1)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_file_added_to_a_half_copied_output_is_kept(output, monkeypatch, is_killed):
    mine = Remote(f"{output}/train/notes.txt")

    def fail_at_the_last_file(self, other, names, copy_to=Remote.copy_to):
        if names == ["dataset_dict.json"]:
            mine.write(b"mine")
            if is_killed:
                patch.setattr(OutputInStore, "_clear", lambda _: None)
            raise OSError("the connection was lost")
        copy_to(self, other, names)

    with monkeypatch.context() as patch, pytest.raises(tokenmill.TokenmillError, match="lost"):
        patch.setattr(Remote, "copy_to", fail_at_the_last_file)
        build(output)
    with pytest.raises(tokenmill.TokenmillError, match=r"did not write, such as train/notes\.txt"):
        build(output)
    assert mine.read() == b"mine"
    mine.remove()
    assert build(output).rows_kept == 1
