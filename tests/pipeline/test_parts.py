"""`tokens_by_part`. Each part of a chat repeats its own word, which transformers then counts."""

import json
import random

import pytest
from transformers import AutoTokenizer

import tokenmill
from support.real_models import model_folder, template_file
from support.tiny import TINY_MODEL, chat, read_rows, write_jsonl
from tokenmill._base import core
from tokenmill._base.tokens import PARTS
from tokenmill._inspect.show import BuiltFolder

WORDS = {
    "system": " apple",
    "tool_definitions": " river",
    "user": " cloud",
    "calls": " tiger",
    "tool_results": " stone",
    "reasoning": " piano",
    "answers": " green",
}


def trace(rng):
    def say(part):
        return "So é" + WORDS[part] * rng.randrange(20, 90) + " then."

    messages = [{"role": "system", "content": say("system")}]
    for _ in range(rng.randrange(1, 3)):
        call = {"name": "look", "arguments": {"q": say("calls")}}
        messages += [
            {"role": "user", "content": say("user")},
            {"role": "assistant", "tool_calls": [{"type": "function", "function": call}]},
            {"role": "tool", "content": say("tool_results")},
            {"role": "assistant", "content": say("answers"), "reasoning_content": say("reasoning")},
        ]
    schema = {"type": "object", "properties": {"q": {"type": "string"}}}
    tool = {"name": "look", "description": say("tool_definitions"), "parameters": schema}
    return {"messages": messages, "tools": [{"type": "function", "function": tool}]}


@pytest.mark.parametrize("has_core", [True, False])
@pytest.mark.parametrize("template", [None, "gptoss", "glm4moe"])
def test_each_word_is_in_its_own_part(tmp_path, monkeypatch, template, has_core):
    if not has_core:
        monkeypatch.setattr(core, "native", None)
    rng, model, out = random.Random(0), model_folder("qwen3"), tmp_path / "out"
    settings = {"template": str(template_file(template))} if template else {}
    rows = [trace(rng) for _ in range(6)]
    report = tokenmill.build(rows, model=model, output=out, allow=["looping_answer"], **settings)
    tokenizer, built = AutoTokenizer.from_pretrained(model), BuiltFolder(str(out))
    written = [id_ for row in read_rows(out) for id_ in row["input_ids"]]
    samples = [built.row("train", n).segments[0] for n in range(report.samples)]
    assert sum(report.tokens_by_part.values()) == report.tokens == len(written)
    for part, word in WORDS.items():
        [id_] = tokenizer.encode(word)
        assert 0 < written.count(id_) <= report.tokens_by_part[part] < 3 * written.count(id_)
        found = {PARTS[m % len(PARTS)] for own in samples for m in own.marks[own.ids == id_]}
        assert found == {part}
    assert report.tool_calls == {"look": sum(len(row["messages"]) // 4 for row in rows)}


@pytest.mark.parametrize(
    "settings",
    [
        {"max_length": 64, "pack": True, "pad": "right"},
        {"max_length": 64, "pack": True, "tree": True},
        {"max_length": 40, "overflow": "cut", "validation": 0.3},
        {"train_on": "all", "trainer": "megatron"},
        {"dedupe": True, "format": "parquet"},
    ],
    ids=str,
)
def test_the_parts_add_up_for_the_build_and_for_each_source(tmp_path, settings):
    rows = [
        chat(f"Why {n % 9}?", "Yes. " * (n % 9 + 1), "And?", "No.", system="Hi") for n in range(20)
    ]
    texts = [{"text": f"Some text {n}."} for n in range(9)]
    files = [write_jsonl(tmp_path / f"{n}.jsonl", own) for n, own in enumerate([rows, texts])]
    tokenmill.build(files, model=TINY_MODEL, output=tmp_path / "out", **settings)
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    for figures in (report, *report["sources"]):
        assert sum(figures["tokens_by_part"].values()) == figures["tokens"] > 0
    assert report["sources"][0]["tokens_by_part"]["system"]
