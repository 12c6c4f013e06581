"""--merge-prefixes, and the warning without it."""

import random

import pytest

from support.tiny import chat, read_dropped, read_origins, write_jsonl
from tokenmill import Recipe

TEXTS = ["q0", "a0", "q1", "a1", "q2", "a2"]
ONE, TWO, THREE = (chat(*TEXTS[:count]) for count in (2, 4, 6))


def kept_lines(output, split="train"):
    return sorted({origin["line"] for origin in read_origins(output, split)})


def warning(report):
    return next((found for found in report.warnings if found.code == "prefixes"), None)


def test_a_proxys_log_is_warned_of_and_merges_into_one_chat(built):
    found = warning(built([ONE, TWO, THREE])[0])
    assert (found.count, [place[-2:] for place in found.first]) == (2, [":1", ":2"])
    assert "--merge-prefixes" in found.message

    report, output = built([ONE, TWO, THREE], merge_prefixes=True)
    assert (report.dropped, report.warnings, kept_lines(output)) == ({"prefix": 2}, [], [3])
    assert all(drop["detail"].endswith("data.jsonl:3") for drop in read_dropped(output))


def test_identical_chats_are_duplicates(built):
    report, _ = built([TWO, ONE, TWO, ONE], merge_prefixes=True)
    assert (report.dropped, report.duplicates) == ({"prefix": 2}, 1)


def with_first_answer(row, **fields):
    first, answer, *rest = row["messages"]
    return {"messages": [first, answer | fields, *rest]}


@pytest.mark.parametrize(
    ("longer", "settings"),
    [
        (chat("q0", "a0", "long " * 99, "a1"), {"max_length": 64}),
        (chat("q0", "a0", "q1", "long " * 99), {"max_length": 64, "overflow": "cut"}),
        (TWO, {"train_on": "last"}),
        (with_first_answer(TWO, weight=0), {}),
        (with_first_answer(TWO, reasoning_content="Hm."), {}),
        (TWO | {"tools": [{"name": "f", "parameters": {"maximum": 10**30}}]}, {}),
        (chat("a0", "q0", "q1", "a1"), {}),
    ],
)
def test_an_opening_stays_unless_a_longer_chat_trains_the_same_answers(built, longer, settings):
    report, output = built([ONE, longer], merge_prefixes=True, **settings)
    assert "prefix" not in report.dropped
    assert 1 in kept_lines(output)


def test_a_responses_empty_fields_do_not_hide_an_opening(built):
    rows = [with_first_answer(ONE, refusal=None, annotations=[]), TWO]
    assert built(rows, merge_prefixes=True)[0].dropped == {"prefix": 1}


@pytest.mark.parametrize(
    ("own", "dropped"),
    [({}, 1), ({"repeat": 0.1}, 0), ({"split": "validation"}, 0), ({"system": "Be brief."}, 0)],
)
def test_sources_are_compared_only_if_they_are_trained_alike(built, tmp_path, own, dropped):
    first, second = (
        write_jsonl(tmp_path / "a.jsonl", [ONE]),
        write_jsonl(tmp_path / "b.jsonl", [TWO]),
    )
    recipe = Recipe(sources=[first, {"path": second, **own}], merge_prefixes=True)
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

    _, output = built(tmp_path / "logs", merge_prefixes=True, workers=workers)
    leaves = [texts for texts in chats if not any(opens(texts, other) for other in chats)]
    assert [chat_at(o["file"], o["line"]) for o in read_origins(output)] == leaves
    assert len(read_dropped(output)) == len(chats) - len(leaves) > 0
    for drop in read_dropped(output):
        longer = chat_at(*drop["detail"].rsplit(":", 1))
        assert longer in leaves
        assert opens(chat_at(drop["file"], drop["line"]), longer)
