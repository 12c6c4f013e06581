"""The output folder appears whole or not at all, and nothing of the user's is lost."""

import signal
import subprocess
import sys
import time

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, files_of, read_rows, write_jsonl


def build(data, output, **settings):
    return tokenmill.build(data, model=TINY_MODEL, output=output, **settings)


@pytest.fixture
def output(tmp_path):
    build([chat("a", "b")], tmp_path / "out")
    return tmp_path / "out"


def test_an_earlier_build_is_replaced_only_with_overwrite(output):
    with pytest.raises(tokenmill.TokenmillError, match="--overwrite"):
        build([chat("a", "b")] * 2, output)
    build([chat("a", "b")] * 2, output, overwrite=True)
    assert len(read_rows(output)) == 2
    assert list(output.parent.iterdir()) == [output]


def test_a_failed_build_leaves_the_earlier_one(output):
    before = files_of(output.parent)
    with pytest.raises(tokenmill.TokenmillError, match="nothing is left"):
        build([chat("no answer")], output, overwrite=True)
    assert files_of(output.parent) == before


@pytest.mark.parametrize("folder", ["out", "other"])
def test_a_folder_with_other_files_is_never_replaced(output, folder):
    (output.parent / folder).mkdir(exist_ok=True)
    (output.parent / folder / "checkpoint.bin").write_text("weights")
    with pytest.raises(tokenmill.TokenmillError, match=r"did not write, such as checkpoint\.bin"):
        build([chat("a", "b")], output.parent / folder, overwrite=True)


def test_an_input_inside_the_output_is_never_replaced(output):
    data = write_jsonl(output / "train" / "mine.jsonl", [chat("a", "b")])
    with pytest.raises(tokenmill.TokenmillError, match="is inside"):
        build(data, output, overwrite=True)
    assert data.exists()


def test_an_empty_folder_and_a_work_folder_elsewhere_are_used_and_left_tidy(tmp_path):
    (tmp_path / "out").mkdir()
    build([chat("a", "b")], tmp_path / "out", work_dir=tmp_path / "work")
    assert len(read_rows(tmp_path / "out")) == 1
    assert not list((tmp_path / "work").iterdir())


def test_an_output_that_cannot_be_written_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tokenmill.TokenmillError, match="cannot be written"):
        build([chat("a", "b")], tmp_path / "file" / "out")


def test_a_build_killed_between_its_two_renames_gives_the_earlier_output_back(output):
    before, beside = files_of(output), output.parent / ".out.tokenmill"
    (beside / "unfinished").mkdir(parents=True)
    output.rename(beside / "earlier")
    with pytest.raises(tokenmill.TokenmillError, match="--overwrite"):
        build([chat("c", "d")], output)
    assert files_of(output) == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_build_that_is_stopped_leaves_the_earlier_one_and_keeps_others_out(output, ending):
    before = files_of(output)
    command = [
        sys.executable,
        "-m",
        "tokenmill",
        "build",
        "-",
        "--model",
        TINY_MODEL,
        "--overwrite",
    ]
    # It waits for its standard input, which never ends.
    with subprocess.Popen(
        [*command, "-o", output], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as waiting:
        while not list(output.parent.glob(".out.tokenmill/unfinished*/dropped.jsonl")):
            assert waiting.poll() is None
            time.sleep(0.02)
        with pytest.raises(tokenmill.TokenmillError, match="another build is writing"):
            build([chat("c", "d")], output, overwrite=True)
        waiting.send_signal(ending)
        assert b"Traceback" not in waiting.stderr.read()
    assert files_of(output) == before
    build([chat("c", "d")], output, overwrite=True)
    assert list(output.parent.iterdir()) == [output]
