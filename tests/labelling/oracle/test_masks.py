"""A mask takes the training off one part of an answer, and changes nothing else.

Each chat is built with and without its masks. The other tests judge the labels without masks, so
these judge the difference, by the marker words of the parts that were masked.
"""

import copy
import os
import random

import pytest
from labelling.oracle.chats import TOOLS, Habits, find_markers, generate, markers_in
from labelling.oracle.judge import Sample, runs_of_one_answer
from labelling.oracle.special_tokens import pieces
from labelling.oracle.sweep import build, tokenizer_for
from labelling.oracle.templates import published
from transformers import AutoTokenizer

import tokenmill
from support.real_models import model_folder

FULL_SWEEP = os.environ.get("TOKENMILL_FULL_SWEEP")
IN_CI = [
    *("qwen3", "qwen3_5_think", "qwen3_coder", "gptoss", "glm4moe", "gemma4", "llama3_1"),
    *("mistral_medium_3_5", "deepseekv3_v5", "nemotron_3_nano", "lfm2_2_5", "olmo3_think"),
]
TEMPLATES = list(published()) if FULL_SWEEP else [f"trl/{name}" for name in IN_CI]
# What published templates put around one call, or around reasoning.
WRAPPERS = [
    ("<tool_call>", "</tool_call>"),
    ("<|tool_call>", "<tool_call|>"),
    ("<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"),
    ("<|tool_call_begin|>", "<|tool_call_end|>"),
    ("<invoke", "</invoke>"),
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>", "<channel|>"),
]


def masked_chat(seed, untrained):
    """A row with masks, the same row without them, and the markers that the masks cover."""
    rng = random.Random(seed)
    habits = Habits(
        calls=rng.choice([0, 0.7, 0.7]),
        parallel=rng.choice([0, 0.7]),
        text_beside=rng.choice([0, 0.6]),
        reasoning=rng.choice([0, 0.7]),
        string_arguments=rng.random() < 0.5,
    )
    plain = generate(seed, rng.randint(4, 8), **habits._asdict())
    masked, covered = copy.deepcopy(plain), set()
    for index, (bare, message) in enumerate(
        zip(plain["messages"], masked["messages"], strict=True)
    ):
        if message["role"] != "assistant":
            continue
        if "reasoning" in untrained:
            covered.update(markers_in(message.get("reasoning_content", "")))
        for number, call in enumerate(message.get("tool_calls", [])):
            if rng.random() < 0.4:
                covered.update(markers_in(call))
                if "failed-calls" in untrained:
                    for row in (plain, masked):
                        row["messages"][index + 1 + number]["is_error"] = True
                else:
                    call["train"] = False
        if not untrained and message.get("content") and rng.random() < 0.4:
            covered.update(mask_half(bare, message, rng))
        if covered.issuperset(markers_in(message)):
            bare["weight"] = 0
    return masked, plain, covered


def mask_half(bare, message, rng):
    """Masks the content before its second marker, or from there on. Returns what it covers."""
    content, off = message["content"], rng.randrange(2)
    edge = find_markers(content)[1][1]
    halves = content[:edge], content[edge:]
    if rng.random() < 0.5 and message.keys() == {"role", "content"}:
        ranges = [(0, edge - 1), (edge, len(content) - 1)]
        message["train_detail"] = [
            {"begin_offset": first, "end_offset": last, "train": n != off}
            for n, (first, last) in enumerate(ranges)
        ]
    else:
        bare["content"] = [{"type": "text", "text": half} for half in halves]
        message["content"] = copy.deepcopy(bare["content"])
        message["content"][off]["train"] = False
    return markers_in(halves[off])


def extent(text, found, which, start, end):
    """The text that must be trained, or not, together with one marker: its whole part."""
    marker, first, last = found[which]
    same = [item for item in found if item[0][:2] == marker[:2]]
    if marker.kind == "say":
        # The first half runs up to the second marker, but for whitespace at its edge.
        until = same[1][1] if marker.number == 0 and len(same) == 2 else last
        return first, first + len(text[first:until].rstrip())
    if marker.kind == "why":
        first, last = same[0][1], same[-1][2]
    before = max([start, *(after for _, _, after in found if after <= first)])
    until = min([end, *(at for _, at, _ in found if at >= last)])
    for opening, closing in WRAPPERS:
        opened, closed = text.rfind(opening, before, first), text.find(closing, last, until)
        if closed >= 0 and closing not in text[opened:first] and opened >= 0:
            return opened, closed + len(closing)
        if closed >= 0 and before == start and opening in text[start - len(opening) - 2 : start]:
            return start, closed + len(closing)
    if marker.kind == "arg":
        named = max(text.rfind(name, before, first) for name in TOOLS)
        first = named if named >= 0 else first
    return first, last


