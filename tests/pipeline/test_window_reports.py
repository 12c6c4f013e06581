"""What the report, the origins and `show` say of windows.

The blocks' summaries are made up here, so that the expected figures do not depend on how windows
are chosen. tests/labelling checks that.
"""

import json
from dataclasses import replace

import numpy as np
import pytest

from support.command import command  # noqa: F401
from support.tiny import TINY_MODEL, chat, read_origins, write_jsonl
from tokenmill._pipeline.encode import reuse

# With a limit of 16 tokens, the second row becomes several samples.
ROWS = [{"text": "Short."}, {"text": " ".join(map(str, range(100, 125)))}, {"text": "Last."}]


@pytest.fixture
def pieces_as_windows(monkeypatch):
    def encode(*arguments, **keywords):
        block = encode_block(*arguments, **keywords)
        is_window = block.summary.index.line == 2
        windows = np.column_stack([np.cumsum(is_window), np.full(len(is_window), is_window.sum())])
        summary = replace(
            block.summary,
            windows=windows * is_window[:, None],
            windows_without_task=1,
            answers_too_long=[(2, 5, 99), (2, 9, 70)],
            tool_results_cut=3,
        )
        return replace(block, summary=summary)

    encode_block = reuse.encode_block
    monkeypatch.setattr(reuse, "encode_block", encode)


def test_windows_are_counted_listed_and_named(command, pieces_as_windows, tmp_path):  # noqa: F811
    files = [write_jsonl(tmp_path / f"{name}.jsonl", ROWS) for name in "ab"]
    build = [
        "build",
        *files,
        "--model",
        TINY_MODEL,
        "--max-length",
        16,
        "--pack",
        "--cache",
        "cache",
    ]
    command(*build, "-o", "first")
    done = command(*build, "-o", "out")
    origins = [o for o in read_origins(tmp_path / "out") if o["file"].endswith("b.jsonl")]
    count = len(origins) - 2
    assert count > 2
    assert sorted((o["line"], o["window"], o["windows"]) for o in origins) == [
        (1, 0, 0),
        *((2, number + 1, count) for number in range(count)),
        (3, 0, 0),
    ]
    page = (tmp_path / "out" / "report.html").read_text()
    for view in (done.out, page):
        assert f"2 chats became {2 * count} windows; 2 windows without the first" in view
        assert "4 answers did not fit" in view
        assert "6 results cut" in view
    assert f" of {count})</b>" in page
    assert "2 answers: in b.jsonl, too long" in done.err
    assert "(99 fits all)" in done.err
    listed = (tmp_path / "out" / "dropped_answers.jsonl").read_text().splitlines()
    assert len(listed) == 4
    assert json.loads(listed[3]) == {"file": str(files[1]), "line": 2, "message": 9, "tokens": 70}

    assert f"b.jsonl:2 (window 2 of {count})" in command("show", "out", "--origin", "b.jsonl:2").out
    rows = json.loads(command("show", "out", "--origin", "b.jsonl:2", "--json").out)
    assert [s["window"] for row in rows for s in row["samples"]] == list(range(1, count + 1))
    assert command(*build, "-o", "out", "--overwrite").status == 0
    report = json.loads(command("check", *build[1:], "--dedupe", "--json").out)
    assert [source["windows"] for source in report["sources"]] == [count, 0]


def test_a_build_without_windows_has_no_trace_of_them(built):
    _, output = built([chat("a", "b")])
    assert list(read_origins(output)[0]) == ["row", "source", "file", "line"]
    assert not (output / "dropped_answers.jsonl").exists()
