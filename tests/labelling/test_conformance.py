"""Every stock template, against transformers' rendering, its inference prompt and TRL's masks."""

import copy
import json
from datetime import datetime
from functools import cache, partial
from itertools import product

import pytest
from jinja2 import TemplateError

from support.generated_docs import assert_current
from support.stock_templates import STOCK, TWINNED, labeller_for, records_of, tokenizer_for
from support.tiny import turns
from tokenmill._labelling.rendered import concern_of

PARAMETERS = {"room": {"type": "string", "description": "Where."}}
LAMP = {
    "name": "lamp",
    "description": "Switch a lamp on.",
    "parameters": {"type": "object", "properties": PARAMETERS, "required": ["room"]},
}
CALL = {"name": "lamp", "arguments": {"room": "attic"}}
QUESTIONS, ANSWERS = ["Sky colour?", "And grass?", "And snow?"], ["Blue.", "Green.", "White."]
PLAIN = turns(*(text for pair in zip(QUESTIONS, ANSWERS, strict=True) for text in pair))
CHATS = {
    "plain": {"messages": PLAIN[:2]},
    "multi-turn": {"messages": PLAIN},
    "system": {"messages": [{"role": "system", "content": "Be brief."}, *PLAIN[:4]]},
    "tools": {
        "messages": [
            PLAIN[0],
            {
                "role": "assistant",
                "tool_calls": [{"id": "call00001", "type": "function", "function": CALL}],
            },
            {"role": "tool", "content": "It is lit.", "tool_call_id": "call00001"},
            *PLAIN[1:4],
        ],
        "tools": [{"type": "function", "function": LAMP}],
    },
    "reasoning": {
        "messages": [
            PLAIN[0],
            {**PLAIN[1], "reasoning_content": "Air scatters."},
            PLAIN[2],
            {**PLAIN[3], "reasoning_content": "Leaves reflect."},
        ]
    },
}
NEVER_TRAINED = [*QUESTIONS, "Be brief.", "It is lit.", "Switch a lamp on."]
# What these families' published generation settings stop at. gpt-oss writes <|end|> in history.
STOPS = [
    *("</s>", "<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<turn|>", "<|tool_response>"),
    *("<|END_OF_TURN_TOKEN|>", "<｜end▁of▁sentence｜>", "<|user|>", "<|observation|>", "<|end|>"),
    *("<|return|>", "<|call|>", "<end_of_utterance>", "<|content_model_end_sampling|>"),
    *("</assistant>", "<|eot|>"),
]
THINKING = {
    **dict.fromkeys(("enable_thinking", "thinking"), True),
    "reasoning_effort": "high",
    "thinking_mode": "thinking",
}
NEEDS_PARTS = {"idefics2", "idefics3", "llava_next", "smolvlm"}


def forms(name, messages):
    """The ways in which a user of transformers might pass these messages."""
    has_calls = any("tool_calls" in message for message in messages)
    for as_json, no_content in [*product((False, True), ("absent", ""))][: 4 if has_calls else 1]:
        given = copy.deepcopy(messages)
        for message in given:
            if "tool_calls" in message and no_content == "":
                message["content"] = ""
            for call in message.get("tool_calls", []) if as_json else []:
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
            if name.removesuffix("_training") in NEEDS_PARTS:
                message["content"] = [{"type": "text", "text": message.get("content", "")}]
            if name.startswith("olmo3_think") and "reasoning_content" in message:
                thought = message.pop("reasoning_content")
                message["content"] = f"<think>{thought}</think>{message['content']}"
        yield given


@pytest.fixture(autouse=True)
def fixed_date(monkeypatch):
    from transformers.utils import chat_template_utils

    class Fixed(datetime):
        @classmethod
        def now(cls):
            return cls(2025, 1, 1)

    monkeypatch.setattr(chat_template_utils, "datetime", Fixed)


def renderings(name, messages, tools, prompt=False, switch=None):
    texts = []
    for given in forms(name, messages):
        try:
            options = {"tools": tools, "tokenize": False, "add_generation_prompt": prompt}
            texts.append(tokenizer_for(name).apply_chat_template(given, **options, **switch or {}))
        except (TemplateError, TypeError):
            continue
    return texts


