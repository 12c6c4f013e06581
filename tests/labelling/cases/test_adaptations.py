"""A chat is adapted where its template would refuse it or lose part of it.

What is expected is transformers' rendering of the chat as it should be adapted.
"""

import json
import re
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelling.cases.test_cases import marked, rows_of, samples_in, trained_in
from labelling.oracle.sweep import tokenizer_for
from labelling.oracle.templates import published

import tokenmill
from support.command import command  # noqa: F401
from support.real_models import model_folder
from support.tiny import read_dropped, read_rows

ROWS = Path(__file__).parent / "rows"
NEMO = "llama.cpp/mistralai-Mistral-Nemo-Instruct-2407"


def under(name):
    return tokenizer_for(published()[name])


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def calls(*ports, content=None, **more):
    functions = [{"name": "tide", "arguments": {"port": port}} for port in ports]
    made = [
        {"id": f"id{f['arguments']['port']:_>7}", "type": "function", "function": f}
        for f in functions
    ]
    return says("assistant", content, tool_calls=made, **more)


def result(port):
    return says("tool", f"{port} is high", tool_call_id=f"id{port:_>7}")


def plain(sample):
    return re.sub("[⟦⟧]", "", sample)


def rendered(tokenizer, messages, **options):
    return tokenizer.apply_chat_template(messages, tokenize=False, **options)


ASK, DONE = says("user", "Tide?"), says("assistant", "High.")


@pytest.mark.parametrize(
    ("name", "given", "adapted", "code"),
    [
        (
            "trl/llama3_1",
            [ASK, calls("Hull", "Bude"), result("Bude"), result("Hull"), DONE],
            [ASK, calls("Hull"), result("Hull"), calls("Bude"), result("Bude"), DONE],
            "calls_split",
        ),
        (
            "trl/qwen3_6",
            [says("system", "A."), says("developer", "B."), ASK, DONE],
            [says("system", "A.\n\nB."), ASK, DONE],
            "system_joined",
        ),
        (
            "trl/qwen3_8",
            [ASK, DONE, says("system", "French."), ASK, DONE],
            [ASK, DONE, says("user", "French."), ASK, DONE],
            "system_moved",
        ),
        (
            "trl/gemma3",
            [ASK, says("user", "Now."), DONE],
            [says("user", "Tide?\n\nNow."), DONE],
            "messages_joined",
        ),
        (
            "trl/mistral_large_4_v2",
            [ASK, calls("Hull"), ASK, result("Hull"), DONE],
            [ASK, calls("Hull"), result("Hull"), ASK, DONE],
            "results_moved",
        ),
        (
            "trl/mistral_large_4_v2",
            [ASK, says("assistant", ""), ASK, DONE],
            [ASK, ASK, DONE],
            "empty_answer_removed",
        ),
    ],
)
def test_training_and_inference_get_the_adapted_chat(name, given, adapted, code, built, command):  # noqa: F811
    tokenizer, date = under(name), {"date_string": "01 Jan 2025"}
    report, output = built([{"messages": given}], model=tokenizer, verify=True, template_arg=date)

    assert list(map(plain, samples_in(output, tokenizer))) == [rendered(tokenizer, adapted, **date)]
    assert report.departures[code] == 1
    assert report.answers.trained == sum(
        m["role"] == "assistant" and m["content"] != "" for m in given
    )
    prompt = tokenmill.ChatTokenizer(tokenizer).prompt(given[:-1], template_arg=date)
    assert tokenizer.decode(prompt) == rendered(
        tokenizer, adapted[:-1], add_generation_prompt=True, **date
    )
    assert code in json.loads(surveyed(command, tokenizer, output, "--json"))["adaptations"]


def surveyed(run, tokenizer, output, *options):
    tokenizer.save_pretrained(output.parent / "model")
    return run("template", "--model", output.parent / "model", *options).out


def test_a_template_that_shows_a_chat_whole_gets_it_as_it_is(built):
    messages = [says("system", "A."), says("system", "B."), ASK, ASK, calls("Hull", "Bude")]
    messages += [result("Hull"), result("Bude"), says("system", "C."), DONE]
    tokenizer = under("trl/qwen2_5")
    report, output = built([{"messages": messages}], model=tokenizer)
    assert list(map(plain, samples_in(output, tokenizer))) == [rendered(tokenizer, messages)]
    assert not any(report.departures.values())