def faults_in(masked, plain, covered):
    if masked.text != plain.text:
        return ["the text is not the same"]
    text, faults = plain.text, []
    on, without = ({at for run in s.runs for at in range(*run)} for s in (masked, plain))
    if not on <= without:
        faults.append("more is trained than without masks")
    for start, end in runs_of_one_answer(plain):
        found = [item for item in find_markers(text) if start <= item[1] < end]
        if not covered & {marker for marker, _, _ in found}:
            if not on.issuperset(range(start, end)):
                faults.append(f"an answer with no mask is not trained whole: {text[start:end]!r}")
            continue
        for which, (marker, _, _) in enumerate(found):
            first, last = extent(text, found, which, start, end)
            if {at in on for at in range(first, last)} != {marker not in covered}:
                faults.append(
                    f"wrongly {'' if marker in covered else 'un'}trained: {text[first:last]!r}"
                )
        stop = end - len(pieces(text[start:end])[-1])
        if (stop in on) == (found[-1][0] in covered):
            faults.append(f"the stop token does not follow the last part: {text[start:end]!r}")
    return faults


@pytest.mark.parametrize("untrained", [[], ["reasoning", "failed-calls"]], ids=["flags", "options"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_masks_take_off_their_own_parts_and_no_more(name, untrained):
    tokenizer = tokenizer_for(published()[name])
    chats = [masked_chat(f"{FULL_SWEEP} {name} {n}", untrained) for n in range(10)]
    with_masks = build(tokenizer, [chat[0] for chat in chats], untrained=untrained).outcomes
    without, report, *_ = build(tokenizer, [chat[1] for chat in chats])
    moves_text = report and "text_in_reasoning" in report.departures

    compared = 0
    for (row, _, covered), masked, plain in zip(chats, with_masks, without, strict=True):
        if isinstance(plain, str):
            continue
        assert not isinstance(masked, str), masked
        # Text cannot join reasoning that is masked in another way, so there the texts differ.
        if moves_text and any("tool_calls" in m and m.get("content") for m in row["messages"]):
            continue
        assert len(masked) == len(plain), list(map(str, [*masked, *plain]))
        for one, other in zip(masked, plain, strict=True):
            faults = faults_in(one, other, covered)
            assert not faults, f"{faults[0]} in {str(one)[one.text.find('ask') :]!r}"
            compared += bool(covered)
    assert compared or FULL_SWEEP


def test_a_mask_that_is_ignored_or_goes_too_far_is_a_fault():
    text = "ask0x0q<|assistant|><tool_call>tide arg1x0q</tool_call><tool_call>tide arg1x1q</tool_call></s>"
    first, second = text.index("<tool_call>"), text.rindex("<tool_call>")
    plain, covered = Sample(text, [(first, len(text))]), {markers_in(text)[1]}

    assert not faults_in(Sample(text, [(second, len(text))]), plain, covered)
    for run in [
        (first, len(text)),
        (second - 1, len(text)),
        (second + 1, len(text)),
        (second, len(text) - 4),
    ]:
        assert faults_in(Sample(text, [run]), plain, covered)


def test_a_token_that_straddles_a_masks_edge_is_not_trained():
    """With a real vocabulary, and transformers' offsets."""
    tokenizer = AutoTokenizer.from_pretrained(model_folder("qwen3"))
    chat, rng = tokenmill.ChatTokenizer(model_folder("qwen3")), random.Random(0)
    content = "Spring tides follow the moon, roughly fortnightly. 潮が満ちる. Unbelievable!"
    for _ in range(40):
        first, last = sorted(rng.sample(range(1, len(content) - 1), 2))
        parts = [content[:first], content[first:last], content[last:]]
        answer = [{"type": "text", "text": part, "train": part is not parts[1]} for part in parts]
        asked = {"role": "user", "content": "Tide?"}
        [sample] = chat.encode([asked, {"role": "assistant", "content": answer}])

        whole = [asked, {"role": "assistant", "content": content}]
        text = tokenizer.apply_chat_template(whole, tokenize=False)
        encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        at = text.index(content)
        start = at + last - len(parts[1].lstrip())
        end = start + len(parts[1].strip())
        assert sample.input_ids == encoded["input_ids"]
        for label, (a, b) in zip(sample.labels, encoded["offset_mapping"], strict=True):
            if at <= a < at + len(content) and text[a:b].strip() and start < end:
                assert (label == -100) == (a < end and b > start), (parts, text[a:b])
