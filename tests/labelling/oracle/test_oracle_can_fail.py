"""The oracle finds each kind of fault, when it is planted in output that is right."""

import random

import pytest
from labelling.oracle.chats import Habits, generate, markers_in, short_chats
from labelling.oracle.judge import Sample, judge_refusal, judge_samples, sample_of
from labelling.oracle.special_tokens import pieces
from labelling.oracle.sweep import build, examine, tokenizer_for
from msgspec import structs

from support.real_models import template_text

PLAIN = {
    "messages": [
        {"role": "user", "content": "ask0x0q"},
        {"role": "assistant", "content": "say1x0q"},
    ]
}
CALL = {"id": "call00010", "type": "function"}
CALL["function"] = {"name": "tide", "arguments": {"port": "arg1x0q"}}
WITH_CALL = {
    "messages": [PLAIN["messages"][0], {"role": "assistant", "content": "", "tool_calls": [CALL]}]
}
ASKED = "<|im_start|>user\nask0x0q<|im_end|>\n"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def faults_in(template, row, *marked):
    verdict = judge_samples(tokenizer_for(template), row, list(map(sample_of, marked)))
    return {fault.kind for fault in verdict.faults}


def test_right_labels_have_no_fault():
    assert not faults_in(CHATML, PLAIN, f"{ASKED}<|im_start|>assistant\n⟦say1x0q<|im_end|>⟧\n")


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ("⟦<|im_start|>assistant\nsay1x0q<|im_end|>⟧\n", "a role header is trained"),
        ("<|im_start|>assistant⟦\nsay1x0q<|im_end|>⟧\n", "the prompt's own text is trained"),
        ("<|im_start|>assistant\n⟦say1x0q⟧<|im_end|>\n", "training ends without a stop token"),
        ("<|im_start|>assistant\n⟦say1x0q<|im_end|>\n⟧", "training runs past a stop token"),
        ("<|im_start|>assistant\nsay1x0q<|im_end|>\n", "an answer is not trained exactly once"),
        ("<|im_start|>assistant\ns⟦ay1x0q<|im_end|>⟧\n", "training starts or ends inside a word"),
        ("<|im_start|>assistant\n⟦ say1x0q<|im_end|>⟧\n", "not the template's text"),
    ],
)
def test_a_wrong_label_is_named(answer, kind):
    assert kind in faults_in(CHATML, PLAIN, ASKED + answer)


def test_an_answer_trained_twice_is_a_fault():
    right = f"{ASKED}<|im_start|>assistant\n⟦say1x0q<|im_end|>⟧\n"
    assert "text is trained twice" in faults_in(CHATML, PLAIN, right, right)


def test_a_row_whose_call_is_left_out_must_be_refused():
    kept = f"{ASKED}<|im_start|>assistant\n⟦<|im_end|>⟧\n"
    assert "a call or answer is left out, and the row is kept" in faults_in(CHATML, WITH_CALL, kept)
    assert not judge_refusal(tokenizer_for(CHATML), WITH_CALL, "no calls").faults


def test_a_row_that_can_be_trained_must_not_be_refused():
    assert judge_refusal(tokenizer_for(CHATML), PLAIN, "no reason").faults


def test_an_answer_without_the_reasoning_of_its_prompt_is_a_fault():
    """Qwen3 keeps a call's reasoning until the next question. One sample loses it."""
    tokenizer = tokenizer_for(template_text("qwen3"))
    row = generate(3, 30, **Habits(calls=0.7, reasoning=1)._asdict())
    [samples] = build(tokenizer, [row], history="keep").outcomes

    kinds = {fault.kind for fault in judge_samples(tokenizer, row, samples).faults}
    assert {"the context is not the prompt's data", "part of an answer is not trained"} <= kinds


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "glm4moe", "nemotron_3_nano", "mistral"])
def test_moving_either_end_of_any_run_by_one_piece_is_a_fault(name):
    tokenizer, rows = tokenizer_for(template_text(name)), short_chats(0, 5)
    rng, planted = random.Random(0), 0
    for row, samples in zip(rows, build(tokenizer, rows).outcomes, strict=True):
        if isinstance(samples, str):
            continue
        right = judge_samples(tokenizer, row, samples)
        assert not right.faults
        which = rng.randrange(len(samples))
        for mutant in mutants_of(samples[which], rng):
            wrong = judge_samples(tokenizer, row, [*samples[:which], mutant, *samples[which + 1 :]])
            assert wrong.faults, str(mutant)
            planted += 1
    assert planted >= 9


def mutants_of(sample, rng):
    text, which = sample.text, rng.randrange(len(sample.runs))
    start, end = sample.runs[which]
    inside = pieces(text[start:end])
    moved = [
        (start - len(pieces(text[:start])[-1]), end),
        (start + len(inside[0]), end),
        (start, end - len(inside[-1])),
        *((start, end + len(piece)) for piece in pieces(text[end:])[:1]),
    ]
    return [Sample(text, [*sample.runs[:which], run, *sample.runs[which + 1 :]]) for run in moved]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("qwen3", "history_differs"),
        ("nemotron_3_nano", "prompt_not_followed"),
        ("llama3", "template_drops_data"),
    ],
)
def test_a_departure_with_no_warning_is_a_fault(name, code):
    tokenizer, rows = tokenizer_for(template_text(name)), short_chats(0, 3)
    built = build(tokenizer, rows)
    silent = built._replace(report=structs.replace(built.report, warnings=[], notes=[]))

    assert not examine(tokenizer, rows, built)
    assert f"{code} is not reported" in {found.kind for found in examine(tokenizer, rows, silent)}


def test_a_departure_that_did_not_happen_is_a_fault():
    tokenizer = tokenizer_for(CHATML)
    built = build(tokenizer, [PLAIN])
    claimed = structs.replace(built.report, departures={"stop_token_added": 1})

    [finding] = examine(tokenizer, [PLAIN], built._replace(report=claimed))
    assert finding.kind == "stop_token_added is miscounted"


def test_no_marker_is_in_a_chat_twice():
    for row in short_chats(0, 50):
        markers = markers_in(row)
        assert len(markers) == len(set(markers)) > 0