@pytest.mark.parametrize(
    ("file", "name", "texts"),
    [
        ("two_system.jsonl", "trl/qwen3_6", ["harbour clerk", "one word", "High."]),
        ("mid_system.jsonl", "trl/qwen3_6", ["Be brief.", "Use French", "Ouest."]),
        ("call_ids.jsonl", NEMO, ["Oban", "It is high."]),
        ("call_no_ids.jsonl", NEMO, ["Oban", "It is high."]),
    ],
)
def test_rows_that_were_refused_keep_all_their_text(file, name, texts, built):
    report, output = built(ROWS / file, model=under(name), verify=True, strict=True)
    [sample] = samples_in(output, under(name))
    assert [text for text in texts if text not in sample] == []
    ids = re.findall(r'"(?:call_)?id": "(\w*)"', sample)
    assert len(set(ids)) <= 1 and {len(id_) for id_ in ids} <= {9}
    assert report.answers.trained == report.answers.read


def test_extend_gives_the_ids_and_joins_of_prompt():
    for name, messages in [
        (
            "llama.cpp/Mistral-Small-3.2-24B-Instruct-2506",
            [ASK, calls("Cromarty"), result("Cromarty")],
        ),
        ("trl/gemma3", [ASK, DONE, says("system", "French."), ASK, ASK]),
    ]:
        tokenizer = under(name)
        chat = tokenmill.ChatTokenizer(tokenizer)
        [sampled] = chat.encode(messages[:2])
        end = max(at for at, label in enumerate(sampled.labels) if label != -100) + 1
        assert chat.extend(sampled.input_ids[:end], messages[2:]) == chat.prompt(messages)


def test_extend_keeps_the_ids_that_kimi_wrote_and_refuses_others():
    tokenizer = under("xinference/Kimi-K2.5")
    chat = tokenmill.ChatTokenizer(tokenizer)
    ids = tokenizer.encode("<|tool_calls_section_end|><|im_end|>")
    added = chat.extend(ids, [says("tool", "4m", tool_call_id="functions.tide:7")])
    assert "Return of functions.tide:7\n4m" in tokenizer.decode(added)
    with pytest.raises(tokenmill.TokenmillError, match="that the model wrote"):
        chat.extend(ids, [result("Hull")])


@given(st.lists(st.booleans(), min_size=2, max_size=4).filter(any), st.booleans())
def test_a_split_turn_trains_just_the_calls_that_were_to_be_trained(trained, has_text):
    tokenizer, ports = under("trl/gptoss"), [f"Port{n}" for n in range(len(trained))]
    answer = calls(*ports, content="Checking." if has_text else None)
    for call, train in zip(answer["tool_calls"], trained, strict=True):
        call["train"] = train
    samples = gpt_oss().encode([ASK, answer, *map(result, ports)])
    text = "".join(t for s in samples for t in trained_in(marked(tokenizer, asdict(s))))
    assert [text.count(port) for port in [*ports, "Checking."]] == [*trained, has_text]


@cache
def gpt_oss():
    return tokenmill.ChatTokenizer(under("trl/gptoss"))


def test_joined_answers_keep_their_own_flags(built):
    messages = [ASK, says("assistant", "Wrong.", weight=0), DONE]
    report, output = built([{"messages": messages}], model=under("trl/gemma3"))
    [sample] = samples_in(output, under("trl/gemma3"))
    assert [text.strip() for text in trained_in(sample)] == ["High.<end_of_turn>"]
    assert (report.answers.trained, report.answers.untrained) == (1, {"flagged": 1})


def test_a_refusal_names_the_message_as_the_file_has_it(built):
    messages = [says("system", "A."), ASK, ASK, DONE, ASK, calls("Hull", content="Wait.")]
    rows = [{"messages": [ASK, DONE]}, {"messages": messages}]
    _, output = built(rows, model=under("trl/gemma3"), max_invalid=1)
    assert "call in message 6" in read_dropped(output)[0]["detail"]


