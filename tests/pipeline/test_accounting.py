"""The report accounts for the input that gave no row, and the views show it."""

import io

import pytest

from support.tiny import chat, read_dropped, write_jsonl
from tokenmill import TokenmillError
from tokenmill._views.summary import summary
from tokenmill._views.terminal import Terminal


def both_views(report):
    return "\n".join(summary(report, "out", 1.0, 1, 0, Terminal(io.StringIO()))), report.to_html()


def claude_code_log(*extra):
    def event(kind, uuid, parent):
        message = {"role": kind, "content": [{"type": "text", "text": f"Text of {uuid}."}]}
        return {
            "type": kind,
            "uuid": uuid,
            "parentUuid": parent,
            "sessionId": "s",
            "message": message,
        }

    return [event("user", "u", None), *extra, event("assistant", "a", "u")]


def test_files_lines_and_events_are_counted_with_or_without_a_cache(built, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    write_jsonl(folder / "a.jsonl", [chat("a", "b"), "", "", chat("c", "d")])
    noise = [{"type": "progress"}, {"type": "progress"}, {"type": "<b>\x1b"}]
    write_jsonl(folder / "run.jsonl", claude_code_log(*noise))
    (folder / "picture.png").write_bytes(b"\x89PNG")
    for _ in range(2):
        report, _ = built(folder, cache=tmp_path / "cache")
        assert (report.rows_read, report.files_read) == (3, 2)
        assert report.lines_passed_over == {"blank": 2}
        assert report.log_events == {"progress": 2, "<b>\x1b": 1}
    [left_out] = report.to_dict()["sources"][0]["files_left_out"]
    assert (left_out["files"], left_out["first"][0][-11:]) == (1, "picture.png")
    for view in both_views(report):
        assert "2 read, 1 left out" in view
        assert "2 passed over (2 blank)" in view
        assert "3 not part of a chat (2 progress, 1 " in view
        assert "\x1b" not in view
    assert "<b>\\x1b" not in report.to_html()


def test_rows_that_fail_where_are_dropped_as_filtered(built):
    rows = [chat("a", str(reward)) | {"reward": reward} for reward in (1, 0, 1.5)]
    report, output = built(rows, where="reward == 1")
    assert [(d["line"], d["reason"]) for d in read_dropped(output)] == [
        (2, "filtered"),
        (3, "filtered"),
    ]
    terminal, page = both_views(report)
    assert "2 dropped (2 filtered)" in terminal
    assert "--where is false for it" in page
    with pytest.raises(TokenmillError, match=r"(?s)nothing is left.*Check the values in --where"):
        built(rows, where="reward == '1'")


def test_a_name_in_where_is_an_error_only_if_no_file_of_the_source_has_it(built, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for name, row in {"a": {}, "b": {"reward": 1}, "c": {}}.items():
        write_jsonl(folder / f"{name}.jsonl", [chat(name, "b") | row])
    assert built(folder, where="reward == 1")[0].dropped == {"filtered": 2}
    with pytest.raises(TokenmillError, match='--where reads "rewrad", which no row has'):
        built(folder, where="rewrad == 1")