def spans(name, tokens):
    """For each trained run of each sample: the text before it, its text, and the sample's ids."""
    decode = tokenizer_for(name).decode
    for number in range(len(tokens)):
        sample = tokens.sample(number)
        ids, flags = sample.ids.tolist(), [False, *sample.trained, False]
        edges = [at for at in range(len(ids) + 1) if flags[at] != flags[at + 1]]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            yield decode(ids[:start]), decode(ids[start:end]), ids


@cache
def labelled(name, history):
    return labeller_for(name, history=history).label(records_of(list(CHATS.values())))


def codes(samples, row):
    return {concern_of(note.kind).code for at, note in samples.notes if at == row}


def test_all_the_stock_templates_are_found():
    assert (len(STOCK), len(TWINNED)) == (108, 94)


@pytest.mark.parametrize("name", STOCK)
def test_plain_chats_are_never_refused(name):
    assert not {0, 1} & labelled(name, "auto").refused.keys()


@pytest.mark.sweep
@pytest.mark.parametrize("history", ["auto", "split", "keep"])
@pytest.mark.parametrize("name", STOCK)
def test_each_answer_is_trained_once_from_its_prompt_to_a_stop_token(name, history):
    samples, tokenizer = labelled(name, history), tokenizer_for(name)
    for row, chat in enumerate(CHATS.values()):
        if row in samples.refused:
            assert "template" in samples.refused[row].cause
            continue
        messages, tools, departures = chat["messages"], chat.get("tools"), codes(samples, row)
        if "system_moved" in departures:
            messages = turns("Be brief.\n\nSky colour?") + messages[2:]
        switch = THINKING if "thinking_on" in departures else None
        render = partial(renderings, name, tools=tools, switch=switch)
        answers = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        found = list(spans(name, samples.of_row(row)))
        assert len(found) == len(answers)
        found.sort(key=lambda span: sum(text in span[0] for text in [*QUESTIONS, "It is lit."]))
        whole = {text for at in answers for text in render(messages[: at + 1])}
        if "stop_token_added" in departures:
            whole = {text + stop for text in whole for stop in ("<|user|>", "<|observation|>")}
        known_ids = [tokenizer.encode(text, add_special_tokens=False) for text in whole]

        for at, (before, trained, ids) in zip(answers, found, strict=True):
            if departures & {"reasoning_restored", "prompt_restored"} and ids not in known_ids:
                # No rendering has this sample, so it must be a prompt and then its answer.
                last = answers[-1] if history == "keep" else at
                assert (messages[last]["reasoning_content"] in trained) == (at == last)
                assert tokenizer.decode(ids).startswith(tuple(render(messages[:last], prompt=True)))
            else:
                assert ids in known_ids
            assert trained.endswith(tuple(STOPS))
            assert messages[at].get("content", "attic") in trained
            assert not any(text in trained for text in NEVER_TRAINED)
            prompts = render(messages[:at], prompt=True)
            # One token may straddle the prompt's end, and it is trained.
            follows = any(
                p.startswith(before) and (before + trained).startswith(p) for p in prompts
            )
            if follows:
                straddled = min(len(p) - len(before) for p in prompts if p.startswith(before))
                assert straddled <= 1
            elif history == "split":
                assert "prompt_not_followed" in departures
                assert any(prompt.startswith(before) for prompt in prompts)
            else:
                explained = {"prompt_not_followed", "history_differs", "history_loses_text"}
                assert departures & explained


# Where a twin leaves out what the inference prompt does not hold, and the model must so write.
TWIN_LEAVES_OUT = {
    "deepseekv4_1": {"</think>"},
    "diffusion_gemma": {"<|turn>", *"model\n", "mod", "el", "de", "del"},
    **dict.fromkeys(["qwen3_5_think", "qwen3_6", "qwen3_8", "qwen3_thinking"], frozenset("\n")),
}
# These prompts close the reasoning block, and their twins never train what is then put into it.
TWIN_SKIPS_REASONING = ("gemma4_v10", "laguna", "qwen3_5_nothink")


