"""A chat that is the opening of a longer one."""

import random

import pytest

from support.stock_templates import tokenizer_for
from support.tiny import chat, read_dropped, read_dropped_answers, read_origins, write_jsonl
from tokenmill import Recipe

TEXTS = ["q0", "a0", "q1", "a1", "q2", "a2"]
ONE, TWO, THREE = (chat(*TEXTS[:count]) for count in (2, 4, 6))


def kept_lines(output, split="train"):
    return sorted({origin["line"] for origin in read_origins(output, split)})


def test_a_proxys_log_merges_into_one_chat_unless_that_is_turned_off(built):
    report, output = built([ONE, TWO, THREE], merge_prefixes=False)
    assert (kept_lines(output), report.answers.trained, report.duplicate_answers) == (
        [1, 2, 3],
        6,
        3,
    )

    report, output = built([ONE, TWO, THREE])
    assert (report.dropped, report.warnings, kept_lines(output)) == ({"prefix": 2}, [], [3])
    assert all(drop["detail"].endswith("data.jsonl:3") for drop in read_dropped(output))


def test_identical_chats_are_duplicates(built):
    report, _ = built([TWO, ONE, TWO, ONE])
    assert (report.dropped, report.duplicates) == ({"prefix": 2}, 1)


def with_first_answer(row, **fields):
    first, answer, *rest = row["messages"]
    return {"messages": [first, answer | fields, *rest]}


@pytest.mark.parametrize(
    ("longer", "settings"),
    [
        (TWO, {"train_on": "last"}),
        (with_first_answer(TWO, weight=0), {}),
        (with_first_answer(TWO, reasoning_content="Hm."), {}),
        (TWO | {"tools": [{"name": "f", "parameters": {"maximum": 10**30}}]}, {}),
        (chat("a0", "q0", "q1", "a1"), {}),
    ],
)
def test_an_opening_stays_unless_a_longer_chat_trains_the_same_answers(built, longer, settings):
    report, output = built([ONE, longer], **settings)
    assert "prefix" not in report.dropped
    assert 1 in kept_lines(output)


@pytest.mark.parametrize("overflow", ["window", "drop", "turns", "cut"])
def test_an_openings_answer_is_trained_though_the_longer_chat_is_too_long(built, overflow):
    report, _ = built([ONE, chat("q0", "a0", "long " * 99, "a1")], max_length=64, overflow=overflow)
    assert (report.answers.trained, report.answers.untrained) == (1, {"too_long": 1})


def test_an_openings_answer_is_trained_though_the_template_refuses_the_longer_chat(built):
    pytest.importorskip("transformers")
    result = {"role": "tool", "content": "r"}
    longer = {"messages": [*TWO["messages"], result, *chat("q3", "a3")["messages"]]}
    report, output = built([ONE, TWO, longer], model=tokenizer_for("gemma3"), max_invalid=1)
    assert (report.answers.trained, report.answers.untrained) == (2, {"invalid": 1})
    assert "answers_invalid" in [warning.code for warning in report.warnings]
    [listed] = read_dropped_answers(output)
    assert (listed["line"], listed["message"], "alternate" in listed["detail"]) == (3, 7, True)


def test_chats_that_only_begin_alike_stay_and_are_counted(built):
    rows = [TWO, chat("q0", "a0", "other", "b1")]
    report, _ = built(rows)
    assert (report.answers.trained, report.duplicate_answers, report.warnings) == (4, 1, [])
    assert built(rows, dedupe=True)[0].answers.trained == 3


def test_answers_that_differ_only_in_their_reasoning_are_two(built):
    rows = [with_first_answer(ONE, reasoning_content=why) for why in ("Hm.", "So.", None)]
    assert built(rows, dedupe=True, template="chatml")[0].samples == 3


def test_a_responses_empty_fields_do_not_hide_an_opening(built):
    rows = [with_first_answer(ONE, refusal=None, annotations=[]), TWO]
    assert built(rows)[0].dropped == {"prefix": 1}


@pytest.mark.parametrize(
    ("own", "dropped"),
    [({}, 1), ({"repeat": 0.1}, 0), ({"system": "Be brief."}, 0)],
)
def test_sources_are_compared_only_if_they_are_trained_alike(built, tmp_path, own, dropped):
    first, second = (
        write_jsonl(tmp_path / "a.jsonl", [ONE]),
        write_jsonl(tmp_path / "b.jsonl", [TWO]),
    )
    recipe = Recipe(sources=[first, {"path": second, **own}])
    assert built(recipe=recipe)[0].rows_dropped == dropped


@pytest.mark.parametrize(("seed", "workers"), [(0, 1), (1, 2), (2, 3)])
def test_random_trees_of_chats_keep_their_leaves(built, tmp_path, seed, workers):
    choose = random.Random(seed)
    chats = [choose.choices("ab", k=2 * choose.randint(1, 4)) for _ in range(120)]
    (tmp_path / "logs").mkdir()
    for part in range(6):
        rows = [chat(*texts) for texts in chats[20 * part : 20 * part + 20]]
        write_jsonl(tmp_path / "logs" / f"{part}.jsonl", rows)

    def opens(short, long):
        return len(short) < len(long) and long[: len(short)] == short

    def chat_at(file, line):
        return chats[20 * int(file[-7]) + int(line) - 1]

    _, output = built(tmp_path / "logs", workers=workers)
    leaves = [texts for texts in chats if not any(opens(texts, other) for other in chats)]
    assert [chat_at(o["file"], o["line"]) for o in read_origins(output)] == leaves
    assert len(read_dropped(output)) == len(chats) - len(leaves) > 0
    for drop in read_dropped(output):
        longer = chat_at(*drop["detail"].rsplit(":", 1))
        assert longer in leaves
        assert opens(chat_at(drop["file"], drop["line"]), longer)
