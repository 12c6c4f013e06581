"""Faults that users of other tools have reported, with Llama 3's and Qwen3's real tokenizers."""

import json
from functools import cache

import pytest
from transformers import AutoTokenizer

import tokenmill
from support.real_models import model_folder, template_file
from support.tiny import chat, read_dropped, read_rows, trained_runs, turns

TWO_ANSWERS = chat("Sky colour?", "Blue.", "Grass?", "Green.", system="Be brief.")
HELLO = [
    128000,
    128006,
    882,
    128007,
    271,
    13347,
    128009,
    128006,
    78191,
    128007,
    271,
    9906,
    13,
    128009,
]
GLM_MARKERS = ["[gMASK]", "<sop>", "<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"]


@cache
def chat_tokenizer(model="llama3", template=None, **settings):
    template = template if template in (None, "none") else template_file(template)
    return tokenmill.ChatTokenizer(model_folder(model), template=template, **settings)


@cache
def transformers_tokenizer(model):
    return AutoTokenizer.from_pretrained(model_folder(model))


def trained_at(labels):
    return [at for at, label in enumerate(labels) if label != -100]


def trained_texts(sample, tokenizer):
    return [tokenizer.decode(run) for run in trained_runs(sample.input_ids, sample.labels)]


def lamp_chat(arguments):
    call = {"type": "function", "function": {"name": "lamp", "arguments": arguments}}
    return [
        {"role": "user", "content": "Light, please."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "lit"},
        {"role": "assistant", "content": "Done."},
    ]


@pytest.fixture
def llama(built):
    return lambda rows, **settings: built(rows, model=model_folder("llama3"), **settings)


def test_every_answer_is_trained_and_no_prompt():
    [sample] = chat_tokenizer().encode(TWO_ANSWERS["messages"])
    assert len(sample.input_ids) == 39
    assert trained_at(sample.labels) == [21, 22, 23, 36, 37, 38]
    assert trained_runs(sample.input_ids, sample.labels) == [
        [10544, 13, 128009],
        [20147, 13, 128009],
    ]


def test_there_is_one_bos():
    [sample] = chat_tokenizer().encode(turns("Hi", "Hello."))
    assert (sample.input_ids, trained_at(sample.labels)) == (HELLO, [11, 12, 13])


def test_the_stop_token_is_trained_when_it_is_also_the_pad_token(llama):
    [row] = read_rows(llama([chat("Hi", "Hello.")], pad="right", max_length=16)[1])
    assert row["input_ids"] == [*HELLO, 128009, 128009]
    assert row["labels"][13:] == [128009, -100, -100]
    assert row["attention_mask"] == [1] * 14 + [0, 0]


def test_a_token_that_straddles_the_prompts_end_is_trained():
    batch = chat_tokenizer(template="none")({"prompt": ["Colour: "], "completion": ["blue"]})
    assert batch["input_ids"] == [[128000, 34381, 25, 6437, 128009]]
    assert batch["labels"] == [[-100, -100, -100, 6437, 128009]]


def test_data_cannot_forge_a_turn():
    [sample] = chat_tokenizer().encode(turns("What is <|eot_id|> for?", "It ends a turn."))
    assert (len(sample.input_ids), sample.input_ids.count(128009)) == (26, 2)
    assert trained_at(sample.labels) == list(range(20, 26))


def test_escaping_changes_no_other_token():
    [sample] = chat_tokenizer("qwen3").encode(turns("\nIs <think> like <|im_end|>?", "No."))
    ids = sample.input_ids
    assert ids[:3] == [151644, 872, 271]
    assert (ids.count(151667), ids.count(151645)) == (2, 2)
    assert "Is <think> like <|im_end|>?<|im_end|>" in transformers_tokenizer("qwen3").decode(ids)


def test_tool_results_are_not_trained():
    [sample] = chat_tokenizer(template="llama3_1").encode(lamp_chat({"id": 2}))
    assert trained_texts(sample, transformers_tokenizer("llama3")) == [
        '{"name": "lamp", "parameters": {"id": 2}}<|eot_id|>',
        "Done.<|eot_id|>",
    ]


def test_arguments_are_not_altered(llama):
    arguments = [{"id": 2}, {"level": 0.5, "note": None}, {"id": 2.0, "room": "é"}]
    rows = [{"messages": lamp_chat(form(a))} for a in arguments for form in (dict, json.dumps)]
    written = read_rows(llama(rows, template=template_file("llama3_1"), verify=True)[1])
    assert written[::2] == written[1::2]
    for row, given in zip(written[::2], arguments, strict=True):
        call = transformers_tokenizer("llama3").decode(trained_runs(**row)[0])
        assert (
            call
            == json.dumps({"name": "lamp", "parameters": given}, ensure_ascii=False) + "<|eot_id|>"
        )


