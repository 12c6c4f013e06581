"""The report's figures for splits, pairs and the limit, against the rows that were written."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import Template
from tokenizers import Tokenizer

import tokenmill
from support.real_models import model_folder
from support.shared_data import shared
from support.tiny import TINY_MODEL, chat, read_dropped, read_origins, read_rows, turns, write_jsonl


def side_lengths(model, pairs):
    """By Jinja and the tokenizers library. A side ends at its last stop token."""
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    config = json.loads((model / "tokenizer_config.json").read_text())
    template = Template(config.get("chat_template") or (model / "chat_template.jinja").read_text())

    def length(messages):
        text = template.render(messages=messages, bos_token=config.get("bos_token")).rstrip("\n")
        return len(tokenizer.encode(text, add_special_tokens=False))

    return [list(map(length, sides)) for sides in pairs]


def share_lost(lengths, limit):
    return sum(sum(sides) for sides in lengths if max(sides) > limit) / sum(map(sum, lengths))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_pair_that_is_too_long_loses_both_of_its_sides(tmp_path, monkeypatch, workers):
    monkeypatch.setattr("tokenmill._input.formats.blocks.BLOCK_BYTES", 4000)
    texts = [
        ("Why? " * (n % 9 + 1), "yes " * (n % 5 * 40 + 1), "no " * n * 3) for n in range(1, 50)
    ]
    pairs = [(turns(prompt, chosen), turns(prompt, other)) for prompt, chosen, other in texts]
    data = write_jsonl(tmp_path / "a.jsonl", [{"chosen": a, "rejected": b} for a, b in pairs])
    lengths = side_lengths(TINY_MODEL, pairs)
    for _ in range(2):
        report = tokenmill.check(
            data,
            model=TINY_MODEL,
            max_length=200,
            workers=workers,
            cache=tmp_path / "cache",
            allow="looping_answer",
        )
        [message] = (warning.message for warning in report.warnings if warning.code == "too_long")
        assert message.startswith(f"{sum(max(sides) > 200 for sides in lengths)} pairs: ")
        assert f"with {share_lost(lengths, 200):.1%} of its tokens" in message
        for effect in report.limits:
            assert effect.token_share == pytest.approx(1 - share_lost(lengths, effect.max_length))


def test_real_pairs_lose_61_percent_at_512(command):
    data, model = shared("shapes/openai_preference.jsonl"), model_folder("qwen3")
    pairs = [
        [
            row["input"]["messages"] + row[side]
            for side in ("preferred_output", "non_preferred_output")
        ]
        for row in map(json.loads, data.read_bytes().splitlines())
    ]
    lost = share_lost(side_lengths(model, pairs), 512)
    assert f"{lost:.0%}" == "61%"
    ran = command("check", data, "--model", model, "--max-length", 512)
    assert f"with {lost:.1%} of its tokens" in ran.err
    kept = [sides for sides in side_lengths(model, pairs) if max(sides) <= 512]
    [line] = (line for line in ran.out.split("\n") if line.endswith("in use"))
    assert line.split()[:4:3] == ["512", f"{sum(map(sum, kept)):,}"]


def test_each_split_and_each_sources_part_of_it_is_what_was_written(tmp_path):
    def source(name, count, **more):
        rows = [{"text": f"{name} {n} " + "why " * n * 3} for n in range(count)]
        return {"name": name, "path": write_jsonl(tmp_path / f"{name}.jsonl", rows), **more}

    sources = [source("a", 30, repeat=2.5), source("b", 20, repeat=0.5)]
    sources.append(source("c", 15, split="validation"))
    recipe = tokenmill.Recipe(model=TINY_MODEL, sources=sources, max_length=64, validation=0.2)
    report = tokenmill.build(recipe=recipe, output=tmp_path / "out").to_dict()

    def figures(samples):
        return {
            "input_rows": len({(origin["file"], origin["line"]) for origin, _ in samples}),
            "samples": len(samples),
            "tokens": sum(len(row["input_ids"]) for _, row in samples),
            "trained_tokens": sum(label != -100 for _, row in samples for label in row["labels"]),
        }

    for name, split in report["splits"].items():
        written = (read(tmp_path / "out", name) for read in (read_origins, read_rows))
        samples = list(zip(*written, strict=True))
        assert figures(samples).items() <= split.items()
        assert split["input_rows"] < split["samples"]
        for part in report["sources"]:
            own = [sample for sample in samples if sample[0]["source"] == part["name"]]
            assert part["splits"].get(name) == (figures(own) if own else None)


def test_good_and_bad_answers_are_counted_in_each_split(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenmill._input.formats.blocks.BLOCK_BYTES", 1000)
    rows = [chat(f"Why {n}?", "So.") | {"label": n % 3 == 0} for n in range(60)]
    sources = [{"path": write_jsonl(tmp_path / "a.jsonl", rows), "repeat": 1.5}]
    recipe = tokenmill.Recipe(model=TINY_MODEL, sources=sources, validation=0.3)
    report = tokenmill.build(recipe=recipe, output=tmp_path / "out")
    assert len(report.splits) == 2
    for name, split in report.splits.items():
        labels = Counter(row["label"] for row in read_rows(tmp_path / "out", name))
        assert (split.good_answers, split.bad_answers) == (labels[True], labels[False])
        assert f"{labels[True]} good and {labels[False]} bad answers" in report.to_html()


@settings(max_examples=20)
@given(limit=st.integers(25, 300))
def test_the_bins_over_any_limit_hold_just_the_rows_that_it_drops(limit):
    rows = [chat("why " * n * 2, "So.") for n in range(1, 60)]
    report = tokenmill.check(rows, model=TINY_MODEL, max_length=limit)
    bins = report.lengths.histogram
    assert sum(b.samples for b in bins if b.first > limit) == report.rows_dropped
    assert sum(b.samples for b in bins if b.last <= limit) == report.rows_kept


def test_the_terminal_parts_its_bars_at_the_limit_and_names_each_split(command, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [chat("why " * n * 2, "So.") for n in range(1, 90)])
    arguments = "check", "a.jsonl", "--model", TINY_MODEL, "--max-length", 220, "--validation", 9
    lines = command(*arguments, "--pack").out.splitlines()
    over = [line.split() for line in lines if line.endswith("over the limit")]
    assert over[0][:3] == ["221", "to", "256"]
    assert f"{sum(int(words[3]) for words in over)} dropped" in lines[1]
    assert "9 samples from 9 input rows" in next(line for line in lines if "Validation" in line)


def test_drops_are_counted_for_the_first_20_files_of_a_folder(built, tmp_path):
    (tmp_path / "many").mkdir()
    for n in range(22):
        write_jsonl(tmp_path / "many" / f"{n:02}.jsonl", [chat("a", "b"), *[chat("a")] * (n + 1)])
    report, output = built(tmp_path / "many")
    files = report.sources[0].dropped_by_file["nothing_to_train"]
    listed = Counter(row["file"] for row in read_dropped(output))
    assert [(file.file, file.rows) for file in files] == list(listed.items())[:20]
    assert "19.jsonl:2: " in report.to_html()
    assert f"and {21 + 22} in other files" in report.to_html()


def test_the_share_of_trained_tokens_is_against_a_build_with_no_limit():
    rows = [chat(f"Question {n}?", "Yes.") for n in range(30)]
    rows.append(chat("Count.", " ".join(map(str, range(200)))))
    whole = tokenmill.check(rows, model=TINY_MODEL)
    report = tokenmill.check(rows, model=TINY_MODEL, max_length=100)
    assert report.trained_token_share == report.trained_tokens / whole.trained_tokens < 0.5
