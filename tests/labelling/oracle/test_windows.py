"""Each window is judged as a chat of its own, and together they train each answer once.

A window's messages are worked out from the answers that it shows, by the rules in docs/concepts/labels.md.
The oracle then checks that its samples are transformers' rendering of just those messages.
"""

import json
import os
import random
from collections import Counter, defaultdict

import pytest
from labelling.oracle.chats import Habits, generate, markers_in, renumbered
from labelling.oracle.judge import judge_samples, sample_of, trained_answers
from labelling.oracle.renderings import in_each_form
from labelling.oracle.sweep import build, tokenizer_for
from labelling.oracle.templates import published

FULL_SWEEP = os.environ.get("TOKENMILL_FULL_SWEEP")
IN_CI = ["qwen3", "qwen3_5_think", "gptoss", "glm4moe", "gemma3", "gemma4", "llama3_1", "mistral"]
IN_CI += ["qwen3_coder_next"]
TEMPLATES = list(published()) if FULL_SWEEP else [f"trl/{name}" for name in IN_CI]
# Windows are planned from estimates, so the next turn may be left out if it would only just fit.
FULL = 0.8
ANSWERS = ("say", "why", "arg")


def chats(seed):
    every = [
        (60, Habits(system=True, reasoning=0.3)),
        (30, Habits(calls=0.8, reasoning=0.3, untrained=0.1)),
        (30, Habits(system=True, calls=0.6, parallel=0.4, text_beside=0.4)),
    ]
    return [generate(seed, length, **habits._asdict()) for length, habits in every]


def lengthen_one_answer(rows, seed):
    """In each chat, so that it fits in no window."""
    rng = random.Random(seed)
    for row in rows:
        finals = [m for m in row["messages"] if m["role"] == "assistant" and "tool_calls" not in m]
        answer = rng.choice(finals)
        answer["content"] = answer["content"].replace("x0q", "x0q" + " long" * 2000)


def turn_of(messages, answer):
    """An answer, with the user messages just before it and its tool results."""
    first, last = answer, answer
    while first and messages[first - 1]["role"] == "user":
        first -= 1
    while last + 1 < len(messages) and messages[last + 1]["role"] == "tool":
        last += 1
    return set(range(first, last + 1))


def window_of(messages, answers, has_task):
    """The places in the chat of the messages of a window that shows these answers."""
    questions = [n for n, message in enumerate(messages) if message["role"] == "user"]
    places = {n for n, message in enumerate(messages) if message["role"] == "system"}
    places.update(questions[:1] if has_task else [])
    places.add(max(n for n in questions if n < min(answers)))
    return sorted(places.union(*(turn_of(messages, answer) for answer in answers)))


def as_own_chat(row, places, trained):
    messages = [
        message | {"weight": 0} if message["role"] == "assistant" and n not in trained else message
        for n, message in enumerate(row["messages"])
        if n in places
    ]
    text = json.dumps(row | {"messages": messages})
    return json.loads(renumbered(text, {old: new for new, old in enumerate(places)}))


def length_of(tokenizer, row, places):
    """The tokens of these messages as a chat, or None if the template refuses them."""
    forms = in_each_form(tokenizer, as_own_chat(row, places, places))
    texts = (form.whole() for form in forms)
    text = next(
        (text for text in texts if text and "ask" in {m.kind for m in markers_in(text)}), None
    )
    return text and len(tokenizer.backend_tokenizer.encode(text))


