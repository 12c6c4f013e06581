import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.tiny import chat, turns
from tokenmill._pipeline.prepare.answers import Answer
from tokenmill._pipeline.prepare.faults.loops import loops


def prose(length, seed):
    """Random letters, in which no passage comes twice."""
    return "".join(random.Random(seed).choices("abcdefghijklmnopqrstuvwxyz", k=length))


def is_found(text):
    return bool(list(loops([Answer(0, 2, None, text, None)])))


@pytest.mark.parametrize(
    ("passage", "times"),
    [("I am sorry. ", 30), ("好的，我明白了。", 40), ("!", 3000)],
)
def test_the_passage_and_its_count_are_named(faults, passage, times):
    assert faults(chat("Tide?", f"Well:{passage * times}")) == {
        "looping_answer": f'message 2 repeats "{passage}" {times:,} times'
    }


def test_reasoning_that_loops(faults):
    answer = {"role": "assistant", "content": "High.", "reasoning_content": "Wait, no. " * 50}
    assert list(faults({"messages": [*turns("Tide?"), answer]})) == ["looping_answer"]


def test_prompts_and_plain_text_may_repeat(faults):
    assert faults(chat("Say it. " * 100, "No.")) == {}
    assert faults({"text": "Say it. " * 100}) == {}


@pytest.mark.parametrize(
    "text",
    [
        f"Tides\n{'=' * 400}\nHigh.",
        "grid = [\n" + "    [0, 0, 0, 0, 0, 0, 0, 0, 0],\n" * 20 + "]",
        "".join(f"Case {n}: the input is valid, so the result is a pass.\n" for n in range(99)),
        f"{prose(900, 1)}{'Your paragraph goes here. ' * 12}{prose(200, 2)}",
        prose(400, 3) * 3,
    ],
    ids=["rule", "grid", "numbered", "placeholder", "chorus"],
)
def test_repeats_that_sound_answers_have(text):
    assert not is_found(text)


@settings(max_examples=400)
@given(st.integers(1, 700), st.integers(2, 300), st.integers(0, 4000), st.floats(0, 1))
def test_a_loop_is_found_anywhere_exactly_if_it_meets_the_documented_rule(
    period, times, others, where
):
    passage = "Z" + prose(period - 1, 0)
    before = int(others * where)
    # Digits around it, so that the loop has just the length that was planted.
    digits = "".join(random.Random(1).choices("0123456789", k=others))
    text, length = digits[:before] + passage * times + digits[before:], period * times
    share = length / len(text)
    is_loop = (length >= 200 and share >= 0.6) or (length >= 1000 and share >= 0.1)
    assert is_found(text) == (is_loop and times >= 4)