@pytest.mark.sweep
@pytest.mark.parametrize("name", TWINNED)
def test_labels_agree_with_the_twins_masks(name):
    twin = f"{name}_training"
    tokenizer = tokenizer_for(twin)
    extra = next((v for key, v in TWIN_LEAVES_OUT.items() if name.startswith(key)), ())
    compared = 0
    for kind, chat in CHATS.items():
        messages, tools = chat["messages"], chat.get("tools")
        # We never read the twin's tags. Where it renders as the stock one does, we read that.
        used = (
            name if renderings(name, messages, tools) == renderings(twin, messages, tools) else twin
        )
        samples = labeller_for(used, history="keep").label(records_of([chat]))
        if samples.refused or (kind == "reasoning" and name.startswith(TWIN_SKIPS_REASONING)):
            continue
        ours = tokenizer_for(used).batch_decode([[n] for n in samples.tokens.ids.tolist()])
        trained = samples.tokens.trained.tolist()
        prefill = renderings(twin, PLAIN[:1], tools, prompt=True)[0].rpartition("?")[2]
        for given in forms(twin, messages):
            try:
                options = {"tools": tools, "return_assistant_tokens_mask": True}
                theirs = tokenizer.apply_chat_template(given, **options)
            except (TemplateError, TypeError):
                continue
            tokens = tokenizer.batch_decode([[n] for n in theirs["input_ids"]])
            if tokens != ours[: len(tokens)]:
                continue
            for at, (token, masked) in enumerate(
                zip(tokens, theirs["assistant_masks"], strict=True)
            ):
                # Twins also train what follows the stop token, and some train a prefill.
                after_stop = "".join(tokens[:at]).rstrip().endswith(tuple(STOPS))
                only_theirs = (after_stop and token.strip() in ("", "</s>")) or token in prefill
                if trained[at] != masked:
                    assert only_theirs if masked else token in extra, (kind, at, token)
            compared += 1
            break
    assert compared >= 2


@pytest.mark.parametrize("name", TWINNED)
def test_generation_tags_render_as_in_transformers(name):
    twin = f"{name}_training"
    samples = labeller_for(twin, history="keep").label(records_of([{"messages": PLAIN}]))
    assert tokenizer_for(twin).decode(samples.tokens.ids.tolist()) in renderings(twin, PLAIN, None)


MARKS = {
    "history_split": "split",
    "history_differs": "history",
    "prompt_not_followed": "prompt",
    "stop_token_added": "stop",
    "reasoning_restored": "restored",
    "prompt_restored": "restored",
    "thinking_on": "thinking",
    "system_moved": "adapted",
    "template_drops_data": "drops",
}
PAGE = """\
# Chat templates that are tested

`make docs` generates this page from `tests/labelling/test_conformance.py`, which runs the {count}
stock templates that TRL 1.20 ships. For each kind of chat it checks that the ids equal
transformers', and that every answer is trained once, from its inference prompt to a stop token. The
labels are also compared with the `{{% generation %}}` masks of TRL's {twins} `_training` twins.

| Entry | Meaning ([the rules](../concepts/labels.md)) |
|---|---|
| ok | Trained exactly as at inference. |
| split | An earlier turn would lose text or its stop token, so the chat becomes several samples. |
| history | Only the template's own markers differ in earlier turns. A note counts them. |
| prompt | The finished chat does not begin with the prompt, mostly for a prefill. It warns. |
| stop | The last answer has no stop token, so one is added. |
| restored | The template removes reasoning that the model wrote or was shown, so it is put back. |
| thinking | The template's switch for thinking is turned on. |
| adapted | The system prompt has no place, so it joins the user's message. |
| drops | The template leaves out some of the data. A warning says which. |
| refused | The template cannot express the chat. The row is invalid, with the reason. |

| Templates | {kinds} |
|---|{rules}
{rows}
"""


@pytest.mark.sweep
def test_the_table_in_the_docs_is_current():
    def cell(samples, row):
        marks = [mark for code, mark in MARKS.items() if code in codes(samples, row)]
        return "refused" if row in samples.refused else ", ".join(marks) or "ok"

    alike = {}
    for name in STOCK:
        cells = " | ".join(cell(labelled(name, "auto"), n) for n in range(len(CHATS)))
        alike.setdefault(cells, []).append(f"`{name}`")
    rows = [f"| {', '.join(names)} | {cells} |" for cells, names in alike.items()]
    page = PAGE.format(
        count=len(STOCK),
        twins=len(TWINNED),
        kinds=" | ".join(kind.capitalize() for kind in CHATS),
        rules="---|" * len(CHATS),
        rows="\n".join(rows),
    )
    assert_current("reference/templates.md", page)
