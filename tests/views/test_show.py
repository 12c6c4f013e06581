import json
import shutil

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, read_origins, write_jsonl
from tokenmill._output.trainers import TRAINERS

ROWS = [chat(f"Question {n}?", f"Answer {n}." + " Yes." * (n % 4)) for n in range(1, 41)]


def text_of(line):
    answer = ROWS[line - 1]["messages"][1]["content"]
    return (
        f"<|start|><|im_start|>user\nQuestion {line}?<|im_end|>\n"
        f"<|im_start|>assistant\n{answer}<|im_end|>\n"
    )


@pytest.fixture
def build(command, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 300)
    monkeypatch.setattr("tokenmill._pipeline.write.shard_file._BATCH_TOKENS", 100)

    def build(rows=ROWS, **settings):
        (tmp_path / "data").mkdir()
        write_jsonl(tmp_path / "data" / "chats.jsonl", rows)
        report = tokenmill.build("data/chats.jsonl", model=TINY_MODEL, output="built", **settings)
        shutil.rmtree(tmp_path / "data")
        (tmp_path / "built").rename(tmp_path / "out")
        return report

    return build


def layouts():
    for name, trainer in TRAINERS.items():
        if trainer.scores_sequences:
            continue
        own = {"trainer": name, "train_on": "all" if trainer.is_indexed else "assistant"}
        yield own | ({"max_length": 64} if trainer.needs_max_length else {})
        for side in ("right",) if trainer.ignores_attention_mask else trainer.pad_sides:
            yield own | {"max_length": 64, "pad": side}
        for side in (None, *trainer.pad_sides) if trainer.packed_columns else ():
            yield own | {"max_length": 128, "pack": True, "pad": side}
    for format_ in ("parquet", "jsonl"):
        yield {"format": format_}
        yield {"format": format_, "max_length": 128, "pack": True}


@pytest.mark.parametrize("settings", list(layouts()), ids=lambda s: "-".join(map(str, s.values())))
def test_every_layout_shows_each_sample_with_its_origin(command, build, settings):
    report = build(**settings)
    rows = json.loads(command("show", "out", *range(report.splits["train"].rows), "--json").out)
    shown = [
        (sample["origin"], "".join(stretch["text"] for stretch in sample["stretches"]))
        for row in rows
        for sample in row["samples"]
    ]
    assert sorted(shown) == sorted((f"data/chats.jsonl:{n}", text_of(n)) for n in range(1, 41))


def test_trained_text_is_in_brackets_without_colour(command, build):
    build()
    heading, origin, *text = command("show", "out", 3).out.splitlines()
    assert heading.startswith("train row 3  ")
    assert origin.startswith("  data/chats.jsonl:4  ")
    assert text == [
        "  │ <|start|><|im_start|>user",
        "  │ Question 4?<|im_end|>",
        "  │ <|im_start|>assistant",
        "  │ ⟦Answer 4.<|im_end|>⟧",
        "",
    ]


def test_a_terminal_gets_colour_unless_no_color_is_set(command, build, on_a_terminal, monkeypatch):
    build([chat("Is <|im_end|> text?", "Yes.")])
    out = command("show", "out").out
    assert "\x1b[4;32mYes.\x1b[0m\x1b[1;4;32m<|im_end|>\x1b[0m" in out
    assert "Is <|im_end|> text?\x1b[1;35m<|im_end|>\x1b[0m" in out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in command("show", "out").out


def test_long_lines_are_folded_inside_the_margin(command, build, on_a_terminal, monkeypatch):
    build([chat("why " * 30 + "自" * 30, "Yes.")])
    monkeypatch.setenv("COLUMNS", "44")
    monkeypatch.setenv("NO_COLOR", "1")
    assert command("show", "out").out.splitlines()[3:7] == [
        "  │ " + "why " * 10,
        *["  ┆ " + "why " * 10] * 2,
        "  ┆ " + "自" * 20,
    ]


def test_data_cannot_pass_for_marks_or_drive_the_terminal(command, build):
    build([chat("⟦not trained⟧\ntrain row 9\x1b[2J", "Yes.")])
    out = command("show", "out").out
    assert out.count("⟦") == 1
    assert "  │ train row 9\\x1b[2J<|im_end|>" in out
    assert "\x1b" not in command("show", "out", "--tokens").out


