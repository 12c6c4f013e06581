"""Each good answer is trained exactly once, however it was logged, and every answer is counted."""

import io
import json
import sys
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from pipeline.plan.logged_runs import (
    FAULTS,
    TOOLS,
    claude_code_logs,
    flattened_log,
    make_steps,
    proxy_log,
    save,
    scatter,
    words_in,
)

import tokenmill
from support.command import command  # noqa: F401
from support.real_models import template_file
from support.small_parts import ON_PROCESSES, shrink
from support.tiny import TINY_MODEL, files_of, read_dropped_answers, read_rows, turns, write_jsonl

KEEPS_REASONING = {"template": "chatml"}
WHERE = {"where": "reward == 1"}


def logged(seed, folder):
    """Return the steps, the folder of their log, and the settings that reading it needs."""
    draw, form = Random(seed), ("proxy", "proxy", "flattened", "claude_code")[seed % 4]
    if form == "claude_code":
        steps = make_steps(draw, faults=[fault for fault in FAULTS if fault != "filtered"])
        return steps, save(claude_code_logs(steps), folder), {}
    steps, how = make_steps(draw), {"keeps_reasoning": draw.random() < 0.3}
    if form == "proxy":
        rows = proxy_log(steps, has_clock=draw.random() < 0.3, **how)
    else:
        rows = flattened_log(steps, **how)
    return steps, save(scatter(rows, draw), folder), WHERE


def options(draw, form_has_rows):
    settings = {"template": draw.choice(["chatml", template_file("qwen3")])}
    settings["history"] = draw.choice(["auto", "split", "keep"])
    if draw.random() < 0.6:
        overflow = draw.choice([None, None, "drop", "turns"])
        settings |= {"max_length": draw.choice([450, 600]), "overflow": overflow}
    chances = {"dedupe": True, "validation": 0.2, "untrained": "failed-calls", "system": "Hello."}
    settings |= {name: value for name, value in chances.items() if draw.random() < 0.35}
    if "validation" in settings:
        settings["validation_by"] = draw.choice([None, "row"])
    if form_has_rows and draw.random() < 0.15:
        settings["train_on"] = "last"
    return settings


# With the last two seeds, the limit ends a chat between a failed call and its result.
SEEDS = [*range(48), 62, 82]


@pytest.mark.parametrize(
    "seed", [n if n in SEEDS else pytest.param(n, marks=pytest.mark.sweep) for n in range(400)]
)
def test_each_good_answer_is_trained_once_and_every_other_is_counted(
    built, tmp_path, monkeypatch, seed
):
    shrink(monkeypatch)
    steps, folder, reading = logged(seed, tmp_path / "logs")
    settings = options(Random(-seed - 1), form_has_rows=bool(reading))
    report, output = built(folder, **reading, **settings)

    reasons = {step: step.reason("untrained" in settings) for step in steps}
    good = {step.marker for step in steps if not reasons[step]}
    trained, held = words_in(output, "train"), words_in(output, "validation")
    both = trained + held
    answers = {word for word in both if word.startswith("ANS")}
    assert max(both.values()) == 1 and answers <= good
    assert not held.keys() & words_in(output, "train", "input_ids").keys()
    if settings["history"] != "keep":
        assert {
            f"WHY{s.number}X" for s in steps if s.thinks and s.marker in answers
        } == both.keys() - answers

    expected = Counter(filter(None, reasons.values()))
    expected["too_long"] = len(good - answers)
    assert settings.get("overflow") or not expected["too_long"]
    counts = report.answers
    assert (counts.read, counts.trained, counts.untrained) == (len(steps), len(answers), +expected)
    assert report.sources[0].answers == counts
    listed = Counter(answer["reason"] for answer in read_dropped_answers(output))
    assert listed.pop("filtered", 0) == report.answers_withheld <= expected.pop("filtered", 0)
    expected.pop("masked", None)
    assert listed == +expected


@pytest.mark.parametrize("template", ["chatml", template_file("qwen3")], ids=["chatml", "qwen3"])
@pytest.mark.parametrize("max_length", [None, 450])
def test_a_proxys_log_gives_the_samples_of_the_whole_chats(built, tmp_path, template, max_length):
    leaves = [step for step in make_steps(Random(1), 20, faults=()) if not step.is_continued]
    paths = {leaf.path()[0]: leaf.path() for leaf in leaves}.values()
    whole = [flattened_log(path[-1:], keeps_reasoning=True)[0] for path in paths]
    log = scatter(proxy_log([step for path in paths for step in path]), Random(2))
    expected, found = (
        sorted(map(json.dumps, read_rows(built(data, template=template, max_length=max_length)[1])))
        for data in (whole, save(log, tmp_path / "logs"))
    )
    assert found == expected


@pytest.mark.parametrize("seed", [0, 3])
def test_workers_and_a_cache_change_nothing(tmp_path, monkeypatch, seed):
    shrink(monkeypatch)
    _, folder, reading = logged(seed, tmp_path / "logs")

    def build(**running):
        settings = {"model": TINY_MODEL, "overwrite": True, **KEEPS_REASONING, **reading}
        report = tokenmill.build(folder, output=tmp_path / "out", **settings, **running)
        return files_of(tmp_path / "out"), report._blocks - report._blocks_reused

    cache = tmp_path / "cache"
    expected, blocks = build(workers=1, cache=cache)
    assert build(workers=3, cache=cache) == (expected, 0)
    # A build that is stopped leaves some of the blocks of each pass.
    for block in sorted(cache.rglob("*.block"))[::2]:
        block.unlink()
    for name, value in ON_PROCESSES.items():
        monkeypatch.setattr(name, value)
    resumed, encoded = build(workers=2, cache=cache)
    assert resumed == expected and 0 < encoded <= blocks


