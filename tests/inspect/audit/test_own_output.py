"""Whatever a build was asked for, its output has no fault."""

import pytest
from labelling.oracle.chats import short_chats

import tokenmill
from support.stock_templates import tokenizer_for
from support.tiny import EXAMPLES, TINY_MODEL, chat, write_jsonl
from tokenmill._output.trainers import TRAINERS

# Lengths that rise a token at a time, so that a limit falls at every place in some sample.
CHATS = [chat("Hi" + "!?" * (n % 3), "a " * n + "b", "USER: [INST]?", "No") for n in range(70)]
TEXTS = [{"text": "a " * n + "b"} for n in range(140)]
PAIRS = [{"prompt": "Say: ", "completion": "a " * n + "b"} for n in range(70)]
LLAMA3_MARKERS = ["<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]


def assert_sound(data, out, **settings):
    report = tokenmill.build(data, model=TINY_MODEL, output=out, **settings)
    audit = tokenmill.check(built=out, model=TINY_MODEL)
    assert audit.warnings == []
    assert audit.rows_read == sum(split.rows for split in report.splits.values())
    assert audit.trained_tokens == report.trained_tokens
    return audit


def name(settings):
    return "-".join(map(str, settings.values()))


def layouts():
    for trainer_name, trainer in TRAINERS.items():
        if trainer.scores_sequences:
            continue
        own = {"trainer": trainer_name, "train_on": "all" if trainer.is_indexed else "assistant"}
        yield own | ({"max_length": 256} if trainer.needs_max_length else {})
        for side in ("right",) if trainer.ignores_attention_mask else trainer.pad_sides:
            yield own | {"max_length": 256, "pad": side}
        for side in (None, *trainer.pad_sides) if trainer.packed_columns else ():
            yield own | {"max_length": 256, "pack": True, "pad": side}
    yield from ({"format": format_} for format_ in ("parquet", "jsonl"))


@pytest.mark.parametrize("settings", list(layouts()), ids=name)
def test_every_trainers_layout(tmp_path, settings):
    assert_sound(EXAMPLES / "chats.jsonl", tmp_path / "out", validation=3, **settings)


@pytest.mark.parametrize("train_on", ["assistant", "last", "all"])
@pytest.mark.parametrize(
    "settings",
    [
        {"overflow": None, "pack": True},
        {"overflow": "cut"},
        {"overflow": "cut", "pack": True, "trainer": "llamafactory"},
        {"overflow": "turns", "pad": "right", "trainer": "torchtune"},
        {"overflow": "split", "pad": "left", "trainer": "transformers"},
        {"overflow": "split", "pack": True, "trainer": "transformers"},
        {"overflow": "wrap", "pack": True},
    ],
    ids=name,
)
def test_chats_and_texts_over_the_limit(tmp_path, settings, train_on):
    data = [write_jsonl(tmp_path / "a.jsonl", CHATS), write_jsonl(tmp_path / "b.jsonl", TEXTS)]
    assert_sound(data, tmp_path / "out", max_length=64, train_on=train_on, **settings)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (TEXTS, {"no_eos": True, "no_bos": True}),
        (TEXTS, {"trainer": "megatron", "max_length": 32}),
        (PAIRS, {"template": "none", "max_length": 32, "overflow": "cut"}),
        (CHATS, {"template": "alpaca", "max_length": 256, "pack": True}),
        (CHATS, {"template": "vicuna"}),
        (CHATS, {"template": "llama2", "max_length": 64, "pack": True, "overflow": "wrap"}),
        (CHATS, {"template": "llama3", "add_token": LLAMA3_MARKERS}),
    ],
)
def test_other_templates_and_none(tmp_path, data, settings):
    assert_sound(data, tmp_path / "out", **settings)


@pytest.mark.parametrize("train_on", ["assistant", "all"])
def test_chats_that_end_on_a_question_where_only_the_last_answer_stops(tmp_path, train_on):
    template = tmp_path / "template.jinja"
    template.write_text(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{{ '<|im_end|>' if loop.last and m.role == 'assistant' else '<|next|>' }}{% endfor %}"
        "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
    )
    rows = [chat("Hi"), chat("Hi", "Hello."), chat("Hi", "Hello.", "Bye")]
    assert_sound(rows, tmp_path / "out", template=template, add_token="<|next|>", train_on=train_on)


def test_a_split_of_our_output_needs_no_model(tmp_path):
    out = tmp_path / "out"
    tokenmill.build(CHATS, model=TINY_MODEL, output=out, max_length=64, overflow="cut")
    audit = tokenmill.check(built=out / "train")
    assert (audit.rows_read, audit.warnings, audit.notes) == (70, [], [])


@pytest.mark.parametrize(
    "template", ["qwen3", "qwen3_6", "gptoss", "glm4moe", "gemma4", "deepseekv3_v5", "llama3_1"]
)
@pytest.mark.parametrize("untrained", [[], ["reasoning"]])
def test_chats_of_every_habit_under_real_templates(tmp_path, template, untrained):
    settings = {
        "untrained": untrained,
        "max_length": 512,
        "pack": True,
        "overflow": "split",
        "max_invalid": 1,
    }
    chats, out = short_chats(template, 30), tmp_path / "out"
    tokenmill.build(chats, model=tokenizer_for(template), output=out, **settings)
    assert tokenmill.check(built=out).warnings == []


def test_answers_that_are_masked_at_either_end(tmp_path):
    def answer(*flags):
        parts = [{"type": "text", "text": "Some words. ", "train": flag} for flag in flags]
        return {"role": "assistant", "content": parts}

    question = {"role": "user", "content": "Hi"}
    rows = [{"messages": [question, answer(flag, not flag)]} for flag in (True, False)]
    assert_sound(rows, tmp_path / "out")
