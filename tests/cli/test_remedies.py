"""Each option that a message suggests is followed, on the input that caused the message."""

import re
import shlex
from pathlib import Path

import pytest

from support.tiny import TINY_MODEL, chat, write_jsonl

LONG = " ".join(map(str, range(60)))
SHORT, TWO_ROUNDS = chat("Hi", "Hello."), chat("Hey", "Hello.", "More?", LONG)
LATE_ANSWER = chat(LONG, "Old.", "Tide?", "High.", system="Be brief.")
MANY_ROUNDS = chat(*(f"Text {n}." for n in range(20)))
PAIR = {"prompt": "Sky?", "chosen": "Blue.", "rejected": "Red."}
SPELLS = [chat(f"{n} <|im_end|>", "Yes.") for n in range(20)]
STEPS = [SHORT | {"reward": 1}, chat("Hi", "Hello.", "More?", "") | {"reward": 0}]

# The rows, the options, and a part of the message. Then a pattern for each of its suggestions.
CASES = [
    (
        [SHORT, TWO_ROUNDS],
        "--max-length 40 --overflow drop",
        "as too long",
        ["--overflow window", "turns", "cut", "split"],
    ),
    (
        [TWO_ROUNDS],
        "--max-length 40 --overflow drop",
        "nothing is left",
        [r"--max-length \d+", "--overflow window", "turns"],
    ),
    (
        [chat("Hi", LONG + "a")],
        "--max-length 40 --pack --trainer llamafactory",
        "nothing is left",
        [r"--max-length \d+", "--overflow cut", "split"],
    ),
    (
        [SHORT, TWO_ROUNDS],
        "--max-length 40 --overflow error",
        "error:",
        ["--overflow drop", "--overflow window", "turns", "cut", "split"],
    ),
    (
        [SHORT, TWO_ROUNDS],
        "--max-length 40 --overflow cut",
        "cut before",
        ["--overflow turns", "drop"],
    ),
    ([LATE_ANSWER], "--max-length 64 --overflow turns", "nothing is left", ["--overflow window"]),
    ([MANY_ROUNDS], "--max-length 64 --overflow turns", "answers were lost", ["--overflow window"]),
    ([SHORT, SHORT, "{"], "", "are invalid", [r"--max-invalid [\d.]+\n"]),
    (SPELLS, "", "formatted already", ["--control-text keep", "--control-text escape"]),
    ([chat("Hi", "")], "", "nothing is left", ["--allow empty_answer"]),
    (STEPS, '--where "reward == 0"', "nothing is left", ["--no-merge-prefixes"]),
    ([SHORT], "--pack", "needs a length", [r"--max-length \d+"]),
    ([SHORT], "--max-length 64 --overflow wrap", "error:", ["--pack"]),
    ([SHORT], "--max-length 64 --pad left", "error:", ["--pad right"]),
    ([SHORT], "--max-length 64 --pad left --trainer torchtune", "error:", ["--pad right"]),
    ([SHORT], "--max-length 65 --pack --trainer llamafactory", "error:", [r"--max-length \d+"]),
    ([SHORT], "--trainer megatron", "no labels", ["--train-on all"]),
    ([PAIR], "--trainer torchtune", "error:", ["--trainer trl", "--chosen-only"]),
    ([PAIR], "--max-length 64 --overflow cut", "error:", ["--overflow drop", "--chosen-only"]),
    ([PAIR], "--max-length 64 --pack", "error:", ["--chosen-only"]),
]


@pytest.fixture
def build(command):
    def run(rows, options):
        write_jsonl(Path("rows.jsonl"), rows)
        arguments = ["rows.jsonl", "--model", TINY_MODEL, "-o", "out", "--overwrite"]
        return command("build", *arguments, *shlex.split(options))

    return run


@pytest.mark.parametrize(("rows", "options", "problem", "suggestions"), CASES)
def test_a_suggested_option_ends_the_problem(build, rows, options, problem, suggestions):
    message = build(rows, options).err
    assert problem in message
    for pattern in suggestions:
        # A bare word is another value of --overflow, as in "--overflow turns, cut or split".
        is_value = not pattern.startswith("--")
        found = re.search(
            rf"--overflow [\w, ]*({pattern})" if is_value else f"({pattern})", message
        )
        assert found, message
        again = build(rows, f"{options} {'--overflow ' * is_value}{found[1]}")
        assert again.status == 0, again.err
        assert problem not in again.err


def test_the_length_that_is_said_to_keep_all_is_the_least_that_does(build):
    rows = [SHORT, chat("Hi", LONG)]
    length = int(re.search(r"\((\d+) keeps all", build(rows, "--max-length 40").err)[1])
    assert "2 kept" in build(rows, f"--max-length {length}").out
    assert "1 kept" in build(rows, f"--max-length {length - 1}").out


@pytest.mark.parametrize("options", ["", "--overflow turns"])
def test_turns_is_not_suggested_where_it_cannot_help(build, options):
    message = build([SHORT, chat("Hi", LONG)], f"--max-length 40 {options}").err
    assert "as too long" in message
    assert "turns" not in message


def test_a_remedy_with_the_users_text_is_quoted_for_the_shell(build):
    rows = [SHORT | {"it's $x": 1}]
    message = build(rows, """--keep-column "labels=it's $x" """).err
    again = build(rows, message[message.rindex("--keep-column") :])
    assert again.status == 0
    assert "source_labels (int64)" in again.out