def test_what_cannot_be_read_twice_is_merged_too(built, command, monkeypatch):  # noqa: F811
    shrink(monkeypatch)
    rows = proxy_log(make_steps(Random(0)))
    expected = read_rows(built(rows, **KEEPS_REASONING)[1])
    assert read_rows(built(iter(rows), **KEEPS_REASONING)[1]) == expected
    text = "".join(f"{json.dumps(row)}\n" for row in rows)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    ran = command("build", "-", "--model", TINY_MODEL, "--template", "chatml", "-o", "piped")
    assert ran.status == 0, ran.err
    assert read_rows(Path("piped")) == expected
    sampled = tokenmill.check(rows, model=TINY_MODEL, sample=10, **KEEPS_REASONING)
    assert sampled.answers.read == 10


def exchange(*texts, **answer):
    *history, said = turns(*texts)
    response = {"choices": [{"message": said | answer, "finish_reason": "stop"}]}
    return {"request": {"messages": history, "tools": TOOLS}, "response": response}


def test_the_summary_counts_withheld_answers_and_names_the_option(command):  # noqa: F811
    texts = ["q0", "ANS0X", "q1", "ANS1X", "q2", "ANS2X"]
    rows = [exchange(*texts[:end]) | {"reward": int(end == 6)} for end in (2, 4, 6)]
    build = ["build", write_jsonl(Path("log.jsonl"), rows), "--model", TINY_MODEL]
    ran = command(*build, "--where", "reward == 1", "-o", "merged")
    assert "2 answers of dropped rows" in ran.out and "--no-merge-prefixes" in ran.out
    assert list(words_in(Path("merged"), "train")) == ["ANS2X"]
    command(*build, "--where", "reward == 1", "--no-merge-prefixes", "-o", "apart")
    assert list(words_in(Path("apart"), "train")) == ["ANS0X", "ANS1X", "ANS2X"]


def test_an_excluded_or_dropped_rows_answer_is_not_trained_from_a_later_row(built, tmp_path):
    rows = [exchange("q0", "ANS0X", finish_reason="length"), exchange("q0", "ANS0X", "q1", "ANS1X")]
    report, output = built(rows, drop="cut_off_answer")
    assert (report.dropped, list(words_in(output, "train"))) == ({"cut_off_answer": 1}, ["ANS1X"])

    question = "Who painted the blue door?"
    rows[0] = exchange("q0", "ANS0X", reasoning_content=question)
    report, output = built(rows, exclude=write_jsonl(tmp_path / "eval.jsonl", [{"text": question}]))
    assert (report.dropped, list(words_in(output, "train"))) == ({"excluded": 1}, ["ANS1X"])


def test_a_history_whose_requests_were_not_logged_is_trained_once(built):
    rows = [exchange("q0", "ANS0X", f"q{n}", f"ANS{n}X") for n in (1, 2, 3)]
    assert words_in(built(rows)[1], "train") == {f"ANS{n}X": 1 for n in range(4)}


def test_a_client_that_drops_old_turns_repeats_no_answer(built):
    texts = [text for n in range(6) for text in (f"q{n}", f"ANS{n}X")]
    rows = [exchange(*texts[max(end - 6, 0) : end]) for end in range(2, 13, 2)]
    assert words_in(built(rows)[1], "train") == {f"ANS{n}X": 1 for n in range(6)}


def test_inline_reasoning_that_a_client_strips_is_put_back(built):
    rows = [exchange("q0", "<think>WHY0X</think>\nANS0X "), exchange("q0", "ANS0X", "q1", "ANS1X")]
    report, output = built(rows)
    assert (report.samples, words_in(output, "train")) == (1, {"WHY0X": 1, "ANS0X": 1, "ANS1X": 1})


def test_two_samplings_with_the_same_text_keep_their_own_reasoning(built):
    rows = [exchange("q0", "ANS0X", reasoning_content=f"WHY{n}X") for n in (0, 1)]
    _, output = built([*rows, exchange("q0", "ANS0X", "q1", "ANS1X")], **KEEPS_REASONING)
    assert words_in(output, "train") == {"WHY0X": 1, "WHY1X": 1, "ANS0X": 2, "ANS1X": 1}


def test_identical_requests_stay_but_their_history_is_trained_once(built):
    rows = [exchange("q0", "ANS0X"), *[exchange("q0", "ANS0X", "q1", "ANS1X")] * 2]
    report, output = built(rows)
    assert (words_in(output, "train"), report.duplicate_answers) == ({"ANS0X": 1, "ANS1X": 2}, 1)
    assert words_in(built(rows, dedupe=True)[1], "train") == {"ANS0X": 1, "ANS1X": 1}


def test_failed_calls_are_counted_or_their_absence_is_warned_of(built):
    steps = make_steps(Random(3), faults=["failed"] * 6)
    failed = sum(step.fault == "failed" and step.is_continued for step in steps)
    for train_on in ("assistant", "last"):
        report, _ = built(
            proxy_log(steps), untrained="failed-calls", train_on=train_on, **KEEPS_REASONING
        )
        assert (report.failed_calls_masked, report.warnings) == (failed, []) and failed
    report, _ = built([exchange("q", "a")], untrained="failed-calls")
    assert "no_failed_calls" in [warning.code for warning in report.warnings]


def test_the_reasoning_before_a_failed_call_is_trained_once(built):
    steps = make_steps(Random(3), faults=["failed"] * 6)
    for step in steps:
        step.thinks = True
    _, output = built(proxy_log(steps), untrained="failed-calls", **KEEPS_REASONING)
    good = [step.marker for step in steps if not step.reason(masks_failures=True)]
    assert words_in(output, "train") == Counter([*good, *(f"WHY{s.number}X" for s in steps)])
