import json
import random
import subprocess
import sys

import numpy as np
import pytest

import tokenmill
from support.real_models import model_folder
from support.shared_data import shared
from support.tiny import TINY_MODEL, chat, read_rows, write_jsonl

MODEL = ("--model", TINY_MODEL)


def varied(count=60):
    """Chats of one to three turns, from about 20 to 1,500 tokens."""
    return [
        chat(*[f"Question {n}. " + "why " * (n * 7 % 150), "Yes " * (1 + n * 3 % 45)] * (1 + n % 3))
        for n in range(count)
    ]


def codes(report):
    return {warning.code: warning for warning in report.warnings}


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--max-length", 512, "--pack", "--validation", 0.2),
        ("--max-length", 100, "--pack", "--overflow", "wrap", "--train-on", "all"),
        ("--trainer", "megatron", "--train-on", "all"),
    ],
)
def test_json_is_the_builds_report_and_nothing_is_written(command, tmp_path, options):
    write_jsonl(tmp_path / "chats.jsonl", varied())
    checked = command("check", "chats.jsonl", *MODEL, *options, "--json")
    assert [path.name for path in tmp_path.iterdir()] == ["chats.jsonl"]
    command("build", "chats.jsonl", *MODEL, *options, "-o", "out")
    assert checked.out == (tmp_path / "out" / "report.json").read_text()


def test_it_prints_the_shape_an_example_the_lengths_and_the_drops(command, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [chat("Hi", "Hello."), chat("why " * 400, "So."), chat("Hi")])
    status, out, err = command("check", "a.jsonl", *MODEL, "--max-length", 64)
    assert status == 0
    assert "3 read (messages), 1 kept, 2 dropped (1 nothing_to_train, 1 too_long)" in out
    assert "A sample  a.jsonl:1\n" in out
    assert "  │ ⟦Hello.<|im_end|>⟧\n" in out
    assert "█ over the limit" in out
    assert "    a.jsonl:2: it has " in out
    assert err.startswith("warning: [too_long] 1 row: dropped from a.jsonl as too long")
    assert "\x1b" not in out


def test_lengths_are_those_before_the_limit(tmp_path):
    tokenmill.build(varied(), model=TINY_MODEL, output=tmp_path / "out")
    real = np.array([len(row["input_ids"]) for row in read_rows(tmp_path / "out")])
    lengths = tokenmill.check(varied(), model=TINY_MODEL, max_length=256).lengths
    assert (lengths.shortest, lengths.longest) == (real.min(), real.max())
    assert lengths.percentiles == {
        f"p{p}": np.percentile(real, p, method="inverted_cdf") for p in (50, 90, 95, 99)
    }
    in_bins = [((b.first <= real) & (real <= b.last)).sum() for b in lengths.histogram]
    assert [bin_.samples for bin_ in lengths.histogram] == in_bins
    assert sum(in_bins) == 60


@pytest.mark.parametrize("overflow", ["drop-chats", "drop", "cut", "turns", "split"])
def test_each_limits_forecast_is_what_a_build_with_it_does(tmp_path, overflow):
    texts = [{"text": "why " * n * 40} for n in range(1, 9)]
    data = [write_jsonl(tmp_path / "a.jsonl", varied()), write_jsonl(tmp_path / "b.jsonl", texts)]
    settings = {"model": TINY_MODEL, "overflow": overflow}
    effects = tokenmill.check(data, max_length=300, **settings).limits
    assert [effect.max_length for effect in effects][:4] == [256, 300, 512, 1024]
    for effect in effects[:3]:
        real = tokenmill.check(data, max_length=effect.max_length, **settings)
        assert effect.rows_dropped == real.rows_dropped
        # A piece of a split chat that has nothing to train is lost, which is not foreseen.
        if overflow != "split":
            assert (effect.rows_shortened, effect.tokens) == (real.rows_shortened, real.tokens)
        assert effect.rows_whole + effect.rows_shortened + effect.rows_dropped == 68


def assert_forecasts_hold(data, limits, **settings):
    forecasts = {e.max_length: e for e in tokenmill.check(data, **settings).limits}
    for limit in limits:
        real, forecast = tokenmill.check(data, max_length=limit, **settings), forecasts[limit]
        [in_use] = (effect for effect in real.limits if not effect.is_estimate)
        figures = real.answers.trained, real.tokens
        assert real.windows
        assert (in_use.max_length, in_use.answers, in_use.total_tokens) == (limit, *figures)
        assert forecast.is_estimate
        assert (forecast.answers, forecast.total_tokens) == pytest.approx(figures, rel=0.1)


def test_the_forecast_for_windows_is_near_a_real_build():
    rng = random.Random(0)
    rows = [
        chat(
            *(f"{n} {turn}" + " why" * rng.randrange(5, 30) for turn in range(rng.choice([8, 30])))
        )
        for n in range(30)
    ]
    assert_forecasts_hold(rows, [256, 512], model=TINY_MODEL, allow=["looping_answer"])


@pytest.mark.sweep
def test_the_forecast_for_real_traces_is_within_a_tenth():
    assert_forecasts_hold(shared("agents"), [1024, 4096, 32768], model=model_folder("qwen3"))


def test_it_says_how_many_dropped_rows_turns_would_save():
    rows = [chat("Hi", "Yes", "why " * 300, "So."), chat("why " * 300, "So."), chat("Hi", "No")]
    effect = tokenmill.check(rows, model=TINY_MODEL, max_length=256, overflow="drop").limits[0]
    assert (effect.max_length, effect.rows_dropped, effect.rows_saved_by_turns) == (256, 2, 1)