def test_every_answer_under_gpt_oss_ends_in_a_token_that_stops(built):
    rows = [{"messages": [ASK, says("assistant", "Low."), ASK, DONE]}]
    tokenizer = under("trl/gptoss")
    samples = samples_in(built(rows, model=tokenizer)[1], tokenizer)
    assert [text.rpartition("<|message|>")[2] for s in samples for text in trained_in(s)] == [
        "Low.<|return|>",
        "High.<|return|>",
    ]
    report, _ = built(rows, model=tokenizer, history="keep")
    assert [warning.code for warning in report.warnings] == ["history_loses_stop"]


def test_no_stop_token_is_trained_before_a_call(built):
    tokenizer = under("llama.cpp/NVIDIA-Nemotron-Nano-v2")
    _, output = built([{"messages": [ASK, calls("Hull", content="Checking.")]}], model=tokenizer)
    [[trained]] = map(trained_in, samples_in(output, tokenizer))
    assert re.fullmatch(r"Checking\.\n<TOOLCALL>[^<]*Hull[^<]*</TOOLCALL><SPECIAL_12>", trained)


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("trl/gemma4", {"enable_thinking": True}),
        ("trl/gemma4_v10", {"enable_thinking": True}),
        ("trl/mistral_medium_3_5", {"reasoning_effort": "high"}),
        ("llama.cpp/deepseek-ai-DeepSeek-V4", {"thinking": True}),
    ],
)
def test_thinking_is_turned_on_for_a_chat_with_reasoning_alone(name, switch, built, command):  # noqa: F811
    tokenizer, [row] = under(name), rows_of("gemma4_plain_reasoning.jsonl")
    report, output = built([row, {"messages": [ASK, DONE]}], model=tokenizer, verify=True)

    reasoned, other = samples_in(output, tokenizer)
    prompt = rendered(tokenizer, row["messages"][:1], add_generation_prompt=True, **switch)
    assert reasoned.startswith(f"{prompt}⟦") and "Six sevens are 42." in trained_in(reasoned)[0]
    assert plain(other) == rendered(tokenizer, [ASK, DONE])
    assert (report.departures["thinking_on"], report.reasoning_share) == (1, 0.5)
    assert "off by default" in surveyed(command, tokenizer, output)


@pytest.mark.parametrize("in_row", [False, True])
def test_a_switch_that_the_user_has_set_stays_as_it_is(in_row, built):
    off, [row] = {"enable_thinking": False}, rows_of("gemma4_plain_reasoning.jsonl")
    rows = [row | {"chat_template_kwargs": off} if in_row else row]
    report, output = built(rows, model=under("trl/gemma4"), template_arg={} if in_row else off)
    assert "think" not in samples_in(output, under("trl/gemma4"))[0]
    assert [warning.code for warning in report.warnings] == ["template_drops_data"]


def test_both_sides_of_a_pair_and_all_windows_of_a_chat_think_alike(built):
    tokenizer, thought = under("trl/gemma4_v5"), says("assistant", "Low.", reasoning_content="Hm.")
    report, _ = built([{"prompt": [ASK], "chosen": [thought], "rejected": [DONE]}], model=tokenizer)
    assert report.rows_kept == 1
    report, output = built(
        [{"messages": [ASK, thought] + [ASK, DONE] * 12}], model=tokenizer, max_length=120
    )
    assert report.windows > 1 and all("<|think|>" in s for s in samples_in(output, tokenizer))


@pytest.mark.parametrize(
    "answer",
    [
        says("assistant", "High.", reasoning_content="Hm."),
        says("assistant", "<think>\nHm.\n</think>\n\nHigh."),
        says("assistant", "Hm.\n</think>\n\nHigh."),
        says("assistant", [{"type": "text", "text": t} for t in ("<think>Hm.</think>", "High.")]),
    ],
)
def test_no_reasoning_removes_it_in_every_form(answer, built):
    rows = [{"messages": [ASK, answer]}]
    assert built(rows)[0].reasoning_share == 1
    report, output = built(rows, no_reasoning=True)
    assert read_rows(output) == read_rows(built([{"messages": [ASK, DONE]}])[1])
    assert report.reasoning_share == 0


