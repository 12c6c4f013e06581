"""--validation-by, and the warning about held-out prompts that are also in train."""

import pytest

import tokenmill
from support.small_parts import shrink
from support.tiny import TINY_MODEL, chat, read_dropped, read_origins, write_jsonl
from tokenmill import Recipe, TokenmillError

# 30 prompts. The first 20 have three answers each.
PROMPTS = [n % 20 for n in range(60)] + list(range(20, 30))
ROWS = [
    chat(f"question {prompt}", f"answer {at}") | {"meta": {"user": at % 7}}
    for at, prompt in enumerate(PROMPTS)
]
CLEAR = "<command-name>/clear</command-name>\n<command-args></command-args>"


def lines(output, split):
    return sorted({origin["line"] for origin in read_origins(output, split)})


def sides(output, value):
    return ({value(line - 1) for line in lines(output, s)} for s in ("train", "validation"))


def warning(report, code="validation_leak"):
    return next((found for found in report.warnings if found.code == code), None)


@pytest.mark.parametrize("seed", range(3))
def test_the_warning_counts_held_out_rows_whose_prompt_is_in_train(built, seed):
    report, output = built(ROWS, validation=0.4, validation_by="row", seed=seed)
    trained, _ = sides(output, PROMPTS.__getitem__)
    leaking = [line for line in lines(output, "validation") if PROMPTS[line - 1] in trained]
    found = warning(report)
    assert 0 < found.count == len(leaking) <= 28
    assert [int(place.rpartition(":")[2]) for place in found.first] == leaking[:3]
    twin = int(found.message.rpartition(":")[2].rstrip("."))
    assert twin in lines(output, "train")
    assert PROMPTS[twin - 1] == PROMPTS[leaking[0] - 1]


def test_the_warning_fails_strict(built):
    with pytest.raises(TokenmillError, match="validation_leak"):
        built(ROWS, validation=0.4, validation_by="row", strict=True)


@pytest.mark.parametrize("seed", range(6))
def test_a_group_too_large_for_the_split_stays_in_train(built, seed):
    crowd = [chat("The same long question, which very many rows ask.", f"a{n}") for n in range(60)]
    report, output = built([*crowd, *ROWS], validation=0.1, seed=seed)
    assert min(held := lines(output, "validation")) > 60
    assert (13 <= len(held) <= 15, report.warnings) == (True, [])


def test_a_split_that_no_group_fits_is_a_warning(built):
    report, _ = built(ROWS, validation=1, validation_by="messages.0.role")
    assert list(report.splits) == ["train"]
    assert "0 of the 1 rows" in warning(report, "validation_too_small").message


@pytest.mark.parametrize("by", ["prompt", "row"])
@pytest.mark.parametrize("opening", ["Oi, bot", "You are in a sandbox. " * 5])
def test_an_opening_that_many_chats_share_is_not_their_prompt(built, opening, by):
    rows = [
        chat(opening, "Understood.", f"question {n}", f"answer {n}", "?", f"{at}")
        for at, n in enumerate(PROMPTS)
    ]
    _, output = built(rows, validation=10, validation_by=by)
    trained, held = sides(output, PROMPTS.__getitem__)
    assert (trained & held, 10 <= len(lines(output, "validation")) <= 12) == (set(), True)


@pytest.mark.parametrize("by", ["row", "user"])
def test_rows_that_share_an_answer_are_on_one_side_whatever_is_grouped(built, by):
    rows = [chat(f"q{n % 20}", "Sure.", f"more {n}", "Done.") | {"user": n} for n in range(60)]
    trained, held = sides(built(rows, validation=9, validation_by=by)[1], lambda at: at % 20)
    assert (trained & held, len(held)) == (set(), 3)


@pytest.mark.parametrize("seed", range(3))
def test_by_prompt_no_prompt_is_on_both_sides(built, seed, monkeypatch):
    shrink(monkeypatch)
    report, output = built(ROWS, validation=10, seed=seed)
    trained, held = sides(output, PROMPTS.__getitem__)
    assert (trained & held, report.warnings) == (set(), [])
    assert 10 <= len(lines(output, "validation")) <= 12
    _, backwards = built(ROWS[::-1], validation=10, seed=seed)
    assert list(sides(backwards, PROMPTS[::-1].__getitem__)) == [trained, held]


def greeting(*texts):
    return {"messages": [{"role": "assistant", "content": "Hello."}, *chat(*texts)["messages"]]}


def unrelated(row):
    """Return a row of the same kind, so that something is left to train."""
    if "chosen" in row:
        return row | {"prompt": "other"}
    return chat("other", "x") | {key: row[key] for key in row.keys() & {"label"}}


def told(system):
    answer = {"role": "assistant", "content": "Done."}
    return {"messages": [{"role": "system", "content": system}, answer]}


