"""Batches and settings for the comparisons with LLaMA-Factory."""

import json
from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st
from PIL import Image

_MARKERS = [" ", "\n", "{}", "</s>", "<|eot_id|>", "Hello there"]
_texts = st.lists(st.text(max_size=6) | st.sampled_from(_MARKERS), max_size=4).map("".join)
_calls = _texts.map(lambda text: json.dumps({"name": "lamp", "arguments": {"id": text}}))
_TOOLS = json.dumps([{"name": "lamp", "parameters": {"properties": {"id": {"type": "string"}}}}])


def _message(role, content):
    return st.fixed_dictionaries({"role": st.just(role), "content": content})


_questions = _message("user", _texts) | _message("observation", _texts)
_answers = _message("assistant", _texts) | _message("function", _calls)


@st.composite
def batches(draw):
    examples = {name: [] for name in ("prompt", "response", "system", "tools", "images")}
    for _ in range(draw(st.integers(1, 3))):
        turns = draw(st.lists(st.tuples(_questions, _answers), min_size=1, max_size=3))
        *prompt, answer = (message for turn in turns for message in turn)
        examples["prompt"].append(prompt[: draw(st.sampled_from([None] * 9 + [-1]))])
        examples["response"].append([answer] * draw(st.sampled_from([1] * 9 + [0, 2])))
        examples["system"].append(draw(st.just("") | _texts))
        examples["tools"].append(draw(st.sampled_from(["", "", "[]", _TOOLS])))
        examples["images"].append(draw(st.sampled_from([[], [Image.new("RGB", (3, 2), "red")]])))
    return examples


data_arguments = st.builds(
    SimpleNamespace,
    cutoff_len=st.integers(1, 200) | st.just(2048),
    reserved_label_len=st.integers(0, 8),
    train_on_prompt=st.booleans(),
)


def processor(**settings):
    def image_processor(image, return_tensors):
        return {"pixel_values": [(return_tensors, np.array(image).tobytes())]}

    return SimpleNamespace(image_processor=image_processor, **settings)


def assert_same(made, expected, may_lack_a_prompt):
    """Where a later prompt is cut to nothing, the original gives one label too many."""
    if may_lack_a_prompt:
        rows = zip(expected["input_ids"], expected["labels"], made["labels"], strict=True)
        labels = [theirs if len(theirs) == len(ids) else ours for ids, theirs, ours in rows]
        expected = expected | {"labels": labels}
    assert made == expected
    assert list(map(len, made["labels"])) == list(map(len, made["input_ids"]))
