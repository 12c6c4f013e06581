"""Templates and rows that once got wrong labels. Each stands for a kind of fault.

Each case under templates/ has a tiny model-written template, with a construct of a published one,
and a case.json with a chat and its right result. Trained text is in ⟦ ⟧.
"""

import json
import re
from itertools import groupby
from pathlib import Path

import pytest
from labelling.oracle.byte_tokenizer import byte_tokenizer

import tokenmill
from support.real_models import model_folder, template_text
from support.tiny import read_rows

HERE = Path(__file__).parent
CASES = sorted(file.parent for file in HERE.glob("templates/*/*/case.json"))


def tokenizer_for(template, eos):
    roles = [f"<|{role}|>" for role in ("system", "user", "assistant", "tool")]
    markers = re.findall(r"<[|｜][^<>\s]+[|｜]>", template)
    return byte_tokenizer(template, [*markers, *roles], eos=eos)


def marked(tokenizer, sample):
    """The sample's text, with its trained stretches in ⟦ ⟧."""
    pairs = zip(sample["input_ids"], sample["labels"], strict=True)
    runs = groupby(pairs, key=lambda pair: pair[1] != -100)
    texts = [(is_trained, tokenizer.decode([id_ for id_, _ in run])) for is_trained, run in runs]
    return "".join(f"⟦{text}⟧" if is_trained else text for is_trained, text in texts)


def samples_in(output, tokenizer):
    return [marked(tokenizer, row) for row in read_rows(output)]


def trained_in(sample):
    return re.findall("⟦(.*?)⟧", sample, re.DOTALL)


def rows_of(name):
    return [json.loads(line) for line in (HERE / "rows" / name).read_bytes().splitlines()]


@pytest.fixture(scope="module")
def qwen3():
    """Qwen3's own template, without its vocabulary, which takes seconds to load."""
    config = json.loads((model_folder("qwen3") / "tokenizer_config.json").read_bytes())
    return tokenizer_for(config["chat_template"], "<|im_end|>")


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_construct_gets_its_right_labels(folder, built):
    case = json.loads((folder / "case.json").read_bytes())
    tokenizer = tokenizer_for((folder / "template.jinja").read_text("utf-8"), case["eos"])
    messages, right = case["messages"], case["right"]

    if right == "refused":
        chat = tokenmill.ChatTokenizer(tokenizer)
        with pytest.raises(tokenmill.TokenmillError, match="call"):
            chat.encode(messages)
        return

    _, output = built([{"messages": messages}], model=tokenizer, verify=True)
    samples = samples_in(output, tokenizer)
    if isinstance(right, list):
        assert samples == right
    else:
        trained = "\0".join(text for sample in samples for text in trained_in(sample))
        assert [text for text in right["trained_once"] if trained.count(text) != 1] == []
        assert [text for text in right["untrained"] if text in trained] == []


def trained_calls(samples, round_):
    """For each trained call of a round: its number, and all the text before it."""
    return [
        (int(call[1]), sample[: run.start() + call.start()])
        for sample in samples
        for run in re.finditer("⟦.*?⟧", sample, re.DOTALL)
        for call in re.finditer(rf'"i": "{round_}(\d+)"', run[0])
    ]


def test_calls_far_into_a_chat_are_trained_after_their_rounds_reasoning(qwen3, built):
    _, output = built(rows_of("reasoning-far-back.jsonl"), model=qwen3)

    calls = trained_calls(samples_in(output, qwen3), "B")
    assert sorted(number for number, _ in calls) == list(range(10))
    assert [number for number, before in calls if "PLAN-B" not in before] == []


def test_a_long_chat_with_reasoning_in_two_rounds_has_at_most_one_sample_a_round(qwen3, built):
    [row] = rows_of("reasoning-far-back.jsonl")
    row["messages"][1]["reasoning_content"] = "PLAN-A"
    _, output = built([row], model=qwen3)

    samples = samples_in(output, qwen3)
    assert len(samples) <= sum(message["role"] == "user" for message in row["messages"])
    for round_, count in (("A", 64), ("B", 10)):
        calls = trained_calls(samples, round_)
        assert sorted(number for number, _ in calls) == list(range(count))
        assert [number for number, before in calls if f"PLAN-{round_}" not in before] == []


def test_reasoning_stripped_from_the_last_answer_is_trained_after_the_prompts_think(built):
    eos = "<｜end▁of▁sentence｜>"
    tokenizer = tokenizer_for(template_text("deepseek_r1_distill"), eos)
    [row] = rows_of("r1-reasoning.jsonl")
    prompt = tokenizer.apply_chat_template(
        row["messages"][:1], tokenize=False, add_generation_prompt=True
    )
    report, output = built([row], model=tokenizer)

    assert prompt.endswith("<think>\n")
    assert samples_in(output, tokenizer) == [f"{prompt}⟦Moon is full.\n</think>\n\nHigh.{eos}⟧"]
    assert report.departures["reasoning_restored"] == 1


def test_a_column_named_as_a_template_variable_sets_it(qwen3, built):
    _, output = built(rows_of("enable-thinking-column.jsonl"), model=qwen3)

    header = "<|im_end|>\n<|im_start|>assistant\n"
    assert samples_in(output, qwen3) == [
        f"<|im_start|>user\nTide?{header}<think>\n\n</think>\n\n⟦High.<|im_end|>⟧\n",
        f"<|im_start|>user\nWind?{header}⟦<think>\nFlag.\n</think>\n\nWest.<|im_end|>⟧\n",
    ]
