"""`--overflow window`. The oracle checks the windows of generated chats under many templates."""

import re

import pytest

import tokenmill
from support.stock_templates import shown, tokenizer_for
from support.tiny import chat, turns

FILLER = " word" * 8


def trace(steps, task="Task"):
    messages = [{"role": "system", "content": "Sys"}, {"role": "user", "content": task}]
    for step in range(steps):
        call = {"function": {"name": "f", "arguments": {"n": f"C{step}."}}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "content": f"R{step}.{FILLER}"},
        ]
    return messages


def steps_of(text):
    """The steps that a window shows untrained, and those that it trains."""
    trained = [
        int(n)
        for run in re.findall("⟦(.*?)⟧", text, re.DOTALL)
        for n in re.findall(r"C(\d+)\.", run)
    ]
    calls, results = ([int(n) for n in re.findall(rf"{kind}(\d+)\.", text)] for kind in "CR")
    assert calls == results == list(range(calls[0], calls[-1] + 1))
    return [n for n in calls if n not in trained], trained


@pytest.mark.parametrize(("share", "has_context"), [(0, False), (0.25, True), (0.6, True)])
def test_every_answer_is_trained_once_after_the_task_and_its_share_of_history(share, has_context):
    settings = {"max_length": 900, "overflow": "window", "window_context": share}
    windows = shown(trace(30), "qwen2_5", **settings)
    assert len(windows) > 2
    assert all("Sys" in text and "Task" in text for text in windows)
    assert [n for text in windows for n in steps_of(text)[1]] == list(range(30))
    samples = tokenmill.ChatTokenizer(tokenizer_for("qwen2_5"), **settings).encode(trace(30))
    assert max(len(sample.input_ids) for sample in samples) <= 900
    for text, sample in zip(windows[1:], samples[1:], strict=True):
        context, trained = steps_of(text)
        assert bool(context) == has_context
        assert (
            len(context) * len(sample.input_ids) / (len(context + trained) + 1) <= 1.2 * share * 900
        )


def test_with_only_the_last_answer_trained_only_the_oldest_turns_are_dropped():
    tokenizer, messages = tokenizer_for("qwen2_5"), trace(30)
    [text] = shown(messages, "qwen2_5", max_length=900, overflow="window", train_on="last")
    context, trained = steps_of(text)
    assert trained == [29]

    def length(first):
        return len(
            tokenizer.apply_chat_template(messages[:2] + messages[2 + 2 * first :])["input_ids"]
        )

    assert length(context[0]) <= 900 < length(context[0] - 1)


def test_a_window_has_the_question_that_its_answers_reply_to():
    messages = [*trace(2), {"role": "user", "content": "Next"}, *trace(20)[6:]]
    windows = shown(messages, "qwen2_5", max_length=600, overflow="window")
    assert re.search(r"(?s)Sys.*Task.*Next.*C19", windows[-1])
    assert "C2." not in windows[-1]


def test_the_task_joins_the_next_question_where_the_template_refuses_two_questions_in_a_row():
    texts = ["Task", "A0", *(f"{kind}{n}{FILLER}" for n in range(1, 9) for kind in "QA")]
    windows = shown(turns(*texts), "gemma3", max_length=200, overflow="window", window_context=0)
    assert len(windows) > 1 and all("Task\n\nQ" in text for text in windows[1:])
    assert re.findall(r"⟦A(\d)", "".join(windows)) == list("012345678")


def test_an_answer_that_cannot_fit_is_counted_and_the_rest_is_kept(built):
    report, _ = built(
        [chat("Q", "One.", "Q", FILLER * 20, "Q", "Three.")], max_length=64, allow="looping_answer"
    )
    assert (report.rows_kept, report.rows_shortened, report.samples) == (1, 1, 2)


def test_splitting_a_chat_warns_that_its_pieces_lose_their_context(built):
    rows = [chat("Q", FILLER * 20), chat("Q", "A"), {"text": FILLER * 20}]
    for row, count in zip(rows, (1, 0, 0), strict=True):
        report, _ = built([row], max_length=64, overflow="split", allow="looping_answer")
        assert sum(w.count for w in report.warnings if w.code == "pieces_lose_context") == count