@pytest.mark.parametrize("said", ["One is less.", "1 < 2."])
def test_reasoning_that_is_not_trained_is_not_in_the_share(said, built):
    rows = [{"messages": [ASK, says("assistant", f"<think>\nHm.\n</think>\n\n{said}")]}]
    assert built(rows)[0].reasoning_share == 1
    assert built(rows, untrained=["reasoning"])[0].reasoning_share == 0


def test_the_share_of_exact_prompts_counts_answers(built):
    """With thinking off, Qwen3's prompt has an empty <think> block, which only a last answer keeps."""
    rows, tokenizer = [{"messages": [ASK, DONE, ASK, DONE]}], under("trl/qwen3")
    assert built(rows, model=tokenizer)[0].exact_prompt_share == 1
    off = {"template_arg": {"enable_thinking": False}, "model": tokenizer}
    assert built(rows, **off)[0].exact_prompt_share == 0.5
    assert built(rows, history="split", **off)[0].exact_prompt_share == 1


@pytest.fixture(scope="module")
def qwen3():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(model_folder("qwen3"))


def test_a_result_cannot_forge_the_templates_markers(qwen3, built):
    _, output = built(ROWS / "forge.jsonl", model=model_folder("qwen3"), verify=True)
    [ids] = [row["input_ids"] for row in read_rows(output)]
    after_call = ids[ids.index(qwen3.convert_tokens_to_ids("<tool_response>")) :]
    markers = [
        t for t in qwen3.convert_ids_to_tokens(after_call) if t.startswith(("<tool", "</tool"))
    ]
    assert markers == ["<tool_response>", "</tool_response>"]
    assert rows_of("forge.jsonl")[0]["messages"][2]["content"] in qwen3.decode(ids)


def test_an_answer_that_mentions_the_end_of_thinking_stays_whole_or_is_untrained(qwen3, built):
    [row] = rows_of("think_in_answer_silent.jsonl")
    _, output = built([row], model=model_folder("qwen3"), verify=True)
    [[trained]] = map(trained_in, samples_in(output, qwen3))
    assert trained == f"<think>\n\n</think>\n\n{row['messages'][1]['content']}<|im_end|>"

    report, _ = built([row, {"messages": [ASK, DONE]}], model=under("trl/nemotron_3_nano"))
    assert report.answers.untrained == {"misread_answer": 1}


def test_a_result_inside_an_answer_is_not_trained(qwen3, built):
    _, output = built(ROWS / "inline_result.jsonl", model=model_folder("qwen3"), verify=True)
    other, own = ("".join(trained_in(sample)) for sample in samples_in(output, qwen3))
    assert "<interpreter>3367" in other
    assert "Oban" in own and "It is high." in own and "response>" not in own and "\nhigh" not in own


def test_a_prompt_that_ends_in_a_prefill_gives_one_turn(qwen3, built):
    _, output = built(ROWS / "prefill.jsonl", model=model_folder("qwen3"), verify=True)
    [row], [sample] = rows_of("prefill.jsonl"), samples_in(output, qwen3)
    prompt = rendered(qwen3, row["prompt"], continue_final_message=True)
    assert sample == f'{prompt}⟦ "high"}}<|im_end|>⟧\n'


def test_a_screenshot_costs_only_its_own_row(built):
    report, output = built(ROWS / "screenshot_folder")
    [dropped] = read_dropped(output)
    assert (report.rows_kept, Path(dropped["file"]).name) == (1, "screenshot.jsonl")
    assert "--no-images" in dropped["detail"]
    assert "images_not_read" in [warning.code for warning in report.warnings]
    with pytest.raises(tokenmill.TokenmillError, match=r"screenshot\.jsonl:\d+: .*--no-images"):
        built(ROWS / "screenshot_folder" / "screenshot.jsonl")


def test_no_images_leaves_a_placeholder_and_reads_no_file(built):
    parts = [{"type": "text", "text": "See"}, {"type": "image", "image": "gone.png"}]
    _, output = built([{"messages": [says("user", parts), DONE]}], no_images=True)
    _, expected = built([{"messages": [says("user", "See\n[image]"), DONE]}])
    assert read_rows(output) == read_rows(expected)
    assert built(ROWS / "screenshot_folder", no_images=True)[0].rows_kept == 2
