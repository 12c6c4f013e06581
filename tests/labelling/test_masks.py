"""Masks inside an answer, and long tool results."""

import pytest

import tokenmill
from support.real_models import model_folder
from support.stock_templates import shown
from support.tiny import TINY_MODEL, read_dropped, turns

GO = {"role": "user", "content": "Go."}


def call(name, **more):
    function = {"name": name, "arguments": {"path": f"{name}.txt", "lines": 5}}
    return {"id": f"{name}000000"[:9], "type": "function", "function": function, **more}


def result(name, **more):
    return {"role": "tool", "tool_call_id": call(name)["id"], "content": "Seen.", **more}


def last_turn(messages, template="qwen3", **settings):
    [text] = shown(messages, template, **settings)
    return text.partition("assistant\n")[2]


def qwen_call(name):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{"path": "{name}.txt", "lines": 5}}}}\n</tool_call>'


def test_a_failed_call_is_untrained_with_its_wrapper_and_its_neighbours_are_trained_whole():
    answer = {
        "role": "assistant",
        "content": "So.",
        "tool_calls": [call(n) for n in ("one", "bad", "two")],
    }
    messages = [GO, answer, result("two"), result("bad", is_error=True), result("one")]
    assert last_turn(messages, "qwen2_5", untrained="failed-calls").startswith(
        f"⟦So.\n{qwen_call('one')}\n⟧{qwen_call('bad')}\n⟦{qwen_call('two')}<|im_end|>⟧"
    )


def test_the_stop_token_is_trained_only_if_the_last_part_is():
    answer = {"role": "assistant", "content": "So", "tool_calls": [call("bad", train=False)]}
    assert last_turn([GO, answer], "qwen2_5") == f"⟦So⟧\n{qwen_call('bad')}<|im_end|>\n"


def test_a_turn_with_no_trained_part_is_not_trained():
    answer = {"role": "assistant", "tool_calls": [call("bad")]}
    messages = [GO, answer, result("bad", is_error=True), {"role": "assistant", "content": "No."}]
    [text] = shown(messages, "qwen2_5", untrained="failed-calls")
    assert text[text.index("⟦") :] == "⟦No.<|im_end|>⟧\n"


@pytest.mark.parametrize(
    "answer",
    [
        {"content": "Yes.", "reasoning_content": "Hm."},
        {"content": "<think>\nHm.\n</think>\n\nYes."},
    ],
)
@pytest.mark.parametrize("template", ["qwen3", "deepseek_r1_distill", "gptoss"])
def test_untrained_reasoning_is_shown(answer, template):
    [text] = shown([GO, {"role": "assistant", **answer}], template, untrained="reasoning")
    before, trained = text.split("⟦")
    assert "Hm." in before
    assert "think>" not in trained
    assert "Yes." in trained
    assert trained.rstrip().endswith(">⟧")


def test_a_masked_marker_is_untrained_though_it_has_no_text():
    parts = [
        {"type": "text", "text": "<think>\n\n</think>", "train": False},
        {"type": "text", "text": "\n\nYes."},
    ]
    answer = {"role": "assistant", "content": parts}
    assert last_turn([GO, answer]) == "<think>\n\n</think>⟦\n\nYes.<|im_end|>⟧\n"


@pytest.mark.parametrize(
    ("untrained", "trained", "expected"),
    [("WRONG. ", "High.", " High.<|eot_id|>"), ("Hi", "gh tide.", " tide.<|eot_id|>")],
)
def test_a_token_is_untrained_if_it_holds_untrained_text_other_than_space(
    untrained, trained, expected
):
    from transformers import AutoTokenizer

    parts = [{"type": "text", "text": untrained, "train": False}, {"type": "text", "text": trained}]
    [sample] = tokenmill.ChatTokenizer(model_folder("llama3")).encode(turns("Tide?", parts))
    decode = AutoTokenizer.from_pretrained(model_folder("llama3")).decode
    assert decode([label for label in sample.labels if label != -100]) == expected


def test_a_mask_that_ends_inside_a_marker_is_refused():
    parts = [
        {"type": "text", "text": "<think>Hm.</th", "train": False},
        {"type": "text", "text": "ink>Yes."},
    ]
    with pytest.raises(tokenmill.TokenmillError, match="message 2 starts or ends inside </think>"):
        shown(turns("Go.", parts), "qwen3")


def test_a_malformed_call_stays_as_written_only_where_it_is_untrained():
    broken = {"id": "bad000000", "function": {"name": "sh", "arguments": '{"cmd": "ls'}}
    answers = [
        {"role": "assistant", "tool_calls": [broken]},
        {"role": "assistant", "content": "No."},
    ]
    messages = [GO, answers[0], result("bad", is_error=True), answers[1]]
    [text] = shown(messages, "qwen3", untrained="failed-calls")
    assert '"arguments": {"cmd": "ls}' in text.partition("⟦")[0]
    with pytest.raises(tokenmill.TokenmillError, match="JSON"):
        shown(messages, "qwen3")


def test_a_pair_whose_answer_is_partly_trained_is_refused(built):
    def pair(answer):
        chosen, rejected = ([{"role": "assistant", "content": text}] for text in (answer, "No."))
        return {"prompt": [GO], "chosen": chosen, "rejected": rejected}

    rows = [pair("Yes."), pair("<think>Hm.</think>Yes.")]
    _, output = built(rows, untrained="reasoning", max_invalid=1)
    assert [(row["line"], "--untrained" in row["detail"]) for row in read_dropped(output)] == [
        (2, True)
    ]


@pytest.mark.parametrize(
    "content", ["abcdefghij", [{"type": "text", "text": t} for t in ("ab", "cdefgh", "ij")]]
)
def test_the_middle_of_a_long_result_is_cut(content):
    answer = {"role": "assistant", "tool_calls": [call("one")]}
    messages = [{**GO, "content": "Go on and on."}, answer, result("one", content=content)]
    [text] = shown(messages, max_tool_result=5)
    assert "abc\n[... 5 characters cut ...]\nij<|im_end|>" in text
    assert "Go on and on." in text
    assert "abcdefghij" in shown(messages, max_tool_result=10)[0]
    cut = tokenmill.ChatTokenizer(TINY_MODEL, max_tool_result=5).prompt(messages)
    messages[2]["content"] = "abc\n[... 5 characters cut ...]\nij"
    assert cut == tokenmill.ChatTokenizer(TINY_MODEL).prompt(messages)
