"""`map` and `where` with the user's own functions."""

import sys
from threading import Lock

import pytest

import tokenmill
from support.log_forms import LOG_FORMS, save_log
from support.shared_data import shared
from support.tiny import (
    EXAMPLES,
    TINY_MODEL,
    chat,
    read_dropped,
    read_origins,
    read_rows,
    write_jsonl,
)
from tokenmill import TokenmillError
from tokenmill._input.formats import blocks
from tokenmill._pipeline import run
from tokenmill._pipeline.workers import Workers

ODD = [
    {"quiz": [[f"Q{n}", f"A{n}"] for n in range(start, end)]}
    for start, end in ((0, 2), (2, 2), (2, 3))
]
SPLIT = """
def split(row):
    return [{"prompt": q, "completion": a} for q, a in row["quiz"]]
"""


def split(row):
    return [chat(*pair) for pair in row["quiz"]] or None


def texts(data, **settings):
    return [[m["content"] for m in row["messages"]] for row in tokenmill.read(data, **settings)]


@pytest.mark.parametrize("how", ["function", "file"])
@pytest.mark.parametrize("workers", [Workers("threads", 2), Workers("processes", 2)])
def test_a_function_gives_rows_of_an_unknown_shape_their_chats(
    built, tmp_path, monkeypatch, how, workers
):
    expected = read_rows(built([chat(f"Q{n}", f"A{n}") for n in range(3)])[1])
    (tmp_path / "steps.py").write_text(SPLIT)
    monkeypatch.setattr(run, "choose_workers", lambda *_, **__: workers)
    report, output = built(ODD, map=split if how == "function" else f"{tmp_path}/steps.py:split")
    assert (read_rows(output), report.dropped) == (expected, {"filtered": 1})
    assert [(o["file"][-10:], o["line"]) for o in read_origins(output)] == [
        ("data.jsonl", n) for n in (1, 1, 3)
    ]
    assert [row["line"] for row in read_dropped(output)] == [2]


@pytest.mark.parametrize("where", ["keep", lambda row: row["keep"]])
def test_the_function_gets_only_the_rows_that_where_keeps(where):
    seen = []

    def change(row):
        seen.append(row["keep"])
        return chat(row["q"], "A")

    rows = [{"q": f"Q{n}", "keep": n > 300} for n in range(303)]
    assert texts(rows, where=where, map=change) == [["Q301", "A"], ["Q302", "A"]]
    assert set(seen) == {True}


def test_each_source_may_have_its_own_function():
    sources = [{"path": ODD, "map": split}, {"path": [chat("Plain", "A")]}]
    assert [own[0] for own in texts(None, sources=sources)] == ["Q0", "Q1", "Q2", "Plain"]


