"""What the report, the origins and `show` say of windows."""

import json

import tokenmill
from support.command import command  # noqa: F401
from support.real_models import model_folder
from support.tiny import (
    TINY_MODEL,
    chat,
    read_dropped_answers,
    read_origins,
    read_rows,
    write_jsonl,
)

# No window has room for the task, or for the third answer. Each other turn fills one.
TURNS = [text for n in range(5) for text in (f"Question {n}?", " ".join(map(str, range(n, n + 9))))]
TURNS[5] = " ".join(map(str, range(100, 140)))
LONG = chat(*TURNS)
ROWS = [chat("First?", "Yes."), LONG, chat("Last?", "Yes.")]


def test_windows_are_counted_listed_and_named(command, tmp_path):  # noqa: F811
    files = [write_jsonl(tmp_path / f"{name}.jsonl", ROWS) for name in "ab"]
    build = ["build", *files, "--model", TINY_MODEL, "--max-length", 38, "--pack", "--cache", "c"]
    command(*build, "-o", "first")
    done = command(*build, "-o", "out")
    origins = [o for o in read_origins(tmp_path / "out") if o["file"].endswith("b.jsonl")]
    count = len(origins) - 2
    assert count == 4
    assert sorted((o["line"], o["window"], o["windows"]) for o in origins) == [
        (1, 0, 0),
        *((2, number + 1, count) for number in range(count)),
        (3, 0, 0),
    ]
    page = (tmp_path / "out" / "report.html").read_text()
    for view in (done.out, page):
        assert f"2 chats became {2 * count} windows; 6 windows without the user" in view
        assert "2 answers did not fit" in view
    assert f" of {count})</b>" in page
    assert "1 answer: in b.jsonl, too long" in done.err
    [alone] = tokenmill.ChatTokenizer(TINY_MODEL).encode(LONG["messages"][4:6])
    assert f"({len(alone.input_ids)} fits all)" in done.err
    _, listed = read_dropped_answers(tmp_path / "out")
    expected = {"file": str(files[1]), "line": 2, "message": 6, "reason": "too_long"}
    assert listed.items() > expected.items() and listed["tokens"] == len(alone.input_ids)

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


def test_cut_results_are_counted(built):
    call = {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {}}]}
    result = {"role": "tool", "content": "A long result."}
    row = {"messages": [*chat("Go.")["messages"], call, result, call, result]}
    report, output = built([row], template="chatml", max_tool_result=5)
    assert report.tool_results_cut == 2
    assert "2 results cut" in (output / "report.html").read_text()


def test_windows_repeat_the_users_task_and_not_a_notice(built):
    notices = [
        "<local-command-caveat>Caveat.</local-command-caveat>",
        "<command-name>/clear</command-name>",
    ]
    messages = [{"role": "user", "content": text} for text in notices]
    messages += chat("THE TASK", "Fine.", *(f"Text {n}." for n in range(30)))["messages"]
    _, output = built([{"messages": messages}], max_length=120)
    decode = tokenmill.ChatTokenizer(TINY_MODEL).decode
    _, *later = (decode(row["input_ids"]) for row in read_rows(output))
    assert later and all("THE TASK" in text and "/clear" not in text for text in later)


def test_reasoning_that_a_window_only_repeats_gives_no_warning(built):
    messages = chat(*(f"Text {n}." for n in range(8)))["messages"]
    for answer in messages[1::2]:
        answer["reasoning_content"] = "A thought."
    settings = {"max_length": 75, "window_context": 0.5, "verify": True}
    report, _ = built([{"messages": messages}], model=model_folder("qwen3"), **settings)
    assert (report.windows > 1, report.answers.trained, report.warnings) == (True, 4, [])


def test_answers_in_the_dropped_samples_of_a_kept_chat_are_listed(built):
    messages = chat(*(f"Text {n}." for n in range(12)))["messages"]
    for answer in messages[1::2]:
        answer["reasoning_content"] = "A thought."
    settings = {"model": model_folder("qwen3"), "system": "Be brief."}
    lengths = [
        len(row["input_ids"]) for row in read_rows(built([{"messages": messages}], **settings)[1])
    ]
    _, output = built([{"messages": messages}], max_length=lengths[2], overflow="drop", **settings)
    listed = [(answer["message"], answer["reason"]) for answer in read_dropped_answers(output)]
    assert listed == [(8, "too_long"), (10, "too_long"), (12, "too_long")]