@pytest.mark.parametrize(
    ("trained", "held", "is_same"),
    [
        (chat("q", "a"), chat(" q\n", "b"), True),
        (chat("q", "a", system="One"), chat("q", "b", system="Two"), True),
        (chat("q", "a", "more", "b"), chat("q", "c"), True),
        ({"prompt": "q", "completion": "a"}, chat("q", "b"), True),
        (greeting("q", "a"), greeting("q", "b"), True),
        (greeting("q", "a"), greeting("r", "a"), False),
        (chat("Hi!", "Hello.", "q", "a"), chat("q", "b"), True),
        (chat("Hi!", "Hello.", "q", "a"), chat("Hi!", "Hello.", "r", "a"), False),
        (chat("Hi!", "Hello."), chat("Hi!", "Good day."), True),
        (chat(CLEAR, "Fine.", "q", "a"), chat(CLEAR, "Fine.", "r", "a"), False),
        (*(chat(f"<system-reminder>{a}</system-reminder>\nq", a) for a in "ab"), True),
        (told("Write a poem."), told("Write a song."), False),
        (chat("q", "a", "more", "b"), chat("r", "a", "more", "b"), False),
        ({"text": "One."}, {"text": "Two."}, False),
        (*({"prompt": "q", "chosen": a, "rejected": "x"} for a in "ab"), True),
        (*(chat("q", a) | {"label": a == "a"} for a in "ab"), True),
    ],
)
def test_what_counts_as_the_same_prompt(tmp_path, trained, held, is_same):
    sources = [
        {"path": write_jsonl(tmp_path / f"{split}.jsonl", [row]), "split": split}
        for split, row in {"train": trained, "validation": held}.items()
    ]
    other = {"path": write_jsonl(tmp_path / "other.jsonl", [unrelated(trained)])}
    report = tokenmill.check(recipe=Recipe(sources=[*sources, other]), model=TINY_MODEL)
    assert report.dropped == ({"in_validation": 1} if is_same else {})


def test_by_prompt_plain_texts_are_held_out_one_by_one(built):
    rows = [{"text": f"Text {n}."} for n in range(20)]
    assert len(lines(built(rows, validation=3, validation_by="prompt")[1], "validation")) == 3


def test_by_a_column_no_value_is_on_both_sides_in_any_source(built, tmp_path):
    users = {"a.jsonl": [n % 10 for n in range(40)], "b.jsonl": [n % 5 for n in range(20)]}
    spell = {"a.jsonl": float, "b.jsonl": str}
    sources = [
        write_jsonl(
            tmp_path / name,
            [
                chat(f"{name} {at}", "a") | {"meta": {"user": spell[name](n)}}
                for at, n in enumerate(own)
            ],
        )
        for name, own in users.items()
    ]
    report, output = built(
        recipe=Recipe(sources=sources, validation=0.2, validation_by="meta.user")
    )
    trained, held = (
        {users[o["file"][-7:]][o["line"] - 1] for o in read_origins(output, split)}
        for split in ("train", "validation")
    )
    assert (trained & held, len(held) in (2, 3), report.warnings) == (set(), True, [])


def test_rows_with_no_value_are_warned_of_and_not_grouped(built):
    rows = [chat(f"q{n}", "a") | {"user": (None, "")[n % 2]} for n in range(20)]
    report, output = built(
        [*rows, chat("q", "a") | {"user": 0}], validation=3, validation_by="user"
    )
    assert warning(report, "validation_value_missing").count == 20
    assert len(lines(output, "validation")) == 3


def test_training_rows_in_a_validation_sources_groups_are_dropped(built, tmp_path):
    own = write_jsonl(tmp_path / "own.jsonl", [ROWS[0]])
    sources = [write_jsonl(tmp_path / "train.jsonl", ROWS), {"path": own, "split": "validation"}]
    report, _ = built(recipe=Recipe(sources=sources, validation_by="row"))
    assert (report.dropped, warning(report).count) == ({"in_validation": 1}, 1)
    report, output = built(recipe=Recipe(sources=sources))
    assert (report.dropped, report.warnings) == ({"in_validation": 3}, [])
    assert [drop["line"] for drop in read_dropped(output)] == [1, 21, 41]
    assert "shares its prompt" in read_dropped(output)[1]["detail"]


def test_cached_blocks_serve_a_split_by_prompt_but_not_one_by_another_column(encoded, tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", ROWS)
    assert encoded(data) == 1
    assert encoded(data, validation=5, validation_by="prompt") == 0
    assert encoded(data, validation=5, validation_by="meta.user") == 1
    assert encoded(data, validation=5, validation_by="messages.1.content") == 1


def test_a_sample_of_a_recipe_that_holds_out_a_count(tmp_path):
    settings = {"validation": 50, "validation_by": "prompt", "sample": 5}
    assert tokenmill.check(ROWS, model=TINY_MODEL, **settings).rows_kept == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"validation_by": "prompt"}, "needs a split"),
        ({"validation_by": "", "validation": 1}, "names no column"),
        ({"validation_by": "promt", "validation": 1}, 'has a value for "promt"'),
        ({"validation": 70}, "every row is in the validation split"),
    ],
)
def test_refusals(built, settings, message):
    with pytest.raises(TokenmillError, match=message):
        built(ROWS, **settings)