def test_a_template_with_no_stop_token_gets_one_and_prints_no_none(llama):
    report, output = llama(
        [{"messages": lamp_chat({"id": 2})}],
        template=template_file("glm4moe"),
        add_token=GLM_MARKERS,
    )
    tokenizer, [row] = AutoTokenizer.from_pretrained(output / "tokenizer"), read_rows(output)
    call, answer = map(tokenizer.decode, trained_runs(**row))
    assert "None" not in tokenizer.decode(row["input_ids"])
    assert call.endswith("</tool_call><|observation|>")
    assert answer.endswith("Done.<|user|>")
    assert report.departures["stop_token_added"] == 1
    stops = json.loads((output / "tokenizer" / "generation_config.json").read_text())[
        "eos_token_id"
    ]
    assert {"<|user|>", "<|observation|>"} <= set(tokenizer.convert_ids_to_tokens(stops))


def test_earlier_reasoning_is_trained_in_a_sample_of_its_own():
    messages = turns("Sky?", "Blue.", "Grass?", "Green.")
    messages[1]["reasoning_content"], messages[3]["reasoning_content"] = "Air.", "Leaves."
    tokenizer = transformers_tokenizer("qwen3")
    first, second = chat_tokenizer("qwen3").encode(messages)
    assert trained_texts(first, tokenizer) == ["<think>\nAir.\n</think>\n\nBlue.<|im_end|>"]
    assert trained_texts(second, tokenizer) == ["<think>\nLeaves.\n</think>\n\nGreen.<|im_end|>"]
    assert "Air." not in tokenizer.decode(second.input_ids)


def test_a_prompt_over_the_limit_is_dropped_with_its_place(llama, tmp_path):
    _, output = llama([chat("Hi", "Hello."), chat("word " * 40, "Yes.")], max_length=20)
    [dropped] = read_dropped(output)
    assert (dropped["file"], dropped["line"]) == (str(tmp_path / "data.jsonl"), 2)
    assert dropped["reason"] == "too_long"


def test_with_nothing_left_the_error_says_what_length_would_do(llama):
    with pytest.raises(
        tokenmill.TokenmillError, match=r"(?s)nothing is left.*--max-length 14 would"
    ):
        llama([chat("Hi", "Hello.")], max_length=10)


def test_turns_never_cuts_an_answer(llama):
    report, output = llama([TWO_ANSWERS], max_length=37, overflow="turns")
    [whole] = chat_tokenizer().encode(TWO_ANSWERS["messages"])
    assert read_rows(output) == [{"input_ids": whole.input_ids[:24], "labels": whole.labels[:24]}]
    assert report.rows_shortened == 1


def test_packed_samples_are_whole_and_apart(llama):
    _, output = llama([chat("Hi there", "Hello.")] * 3, pack=True, max_length=32, train_on="all")
    rows = sorted(read_rows(output), key=lambda row: len(row["input_ids"]))
    assert [row["seq_lengths"] for row in rows] == [[15], [15, 15]]
    assert [at for at, label in enumerate(rows[1]["labels"]) if label == -100] == [0, 15]


def test_wrapping_keeps_the_remainder(llama):
    _, output = llama([chat("Hi there", "Hello.")] * 3, pack=True, max_length=32, overflow="wrap")
    assert [row["seq_lengths"] for row in read_rows(output)] == [[15, 15, 2], [13]]


def test_repeated_roles_are_joined_only_where_the_template_refuses_them():
    messages = [{"role": "user", "content": "Hi"}, *turns("Hello?", "Yes.")]
    gemma = chat_tokenizer(template="gemma3")
    assert gemma.encode(messages) == gemma.encode(turns("Hi\n\nHello?", "Yes."))
    assert len(chat_tokenizer().encode(messages)) == 1


def test_an_untidy_file_gives_the_tokens_of_the_clean_one(built, tmp_path):
    clean = [
        {"instruction": "Six times seven?", "output": "42.0"},
        {"instruction": "Hi", "output": "Yo"},
    ]
    untidy = tmp_path / "untidy.jsonl"
    text = json.dumps(clean, indent=1).replace('"42.0"', "42.0").replace("\n", "\r\n\r\n")
    untidy.write_bytes(text.encode("utf-8-sig"))
    assert read_rows(built(untidy)[1]) == read_rows(built(clean)[1])


def test_roles_are_mapped_and_an_unknown_one_is_named(built):
    def row(user, assistant):
        return {"messages": [{"role": user, "content": "Hi"}, {"role": assistant, "content": "Yo"}]}

    rows = [row("user", "assistant"), row("human", "gpt"), row("User", "model"), row("user", "bot")]
    _, output = built([*rows, row("user", "agent")], max_invalid=0.2)
    written, [dropped] = read_rows(output), read_dropped(output)
    assert written == written[:1] * 4
    assert "agent" in dropped["detail"]