def check_window(tokenizer, row, samples, limit):
    """Returns the answers that it trains, those that it only shows, and whether it has the task."""
    messages = row["messages"]
    shown = {marker for sample in samples for marker in markers_in(sample.text)}
    answers = sorted({marker.message for marker in shown if marker.kind in ANSWERS})
    trained = {
        marker.message
        for sample in samples
        for start, end in sample.runs
        for marker in markers_in(sample.text[start:end])
    }
    task = next(n for n, message in enumerate(messages) if message["role"] == "user")
    has_task = any((marker.kind, marker.message) == ("ask", task) for marker in shown)
    places = window_of(messages, answers, has_task)
    detail = "\n".join(map(str, samples)).replace(" long", "")

    assert all(len(tokenizer.backend_tokenizer.encode(s.text)) <= limit for s in samples), detail
    between = range(answers[0], answers[-1] + 1)
    assert answers == [n for n in between if messages[n]["role"] == "assistant"], detail
    assert {marker.message for marker in shown if marker.kind != "def"} <= set(places), detail
    new_places = {old: new for new, old in enumerate(places)}
    own = [sample_of(renumbered(str(sample), new_places)) for sample in samples]
    verdict = judge_samples(tokenizer, as_own_chat(row, places, trained), own)
    assert not verdict.faults, detail
    if len(own) == 1 and "history_split" not in verdict.required | verdict.allowed:
        # So the last call has its results too.
        assert verdict.variant.renamed(own[0].text).startswith(
            verdict.renderings.whole().rstrip()
        ), detail
    if not has_task:
        with_task = length_of(tokenizer, row, window_of(messages, [min(trained)], True))
        assert with_task is None or with_task > limit, f"{with_task} of {limit}: {detail}"
    if later := [n for n in trained_answers(row) if n > answers[-1]]:
        more = [n for n in range(answers[0], later[0] + 1) if messages[n]["role"] == "assistant"]
        with_next_turn = length_of(tokenizer, row, window_of(messages, more, has_task))
        assert with_next_turn is None or with_next_turn > FULL * limit, (
            f"{with_next_turn} of {limit} would fit: {detail}"
        )
    return trained, {n for n in answers if n < min(trained)}, has_task


@pytest.mark.parametrize("context", [0, 0.4])
@pytest.mark.parametrize("name", TEMPLATES)
def test_windows_are_chats_that_together_train_each_answer_once(name, context):
    seed = f"{FULL_SWEEP} {name} {context}"
    tokenizer, rows = tokenizer_for(published()[name]), chats(seed)
    first_turns = [window_of(row["messages"], trained_answers(row)[:1], True) for row in rows]
    lengths = [length_of(tokenizer, *pair) or 0 for pair in zip(rows, first_turns, strict=True)]
    limit = max(lengths) + 700
    lengthen_one_answer(rows, seed)
    built = build(tokenizer, rows, max_length=limit, overflow="window", window_context=context)

    counts = Counter()
    for number, (row, samples) in enumerate(zip(rows, built.outcomes, strict=True)):
        if isinstance(samples, str):
            # Only a chat that is invalid at any length may be lost.
            assert isinstance(build(tokenizer, [row]).outcomes[0], str), samples
            continue
        windows, times_trained = defaultdict(list), Counter()
        for window, sample in zip(built.windows[number], samples, strict=True):
            windows[window].append(sample)
        for of_one_window in windows.values():
            trained, earlier, has_task = check_window(tokenizer, row, of_one_window, limit)
            times_trained.update(trained)
            earlier &= set(trained_answers(row))
            counts.update(windows=1, without_task=not has_task, with_context=bool(earlier))
        too_long = built.too_long[number]
        assert sorted([*times_trained.elements(), *too_long]) == trained_answers(row)
        for answer in too_long:
            alone = length_of(tokenizer, row, window_of(row["messages"], [answer], False))
            assert alone > limit
        counts.update(too_long=len(too_long))

    if built.report or not FULL_SWEEP:
        report = built.report
        assert report.windows == counts["windows"]
        assert report.windows_without_task == counts["without_task"]
        assert report.answers_too_long == counts["too_long"]
        assert context or not counts["with_context"]
        # No context reaches across the answer that is too long, which alone can make two windows.
        assert counts["with_context"] or not context or counts["windows"] <= 2 * len(rows)