def test_characters_that_span_tokens_read_whole(command, build):
    build([chat("自転車", "はい 🚲")])
    assert "⟦はい 🚲<|im_end|>⟧" in command("show", "out").out
    table = command("show", "out", "--tokens").out
    assert table.count('🚲" (part)') > 1
    assert table.count('転" (part)') > 1
    assert "\ufffd" not in table


def test_the_token_table_gives_position_id_label_and_text(command, build):
    build([chat("Hi", "Yes")], max_length=32, pad="left", trainer="transformers")
    [sample] = tokenmill.ChatTokenizer(TINY_MODEL).encode(chat("Hi", "Yes")["messages"])
    lines = [line.split() for line in command("show", "out", "--tokens").out.splitlines()]
    table = [line for line in lines if line and line[0].isdigit()]
    assert [int(line[0]) for line in table] == list(range(32))
    assert table[0][2:] == ["-100", "<|pad|>"]
    assert table[-2][1:] == [str(sample.input_ids[-2]), str(sample.labels[-2]), "<|im_end|>"]


def test_an_origin_is_found_in_any_split_by_the_end_of_its_path(command, build, tmp_path):
    build(max_length=128, pack=True, validation=5)
    for split in ("train", "validation"):
        origin = read_origins(tmp_path / "out", split)[-1]
        out = command("show", "out", "--origin", f"chats.jsonl:{origin['line']}").out
        assert out.startswith(f"{split} row {origin['row']}  ")
        assert (out.count("Question"), f"Question {origin['line']}?" in out) == (1, True)


def test_a_wrapped_sample_is_found_in_every_row_that_it_runs_over(command, build):
    build(
        [chat("Hi", "why " * 60)], max_length=32, pack=True, overflow="wrap", allow="looping_answer"
    )
    rows = json.loads(command("show", "out", "--origin", "chats.jsonl:1", "--json").out)
    text = "".join(s["text"] for row in rows for s in row["samples"][0]["stretches"])
    assert len(rows) > 1
    assert "why " * 60 in text


def test_random_rows_repeat_with_a_seed(command, build):
    build()
    first, again, other = (command("show", "out", "--random", 5, "--seed", s) for s in (1, 1, 2))
    assert first == again != other
    assert first.out.count("train row") == 5
    assert command("show", "out", "--random").out.count("train row") == 1


def test_only_the_shard_that_holds_the_row_is_read(command, build, tmp_path):
    build(format="jsonl")
    *earlier, _ = sorted((tmp_path / "out" / "train").iterdir())
    for shard in earlier:
        shard.write_text("damaged")
    assert "Question 40?" in command("show", "out", 39).out
    assert "cannot be read" in command("show", "out", 0).err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("out", 2), 1, "out has no row 2: its train split has 2 rows"),
        (("out", "--split", "validation"), 1, 'out has no split "validation"'),
        (("out", "--origin", "chats.jsonl:3"), 1, "chats.jsonl:3 was dropped as nothing_to_train"),
        (("out", "--origin", "chats.jsonl:9"), 1, "no sample came from data/chats.jsonl:9"),
        (("out", "--origin", "chat.jsonl:1"), 1, 'Did you mean "data/chats.jsonl"?'),
        (("out", "--origin", "chats.jsonl"), 2, "Write it as chats.jsonl:812"),
        (("elsewhere",), 1, "elsewhere is not a tokenmill output"),
    ],
)
def test_what_cannot_be_found_is_explained(command, build, arguments, status, words):
    build([*ROWS[:2], chat("Unanswered")])
    ran = command("show", *arguments)
    assert (ran.status, words in ran.err) == (status, True), ran.err


@pytest.mark.parametrize("lost", ["origins", "tokenizer", "train"])
def test_an_incomplete_folder_gets_a_plain_error(command, build, tmp_path, lost):
    build()
    shutil.rmtree(tmp_path / "out" / lost)
    ran = command("show", "out")
    assert (ran.status, "Copy or build" in ran.err) == (1, True)