@pytest.mark.parametrize("files", [1, 40])
def test_an_exception_names_the_row_and_the_users_line(command, tmp_path, monkeypatch, files):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 400)
    (tmp_path / "steps.py").write_text(SPLIT)
    (tmp_path / "data").mkdir()
    for n in range(files):
        good = [ODD[2]] * (60 if files == 1 else 1)
        write_jsonl(tmp_path / f"data/{n:02}.jsonl", [*good, *([{}] * (n == files - 1))])
    ran = command("build", "data", "--map", "steps.py:split", "--model", TINY_MODEL, "-o", "out")
    assert ran.status == 1
    assert ("00.jsonl:61: " if files == 1 else "39.jsonl:2: ") in ran.err
    assert "KeyError: 'quiz', at " in ran.err
    assert "steps.py:3 in split" in ran.err
    assert "Traceback" not in ran.err


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda row: True, "returned a bool"),
        (lambda row: sys.exit(), "SystemExit"),
        ("steps.py", "FILE.py:FUNCTION"),
        ("none.py:split", "No such file"),
        ("steps.py:spilt", 'Did you mean "split"'),
        ("broken.py:split", "cannot be run: SyntaxError"),
    ],
)
def test_a_wrong_step_is_explained(built, tmp_path, monkeypatch, step, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steps.py").write_text(SPLIT)
    (tmp_path / "broken.py").write_text("def split(")
    with pytest.raises(TokenmillError, match=words):
        built(ODD, map=step)


def test_the_cache_notices_a_change_in_the_file_its_neighbour_or_a_closure(built, tmp_path):
    def reused(step):
        return built([{"q": "Q"}], map=step, cache=tmp_path / "cache")[0]._blocks_reused

    def answering(text):
        return lambda row: chat(row["q"], text)

    assert [reused(answering(text)) for text in "AAB"] == [0, 1, 0]
    step = "from my_answers import ANSWER\ndef f(row): return dict(prompt={!r}, completion=ANSWER)"
    seen = []
    for prompt, answer in (("Q", "A"), ("Q", "A"), ("R", "A"), ("R", "Other")):
        (tmp_path / "steps.py").write_text(step.format(prompt))
        (tmp_path / "my_answers.py").write_text(f"ANSWER = {answer!r}")
        seen.append(reused(f"{tmp_path}/steps.py:f"))
        del sys.modules["my_answers"]
    assert seen == [0, 1, 0, 0]


def test_a_function_that_cannot_be_pickled_runs_but_is_never_cached(built, tmp_path):
    lock = Lock()

    def locked(row):
        with lock:
            return split(row)

    reports = [built(ODD, map=locked, cache=tmp_path / "cache")[0] for _ in range(2)]
    assert [(report.samples, report._blocks_reused) for report in reports] == [(3, 0)] * 2


def test_a_recipes_code_runs_only_if_it_is_trusted(command, tmp_path):
    (tmp_path / "steps.py").write_text(f"open('ran', 'w').close(){SPLIT}")
    write_jsonl(tmp_path / "a.jsonl", ODD)
    (tmp_path / "r.yaml").write_text("sources: [{path: a.jsonl, map: 'steps.py:split'}]")
    build = ["build", "--model", TINY_MODEL, "-o", "out", "--overwrite", "--recipe"]
    assert "--trust-remote-code" in command(*build, "r.yaml").err
    assert not (tmp_path / "ran").exists()
    assert command(*build, "r.yaml", "--trust-remote-code").status == 0
    assert command(*build, "out/recipe.yaml").status == 2
    assert command(*build, "out/recipe.yaml", "--trust-remote-code").status == 0


def test_a_saved_recipe_does_not_silently_lose_its_function(built):
    _, output = built([chat("Q", "A")], where=lambda row: True)
    with pytest.raises(TokenmillError, match="function in memory"):
        built(None, recipe=output / "recipe.yaml")


def test_a_mapped_log_is_still_redacted_as_a_log(tmp_path):
    log = save_log(
        LOG_FORMS["pi"](chat("Mail ada.k@mailbox.org", "Sent."), "run"), tmp_path / "run"
    )

    def as_text(row):
        return {"prompt": row["messages"][0]["content"], "completion": "Sent."}

    assert "ada.k" not in str(texts(log, map=as_text))


def test_a_filtered_response_is_not_trained_from_a_mapped_history():
    def request(*said, reward):
        *asked, answer = chat(*said)["messages"]
        response = {"choices": [{"message": answer, "finish_reason": "stop"}]}
        return {"request": {"messages": asked}, "response": response, "reward": reward}

    def shout(row):
        for message in (*row["request"]["messages"], row["response"]["choices"][0]["message"]):
            message["content"] = message["content"].upper()
        return row

    rows = [
        request("Tide at Oban?", "bad", reward=0),
        request("Tide at Oban?", "bad", "Sure?", "good", reward=1),
    ]
    [row] = tokenmill.read(rows, where="reward == 1", map=shout)
    assert [(m["content"], m.get("weight")) for m in row["messages"][1::2]] == [
        ("BAD", 0),
        ("GOOD", None),
    ]


def test_the_example_renames_a_tool_and_strips_reminders():
    data = shared("logs/claude_code_long.jsonl")
    before, after = (
        list(tokenmill.read(data, map=step)) for step in (None, f"{EXAMPLES}/clean_logs.py:clean")
    )

    def called(rows):
        messages = (message for row in rows for message in row["messages"])
        return [c["function"]["name"] for m in messages for c in m.get("tool_calls", ())]

    assert called(after) == ["shell" if name == "Bash" else name for name in called(before)]
    assert "shell" in called(after)
    assert ("<system-reminder>" in str(before), "<system-reminder>" in str(after)) == (True, False)


def test_a_phrase_is_not_looked_for_among_messages_but_in_their_text():
    rows = [chat("Who?", 'I\'m a "language model".'), chat("2+2?", "4")]
    with pytest.raises(TokenmillError, match=r"messages \| text"):
        texts(rows, where='"language model" not in messages')
    assert texts(rows, where="""'m a "language' not in messages | text""") == [["2+2?", "4"]]
