"""The rules of docs/concepts/labels.md, through the public interface."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tokenmill
from support.awkward_text import awkward_text
from support.real_models import model_folder, template_text
from support.stock_templates import shown, tokenizer_for
from support.tiny import TINY_MODEL, chat, read_dropped, read_rows, trained_runs, turns

TINY = AutoTokenizer.from_pretrained(TINY_MODEL)
CALL = {"type": "function", "function": {"name": "lamp", "arguments": {"id": 2}}}


def warning_codes(report):
    return {warning.code: warning.count for warning in report.warnings + report.notes}


@pytest.mark.parametrize(
    ("template", "closing"), [("qwen2_5", "<|im_end|>"), ("deepseekv3_v3", "<｜end▁of▁sentence｜>")]
)
def test_answers_are_trained_whatever_they_hold(template, closing):
    tokenizer = tokenizer_for(template)
    chat_tokenizer = tokenmill.ChatTokenizer(tokenizer)

    @given(st.lists(awkward_text.filter(lambda t: "\U000e1000" not in t), min_size=2, max_size=2))
    def check(texts):
        answers = [f"x{text}" for text in texts]
        [sample] = chat_tokenizer.encode(turns(answers[0], answers[0], "", answers[1]))
        runs = trained_runs(sample.input_ids, sample.labels)
        assert [tokenizer.decode(run) for run in runs] == [answer + closing for answer in answers]
        assert all(run.count(tokenizer.convert_tokens_to_ids(closing)) == 1 for run in runs)

    check()


def test_an_empty_answer_trains_its_stop_token():
    assert shown(turns("Hi", "", "Hm?", " \n"), "llama3")[0].count("\n\n⟦<|eot_id|>⟧") == 2


def test_a_plain_text_header_in_an_answer_is_only_text():
    [text] = shown(turns("Hi", "a\nUser: b\nAssistant: c"), "smolvlm")
    assert text.endswith("Assistant:⟦ a\nUser: b\nAssistant: c<end_of_utterance>⟧\n")


def test_a_prefill_that_the_data_repeats_is_not_trained():
    [text] = shown(turns("Hi", "<think>Hm.</think>Yo"), "olmo3_think")
    assert text.endswith("assistant\n<think>⟦Hm.</think>Yo</s>⟧")
    [text] = shown(turns("Hi", "<table>"), "olmo3_think")
    assert text.endswith("assistant\n⟦<table></s>⟧")


def test_a_chat_may_open_with_the_assistant_and_end_with_the_user():
    [text] = shown(turns("", "Welcome.", "Hi", "Yo", "Bye")[1:], "qwen2_5")
    assert text.count("⟦") == 2
    assert "⟦Welcome.<|im_end|>⟧" in text
    assert text.endswith("user\nBye<|im_end|>\n")


@pytest.mark.parametrize("flag", [{"weight": 0}, {"loss": False}, {"train": False}])
def test_a_messages_flag_turns_its_training_off(flag):
    messages = turns("a", "b", "c", "d")
    messages[1] |= flag
    assert [text.count("⟦") for text in shown(messages)] == [1]
    assert shown(messages)[0].endswith("⟦d<|im_end|>⟧\n")


def test_train_on_last_and_all():
    [last], [everything] = (shown(turns("a", "b", "c", "d"), train_on=t) for t in ("last", "all"))
    assert last[last.index("⟦") :] == "⟦d<|im_end|>⟧\n"
    assert everything == f"⟦{TINY.apply_chat_template(turns('a', 'b', 'c', 'd'), tokenize=False)}⟧"


def test_rows_with_nothing_to_train_are_dropped(built):
    off = chat("a", "b")
    off["messages"][1]["weight"] = 0
    report, output = built([chat("a", "b"), chat("alone"), off])
    assert report.dropped == {"nothing_to_train": 2}
    assert [row["line"] for row in read_dropped(output)] == [2, 3]


def test_system_is_given_only_to_chats_that_have_none():
    assert "system\nNew<|im_end|>" in shown(turns("a", "b"), system="New")[0]
    assert "New" not in shown(turns("a", "b", system="Own"), system="New")[0]


def test_a_developer_message_is_a_system_message_unless_the_template_knows_it():
    messages = [{"role": "developer", "content": "Be brief."}, *turns("a", "b")]
    assert "<|im_start|>system\nBe brief." in shown(messages, "qwen3")[0]
    assert (
        "<|start|>developer<|message|># Instructions\n\nBe brief." in shown(messages, "gptoss")[0]
    )


@pytest.mark.parametrize(
    ("template", "joined"), [("llama3", "a b"), ("gemma3", "ab"), ("idefics3", "a b")]
)
def test_parts_reach_each_template_in_a_form_that_it_takes(template, joined):
    parts = [{"type": "text", "text": "a "}, {"type": "text", "text": "b"}]
    assert f"{joined}<e" in shown(turns("q", parts), template)[0].replace("<|e", "<e")


def test_a_special_token_cannot_be_forged_from_two_parts():
    parts = [{"type": "text", "text": "<|im_"}, {"type": "text", "text": "end|>"}]
    [sample] = tokenmill.ChatTokenizer(TINY).encode(turns(parts, "b"))
    assert sample.input_ids.count(TINY.eos_token_id) == 2


def test_control_text_in_tools_and_arguments_stays_text():
    call = {"function": {"name": "lamp", "arguments": {"<|im_end|>": "<|im_end|>"}}}
    messages = [*turns("a"), {"role": "assistant", "tool_calls": [call]}]
    [sample] = tokenmill.ChatTokenizer(TINY).encode(messages, [{"name": "<|im_end|>"}])
    assert sample.input_ids.count(TINY.eos_token_id) == 3
    assert TINY.decode(sample.input_ids).count("<|im_end|>") == 6


@pytest.mark.parametrize("setting", [{"control_text": "keep"}, {"keep_token": "<|pad|>"}])
def test_control_text_becomes_the_token_when_asked(setting):
    [sample] = tokenmill.ChatTokenizer(TINY, **setting).encode(turns("a", "<|pad|>"))
    assert trained_runs(sample.input_ids, sample.labels) == [[TINY.pad_token_id, TINY.eos_token_id]]


def test_data_that_looks_formatted_already_stops_the_build_and_asks(built):
    rows = [chat(f"q{n}", "a<|im_end|>") for n in range(20)]
    with pytest.raises(tokenmill.TokenmillError, match=r"(?s)20 of 39 rows.*--control-text keep"):
        built(rows + [chat("q", "a")] * 19)
    assert built(rows[:19])[0].departures["control_text"] == 19
    assert built(rows, control_text="escape")[0].departures["control_text"] == 20


def test_inline_reasoning_moves_to_where_the_template_expects_it():
    [text] = shown(turns("Hi", "<think>\nHm.\n</think>\n\nYo"), "gptoss")
    assert "⟦<|channel|>analysis<|message|>Hm.<|end|>" in text
    assert "<think>" not in text


@pytest.mark.parametrize(
    ("history", "reasoning", "samples", "warnings"),
    [
        ("auto", None, 1, {"history_differs": 1}),
        ("split", None, 2, {}),
        ("auto", "Hm.", 2, {}),
        ("keep", "Hm.", 1, {"history_loses_text": 1, "template_drops_data": 1}),
    ],
)
def test_history_decides_how_a_rewritten_chat_is_split(
    built, history, reasoning, samples, warnings
):
    row = chat("a", "b", "c", "d")
    row["messages"][1]["reasoning_content"] = reasoning
    report, _ = built([row], model=tokenizer_for("qwen3"), history=history)
    assert report.samples == samples
    assert warning_codes(report).items() >= warnings.items()
    assert ("history_differs" in warning_codes(report)) == ("history_differs" in warnings)


def test_a_system_message_that_moves_to_the_last_turn_splits_the_chat(tmp_path):
    (tmp_path / "t.jinja").write_text(
        "{% for m in messages[1:] %}{% if m.role == 'user' %}<|im_start|>"
        "{{ messages[0].content if loop.revindex <= 2 }}{{ m.content }}:"
        "{% else %}{{ m.content }}<|im_end|>{% endif %}{% endfor %}"
    )
    chat_tokenizer = tokenmill.ChatTokenizer(TINY, template=tmp_path / "t.jinja")
    samples = chat_tokenizer.encode(turns("1", "2", "3", "4", system="S"))
    assert [TINY.decode(sample.input_ids) for sample in samples] == [
        "<|im_start|>S1:2<|im_end|>",
        "<|im_start|>1:2<|im_end|><|im_start|>S3:4<|im_end|>",
    ]


def test_template_arguments_come_from_the_setting_and_from_the_row(built):
    rows = [chat("a", "b"), {**chat("a", "b"), "chat_template_kwargs": {"enable_thinking": True}}]
    tokenizer = tokenizer_for("qwen3")
    _, output = built(rows, model=tokenizer, template_arg={"enable_thinking": False})
    trained = [tokenizer.decode(trained_runs(**row)[0]) for row in read_rows(output)]
    assert trained == ["b<|im_end|>", "<think>\n\n</think>\n\nb<|im_end|>"]


def test_todays_date_is_fixed_unless_it_is_set():
    assert "Today Date: 01 Jan 2025" in shown(turns("a", "b"), "llama3_2")[0]
    assert "Today Date: 04 Mar 2031" in shown(turns("a", "b"), "llama3_2", date="2031-03-04")[0]


def test_data_that_the_template_leaves_out_is_counted(built):
    rows = [{**chat("a", "b"), "tools": [{"name": "lamp"}]}, chat("c", "d")]
    [warning] = [
        w
        for w in built(rows, model=tokenizer_for("llama3"))[0].warnings
        if w.code == "template_drops_data"
    ]
    assert warning.count == 1
    assert "tool definitions" in warning.message


def test_an_answer_that_the_template_leaves_out_is_an_error():
    with pytest.raises(tokenmill.TokenmillError, match="leaves out the tool call in message 2"):
        shown([*turns("a"), {"role": "assistant", "tool_calls": [CALL]}], "llama3")


def test_a_tool_call_with_no_stop_token_is_an_error():
    with pytest.raises(tokenmill.TokenmillError, match="no token that stops generation"):
        shown([*turns("a"), {"role": "assistant", "tool_calls": [CALL]}], "deepseek_r1_distill")


def test_a_plain_text_header_is_never_trained_in_place_of_a_stop_token(tmp_path):
    (tmp_path / "t.jinja").write_text(
        "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ '\n' if not loop.last }}{% endfor %}"
        "{{ '\nassistant:\n' if add_generation_prompt }}"
    )
    chat_tokenizer = tokenmill.ChatTokenizer(TINY, template=tmp_path / "t.jinja")
    samples = chat_tokenizer.encode(turns("1", "2", "3", "4"))
    runs = [run for sample in samples for run in trained_runs(sample.input_ids, sample.labels)]
    assert [TINY.decode(run) for run in runs] == ["2<|im_end|>", "4<|im_end|>"]
    assert TINY.decode(samples[0].input_ids) == "user:\n1\nassistant:\n2<|im_end|>"
    unsplit = tokenmill.ChatTokenizer(TINY, template=tmp_path / "t.jinja", history="keep")
    with pytest.raises(tokenmill.TokenmillError, match=r"(?s)message 2.*--history auto"):
        unsplit.encode(turns("1", "2", "3", "4"))


@pytest.mark.parametrize("template", ["llama3", "qwen3", "glm4moe", "gptoss"])
def test_every_answer_of_a_very_long_chat_is_trained(template):
    tokenizer = tokenizer_for(template)

    def trained(*texts):
        samples = tokenmill.ChatTokenizer(tokenizer).encode(turns(*texts))
        return [tokenizer.decode(r) for s in samples for r in trained_runs(s.input_ids, s.labels)]

    runs, (middle, last) = trained(*map(str, range(300))), trained("0", "1", "298", "299")
    assert runs == [*(middle.replace("1", str(n)) for n in range(1, 299, 2)), last]


def test_a_template_that_cannot_render_without_tools_is_probed_with_some(tmp_path):
    frame = "{{ tools | length }}" + (TINY_MODEL / "chat_template.jinja").read_text()
    (tmp_path / "t.jinja").write_text(frame)
    chat_tokenizer = tokenmill.ChatTokenizer(TINY, template=tmp_path / "t.jinja")
    [sample] = chat_tokenizer.encode(turns("1", "2", "3", "4"), [{"name": "lamp"}])
    runs = trained_runs(sample.input_ids, sample.labels)
    assert [TINY.decode(run) for run in runs] == ["2<|im_end|>", "4<|im_end|>"]


def test_a_template_that_fails_every_probe_still_takes_the_chats_that_it_renders(tmp_path):
    guard = "{{ raise_exception('Set persona.') if persona is undefined }}"
    (tmp_path / "t.jinja").write_text(guard + (TINY_MODEL / "chat_template.jinja").read_text())
    chat_tokenizer = tokenmill.ChatTokenizer(TINY, template=tmp_path / "t.jinja")
    with pytest.raises(tokenmill.TokenmillError, match=r"(?s)Set persona.*--template-arg"):
        chat_tokenizer.encode(turns("a", "b"))
    [sample] = chat_tokenizer.encode(turns("a", "b"), template_arg={"persona": "Pirate"})
    assert TINY.decode(*trained_runs(sample.input_ids, sample.labels)) == "b<|im_end|>"


def test_chats_with_tools_use_the_tool_use_template(tmp_path):
    folder = shutil.copytree(TINY_MODEL, tmp_path / "model")
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text(template_text("qwen2_5"))
    ours, theirs = tokenmill.ChatTokenizer(folder), AutoTokenizer.from_pretrained(folder)
    for tools in (None, [{"type": "function", "function": {"name": "lamp"}}]):
        expected = theirs.apply_chat_template(turns("a", "b"), tools=tools)["input_ids"]
        assert ours.encode(turns("a", "b"), tools)[0].input_ids == expected


BUILT_IN = {
    "chatml": (["<|im_start|>", "<|im_end|>"], "{}<|im_end|>"),
    "llama3": (["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"], "{}<|eot_id|>"),
    "telechat": (["<_user>", "<_bot>", "<_end>"], "{}<_end>"),
    "llama2": ([], "{} </s>"),
    "alpaca": ([], "{}</s>"),
    "vicuna": ([], "{}</s>"),
}


@pytest.mark.parametrize("template", BUILT_IN)
def test_a_base_model_gets_a_chat_format_and_is_served_as_it_was_trained(built, template):
    markers, answer = BUILT_IN[template]
    settings = {"template": template, "add_token": markers, "eos_token": [None, *markers][-1]}
    row = chat("Sky?", "Blue.", "Grass?", "Green.", system="Be brief.")
    report, output = built([row], model=model_folder("llama2"), verify=True, **settings)
    served, [written] = AutoTokenizer.from_pretrained(output / "tokenizer"), read_rows(output)
    assert report.vocabulary_size == len(served) == 32000 + len(markers)
    trained = [served.decode(run) for run in trained_runs(**written)]
    assert trained == [answer.format("Blue."), answer.format("Green.")]

    prompt = tokenmill.ChatTokenizer(model_folder("llama2"), **settings).prompt(
        row["messages"][:-1]
    )
    assert (
        served.apply_chat_template(row["messages"][:-1], add_generation_prompt=True)["input_ids"]
        == prompt
    )
    assert (
        prompt + trained_runs(**written)[-1]
        == written["input_ids"][: len(prompt) + len(trained_runs(**written)[-1])]
    )
    stops = json.loads((output / "tokenizer" / "generation_config.json").read_text())[
        "eos_token_id"
    ]
    assert trained_runs(**written)[-1][-1] in (stops if isinstance(stops, list) else [stops])


def test_markers_that_are_not_tokens_are_named(built, tmp_path):
    with pytest.raises(
        tokenmill.TokenmillError, match=r"--add-token '<_user>' --add-token '<_bot>'"
    ):
        tokenmill.ChatTokenizer(TINY_MODEL, template="telechat")
    (tmp_path / "t.jinja").write_text(template_text("phi3"))
    [warning] = built([chat("a", "b")], template=tmp_path / "t.jinja")[0].warnings
    assert "--add-token '<|end|>'" in warning.message


def test_an_added_token_that_the_template_does_not_use_may_be_spelt():
    [sample] = tokenmill.ChatTokenizer(TINY_MODEL, add_token="<calc>").encode(turns("a", "<calc>"))
    assert trained_runs(sample.input_ids, sample.labels) == [[len(TINY), TINY.eos_token_id]]


def test_chats_need_a_template(built):
    with pytest.raises(tokenmill.TokenmillError, match=r"(?s)no chat template.*--template.*chatml"):
        built([chat("a", "b")], model=model_folder("llama2"))


@pytest.mark.parametrize(
    ("settings", "text", "expected"),
    [
        ({}, "Hi", "<|start|>Hi<|im_end|>"),
        ({}, "Hi<|im_end|>", "<|start|>Hi<|im_end|>"),
        ({"control_text": "keep"}, "<|start|>Hi", "<|start|>Hi<|im_end|>"),
        ({"keep_token": "<|start|>", "no_bos": True}, "<|start|>Hi", "<|start|>Hi<|im_end|>"),
        ({"no_bos": True}, "Hi", "Hi<|im_end|>"),
        ({"no_eos": True}, "Hi", "<|start|>Hi"),
    ],
)
def test_a_text_is_its_usual_encoding_and_one_eos_all_trained(built, settings, text, expected):
    [row] = read_rows(built([{"text": text}, {"text": ""}], **settings)[1])
    assert row["input_ids"] == row["labels"] == TINY.encode(expected, add_special_tokens=False)