def test_a_sample_reads_the_first_rows_of_each_source_and_says_so(command, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenmill._input.formats.blocks.BLOCK_BYTES", 2000)
    (tmp_path / "many").mkdir()
    write_jsonl(tmp_path / "many" / "1.jsonl", varied(4))
    write_jsonl(tmp_path / "many" / "2.jsonl", [*varied(6), *["{broken"] * 50])
    write_jsonl(tmp_path / "few.jsonl", varied(3))
    arguments = ("check", "many", "few.jsonl", *MODEL, "--sample", 10, "--validation", 500)
    report = json.loads(command(*arguments, "--json").out)
    assert [source["rows_read"] for source in report["sources"]] == [10, 3]
    assert (report["sample"], report["rows_dropped"]) == (10, 0)
    assert "This is a sample: at most the first 10 rows of each source" in command(*arguments).out


def test_a_sample_counts_invalid_rows_as_rows(tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", [*varied(2), "{broken", "", *varied(9)])
    report = tokenmill.check(data, model=TINY_MODEL, sample=5, max_invalid=1)
    assert (report.rows_read, report.dropped) == (5, {"invalid": 1})


def test_a_sample_does_not_blow_up_to_the_mixes_total():
    sources = [{"path": varied(), "share": 1}]
    recipe = tokenmill.Recipe(model=TINY_MODEL, sources=sources, mix={"total": 10**6})
    report = tokenmill.check(recipe=recipe, sample=5)
    assert (report.samples, report.warnings) == (5, [])


def test_strict_shows_everything_and_then_fails(command, tmp_path):
    write_jsonl(tmp_path / "marked.jsonl", [chat("Hi", "Hello."), chat("Hi", "No.<|eot_id|>")])
    write_jsonl(tmp_path / "once.jsonl", [chat("Hi", "Hello.")])
    ran = command("check", "marked.jsonl", *MODEL, "--strict", "--json", "--report", "r.html")
    assert ran.status == 1
    assert json.loads(ran.out)["warnings"][0]["first"] == ["marked.jsonl:2"]
    assert ran.err.endswith("error: --strict forbids the check's 1 warning\n")
    assert "foreign_markers" in (tmp_path / "r.html").read_text()
    assert command("check", "once.jsonl", *MODEL, "--strict").status == 0
    with pytest.raises(tokenmill.TokenmillError, match="another model's turn markers"):
        tokenmill.check("marked.jsonl", model=TINY_MODEL, strict=True)


def test_a_source_that_is_almost_all_prompt_is_warned_of(tmp_path):
    rows = [chat("Hi", "Hello."), *(chat(f"{n} " + "why " * 300, "No") for n in range(5))]
    data = write_jsonl(tmp_path / "a.jsonl", rows)
    warning = codes(tokenmill.check(data, model=TINY_MODEL))["low_trained_share"]
    assert (warning.count, warning.first[0]) == (5, f"{data}:2")
    assert tokenmill.check(data, model=TINY_MODEL, train_on="all").warnings == []


@pytest.mark.parametrize("overflow", ["cut", "turns"])
def test_answers_lost_to_the_limit_are_warned_of(tmp_path, overflow):
    rows = [chat("Hi", "Yes"), chat("Hi", "No", "More", "a " * 90), chat("a", "b", "why " * 90)]
    data = write_jsonl(tmp_path / "a.jsonl", rows)
    report = tokenmill.check(data, model=TINY_MODEL, max_length=64, overflow=overflow)
    warning = codes(report)["answers_lost"]
    assert (warning.count, warning.first) == (1, [f"{data}:2"])


@pytest.mark.parametrize(("repeat", "expected"), [(4, []), (9.5, ["source_repeated"])])
def test_a_source_repeated_many_times_is_warned_of(repeat, expected):
    recipe = tokenmill.Recipe(model=TINY_MODEL, sources=[{"path": varied(4), "repeat": repeat}])
    report = tokenmill.check(recipe=recipe)
    assert list(codes(report)) == expected
    assert all("uses rows 9.5 times over" in warning.message for warning in report.warnings)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("a.jsonl", "--report", "a.jsonl"), 2, "--report would replace a.jsonl"),
        (("a.jsonl", "--report", "a.jsonl/r.html"), 1, "cannot be written"),
        (("a.jsonl", "--work-dir", "a.jsonl/work"), 1, "the check's work cannot be written"),
        (("a.jsonl", "--built", "out"), 2, "takes no DATA"),
        (("a.jsonl", "--sample", "0"), 2, "--sample"),
        (("missing.jsonl",), 1, "missing.jsonl: no such file"),
    ],
)
def test_mistakes_get_a_plain_error(command, tmp_path, arguments, status, words):
    before = write_jsonl(tmp_path / "a.jsonl", varied(1)).read_bytes()
    ran = command("check", *arguments, *MODEL)
    assert (ran.status, words in ran.err) == (status, True)
    assert (tmp_path / "a.jsonl").read_bytes() == before


def test_escapes_in_data_and_names_do_not_reach_the_terminal(command, tmp_path, on_a_terminal):
    rows = [chat("\x1b]0;title\x07[red]", "\x1b[2J\r\x9b"), {"messages": [{"role": "\x1b[5m"}]}]
    names = [write_jsonl(tmp_path / name, rows).name for name in ("\x1b[7m\nwarning.jsonl", "b")]
    _, out, err = command("check", *names, *MODEL, "--max-invalid", 1)
    assert r"\x1b]0;title\x07[red]" in out
    assert r"\x1b[7m\nwarning.jsonl:1" in out
    for active in ("\x1b]", "\x07", "\x1b[2J", "\r", "\x9b", "\x1b[5m", "\x1b[7m", "\nwarning.j"):
        assert active not in out + err


def test_help_loads_no_heavy_library():
    code = (
        "import sys, tokenmill._cli.command;"
        "print({'numpy', 'pyarrow', 'tokenizers', 'rich'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
