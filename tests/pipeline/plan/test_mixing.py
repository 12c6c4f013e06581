"""Sources, shares, the split and cleaning, as they show in the output."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tokenmill
from support.tiny import chat, read_dropped, read_origins, read_rows, write_jsonl

few_builds = settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])


def rows(name, count):
    return [chat(f"{name} {n}", "yes " * (n % 7 + 1)) for n in range(count)]


@pytest.fixture
def source(tmp_path):
    def make(name, content, **settings):
        content = rows(name, content) if isinstance(content, int) else content
        return {"path": write_jsonl(tmp_path / f"{name}.jsonl", content), "name": name, **settings}

    return make


def used(output, split="train"):
    return [(origin["source"], origin["line"]) for origin in read_origins(output, split)]


def test_a_repeat_is_whole_copies_and_the_same_seeded_part(built, source):
    sources = [source("a", 40, repeat=2.5), source("b", 10)]
    report, output = built(sources=sources)
    counts = Counter(used(output))
    assert Counter(count for (name, _), count in counts.items() if name == "a") == {2: 20, 3: 20}
    assert [(s.samples, s.repeats, s.rows_kept) for s in report.sources] == [
        (100, 2.5, 40),
        (10, 1, 10),
    ]
    assert used(output) != sorted(used(output))
    assert used(built(sources=sources)[1]) == used(output)
    assert Counter(used(built(sources=sources, seed=1)[1])) != counts
    assert Counter(used(built(sources=sources[::-1])[1])) == counts


@few_builds
@given(
    st.lists(st.integers(1, 9), min_size=3, max_size=3),
    st.sampled_from(["samples", "tokens", "trained_tokens"]),
    st.none() | st.integers(300, 3000),
)
def test_each_source_gets_its_share_to_within_one_sample(built, source, shares, by, total):
    sources = [
        source(name, count, share=s)
        for name, count, s in zip("abc", (60, 25, 40), shares, strict=True)
    ]
    whole, _ = built(sources=[{**s, "share": None} for s in sources])
    report, output = built(sources=sources, mix={"by": by, "total": total})
    sizes = {"samples": lambda row: 1, "tokens": lambda row: len(row["labels"])}
    size = sizes.get(by, lambda row: sum(label != -100 for label in row["labels"]))
    amounts = Counter()
    for (name, _), row in zip(used(output), read_rows(output), strict=True):
        amounts[name] += size(row)
    largest = min(
        getattr(s, by) / share for s, share in zip(whole.sources, shares, strict=True)
    ) * sum(shares)
    for entry, share in zip(report.sources, shares, strict=True):
        wanted = (total or largest) * share / sum(shares)
        assert abs(amounts[entry.name] - wanted) <= max(map(size, read_rows(output)))
        assert entry.asked_share == pytest.approx(share / sum(shares))
        assert entry.share == pytest.approx(amounts[entry.name] / amounts.total())
    if total is None:
        assert len(set(used(output))) == len(used(output))


def test_no_held_out_row_or_copy_of_it_is_trained(built, source):
    sources = [source("a", rows("a", 50) * 2, repeat=3), source("b", rows("a", 30) + rows("b", 20))]
    _, output = built(sources=sources, validation=0.1)
    train, held = (
        {tuple(row["input_ids"]) for row in read_rows(output, s)} for s in ("train", "validation")
    )
    assert not train & held
    assert len(train | held) == 70
    assert len(set(used(output, "validation"))) == len(used(output, "validation"))


@pytest.mark.parametrize(("validation", "expected"), [(0.1, 20), (7, 7), (0.001, 1)])
def test_validation_is_taken_from_each_source_whatever_the_others(
    built, source, validation, expected
):
    alone = used(built(sources=[source("a", 200)], validation=validation)[1], "validation")
    both = used(
        built(sources=[source("b", 200), source("a", 200)], validation=validation)[1], "validation"
    )
    assert len(alone) == expected
    assert [entry for entry in both if entry[0] == "a"] == alone
    assert len(both) == 2 * expected


def test_all_samples_of_a_row_land_on_one_side(built, source):
    texts = [{"text": f"{n} The chain slips when I climb a hill. " * 4} for n in range(30)]
    _, output = built(sources=[source("a", texts)], max_length=8, validation=0.3)
    assert len(set(used(output, "validation"))) == 9
    assert not set(used(output)) & set(used(output, "validation"))


def test_training_rows_that_are_in_the_users_validation_set_are_dropped(built, source):
    report, output = built(
        sources=[source("a", 10), source("v", rows("a", 3), split="validation")], dedupe=True
    )
    assert used(output) == [("a", line) for line in range(4, 11)]
    assert used(output, "validation") == [("v", 1), ("v", 2), ("v", 3)]
    assert report.dropped == {"in_validation": 3}


def test_holding_out_everything_is_an_error(built):
    with pytest.raises(tokenmill.TokenmillError, match="every row is in the validation split"):
        built(rows("a", 5), validation=5)


def test_duplicates_are_counted_always_and_dropped_across_sources_when_asked(built, source):
    sources = [source("a", 5), source("b", rows("b", 2) + rows("a", 2))]
    report, _ = built(sources=sources)
    assert (report.duplicates, report.samples) == (2, 9)
    report, output = built(sources=sources, dedupe=True)
    assert (report.duplicates, report.samples, report.sources[1].dropped) == (
        2,
        7,
        {"duplicate": 2},
    )
    assert [(row["line"], row["detail"][-9:]) for row in read_dropped(output)] == [
        (3, "a.jsonl:1"),
        (4, "a.jsonl:2"),
    ]


WORDS = [f"word{number}" for number in range(14)]


@pytest.mark.parametrize(
    ("evaluated", "text", "overlaps"),
    [
        (" ".join(WORDS), f"So: {', '.join(WORDS[1:]).upper()}!", True),
        (" ".join(WORDS), " ".join(WORDS[2:]), False),
        ("Who painted the blue door?", "Tell me who painted the blue door, please.", True),
        ("Who painted the blue door?", "Who painted the blue doors?", False),
        ("yes", "yes", False),
        ("自行车的链条多久上一次油才算合适", "请问，车的链条多久上一次油才算合吗", True),
        ("自行车的链条多久上一次油才算合适", "请问，的链条多久上一次油才算合吗", False),
    ],
)
def test_exclude_drops_rows_that_share_a_run_of_words(built, tmp_path, evaluated, text, overlaps):
    evaluation = write_jsonl(
        tmp_path / "eval.jsonl", [{"problem": "Other."}, {"problem": evaluated}]
    )
    _, output = built([chat("Hi", "Yo"), chat(text, "Fine.")], exclude=evaluation)
    expected = [(2, "excluded", f"it overlaps the evaluation row {evaluation}:2")]
    assert [
        (row["line"], row["reason"], row["detail"].partition(': "')[0])
        for row in read_dropped(output)
    ] == expected * overlaps


def test_a_run_of_words_never_spans_two_messages(built, tmp_path):
    evaluation = write_jsonl(tmp_path / "eval.jsonl", [{"text": " ".join(WORDS)}])
    assert not built([chat(" ".join(WORDS[:7]), " ".join(WORDS[7:]))], exclude=evaluation)[
        0
    ].dropped


def test_a_source_may_have_settings_of_its_own(built, source):
    _, output = built(sources=[source("a", 1), source("b", 1, train_on="all")])
    assert [row["labels"][0] for row in read_rows(output)] == [-100, 0]


def test_shuffle_follows_the_seed(built):
    orders = [used(built(rows("a", 30), shuffle=True, seed=seed)[1]) for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]
    assert orders[2] != sorted(orders[2]) == sorted(orders[0])


@few_builds
@given(st.integers(45, 200), st.integers(0, 9))
def test_packing_loses_splits_and_repeats_no_sample(built, length, seed):
    unpacked = read_rows(built(rows("a", 60))[1])
    report, output = built(rows("a", 60), pack=True, max_length=length, seed=seed)
    samples = []
    for row in read_rows(output):
        assert len(row["input_ids"]) == sum(row["seq_lengths"]) <= length
        for size in row["seq_lengths"]:
            samples.append({key: row[key][:size] for key in ("input_ids", "labels")})
            del row["input_ids"][:size], row["labels"][:size]
    assert samples == [unpacked[line - 1] for _, line in used(output)]
    assert sorted(line for _, line in used(output)) == list(range(1, 61))
    assert report.fill == report.tokens / (len(read_rows(output)) * length)


def test_exclude_ignores_boilerplate_and_quotes_its_match(built, tmp_path):
    rules = "Work in the given folder, run the tests before you stop, and never edit the tests."
    reminder = "Whenever you read a file, think about whether it is safe before you go on with it."

    def run(task):
        messages = chat(f"{rules} {task}", "Done.")["messages"]
        return {"messages": [*messages, {"role": "tool", "content": reminder}]}

    tasks = [" ".join(f"task{n}word{at}" for at in range(20)) for n in range(6)]
    evaluation = write_jsonl(
        tmp_path / "eval.jsonl", [run(task) for task in tasks[:4] + tasks[:1] * 3]
    )
    _, output = built([run(tasks[4]), run(tasks[0]), run(tasks[5])], exclude=evaluation)
    [drop] = read_dropped(output)
    assert drop["line"] == 2
    assert drop["detail"].rpartition(': "')[2][:-1] in f"{rules} {tasks[0]}".lower()

    one = write_jsonl(tmp_path / "one.jsonl", [{"messages": run("")["messages"][1:]}])
    assert built([run(tasks[4])], exclude=one)[0].dropped == {}


def test_exclude_compares_an_agents_run_by_its_task(built, tmp_path):
    step = "Now let me run the linter and the tests to make sure that everything still works."
    code = " ".join(f"code{at}" for at in range(15))
    tasks = [" ".join([*(f"task{n}word{at}" for at in range(40)), code]) for n in range(2)]

    def run(task):
        result = {"role": "tool", "content": "Passed."}
        return {
            "messages": [*chat(task, step)["messages"], result, *chat("", step)["messages"][1:]]
        }

    evaluation = write_jsonl(tmp_path / "eval.jsonl", [run(tasks[0])])
    _, output = built([run(tasks[1]), run(f"Please do this: {tasks[0]}")], exclude=evaluation)
    assert [drop["line"] for drop in read_dropped(output)] == [2]
