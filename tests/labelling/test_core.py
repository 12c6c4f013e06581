"""The Rust core gives what the reference labeller gives: text, spans, warnings and refusals."""

import gzip
import json
import os
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelling.oracle.chats import long_chat, short_chats
from labelling.oracle.sweep import tokenizer_for
from labelling.oracle.templates import published

import tokenmill
from support.awkward_text import awkward_text
from support.real_models import model_folder
from support.shared_data import shared
from support.stock_templates import ALL, STOCK, labeller_for, records_of
from support.tiny import TINY_MODEL, chat
from tokenmill._base.errors import RowError
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.checking import spot_check
from tokenmill._labelling.labeller import Labeller
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading import load_model

pytestmark = pytest.mark.core

# TOKENMILL_SWEEP=10 tries ten times as many chats.
EFFORT = int(os.environ.get("TOKENMILL_SWEEP", 1))
SETTINGS = [
    {},
    {"history": "keep"},
    {"history": "split"},
    {"train_on": "last"},
    {"train_on": "all"},
]
HARD = ["qwen3", "gptoss", "gemma4_v10", "glm4moe", "deepseek_r1_distill", "llama3_1", "phi3"]

values = awkward_text | st.integers(-2, 2) | st.none() | st.just([1e-7, {"<|im_end|>": "b"}])
arguments = st.dictionaries(st.sampled_from(["room", "id", "é"]), values, max_size=2)


@st.composite
def awkward_chats(draw):
    def message(role, **more):
        return {"role": role, "content": draw(awkward_text), **more}

    call = {"name": draw(st.sampled_from(["lamp", "a.b"])), "arguments": draw(arguments)}
    properties = {key: {"type": "string", "description": "Which."} for key in call["arguments"]}
    parameters = {"type": "object", "properties": properties}
    tool = {"name": call["name"], "description": draw(awkward_text), "parameters": parameters}
    calls = [{"id": "call00001", "type": "function", "function": call}]
    with_call = [
        message("user"),
        message("assistant", tool_calls=calls, reasoning_content=draw(awkward_text)),
        message("tool", tool_call_id="call00001"),
        message("assistant", reasoning_content=draw(awkward_text)),
    ]
    plain = chat(*(draw(awkward_text) for _ in range(4)))
    return [plain, {"messages": with_call + plain["messages"][:2], "tools": [tool]}]


def outcome(labeller, record, reference):
    try:
        samples, notes = (labeller.reference() if reference else labeller).render(record)
    except RowError as error:
        return str(error), error.reason
    # The reference cannot place a text that the template tests, so its parts may differ there.
    return [sample._replace(parts=[]) for sample in samples], sorted(notes)


def assert_equal(labeller, rows):
    records = records_of(rows)
    for record in records.values():
        assert outcome(labeller, record, False) == outcome(labeller, record, True), record


@pytest.mark.sweep
@pytest.mark.parametrize("name", published())
def test_generated_chats_are_rendered_alike(name):
    model = load_model(tokenizer_for(published()[name]))
    for seed, own in enumerate(SETTINGS):
        labeller = Labeller(model, Encoder(model), model.templates, Labelling(**own))
        assert_equal(
            labeller, short_chats(f"{name} {seed}", 10 + 4 * EFFORT)[-(2 if own else 4) * EFFORT :]
        )


def with_masks(row, seed):
    """Turn training off for some calls and some characters, and mark some results as errors."""
    random = Random(seed)
    for message in row["messages"]:
        for call in message.get("tool_calls", ()):
            call["train"] = random.random() < 0.7
        content = message.get("content")
        if message["role"] == "tool":
            message["is_error"] = random.random() < 0.3
        elif (
            message["role"] == "assistant"
            and isinstance(content, str)
            and random.random() < 0.5 < len(content)
        ):
            start, end = sorted(random.choices(range(len(content) + 1), k=2))
            parts = content[:start], content[start:end], content[end:]
            message["content"] = [
                {"type": "text", "text": t, "train": n != 1} for n, t in enumerate(parts)
            ]
    return row


@pytest.mark.parametrize("name", STOCK)
def test_masks_are_rendered_alike(name):
    rows = [with_masks(row, seed) for seed, row in enumerate(short_chats(name, 10 + 4 * EFFORT))]
    assert_equal(labeller_for(name), rows[-2 * EFFORT :])
    assert_equal(labeller_for(name, untrained=("reasoning", "failed-calls")), rows[-4 * EFFORT :])


@pytest.mark.parametrize("name", STOCK)
def test_awkward_text_is_rendered_alike(name):
    labeller = labeller_for(name)

    @settings(max_examples=(40 if name in HARD else 3) * EFFORT)
    @given(awkward_chats())
    def check(rows):
        assert_equal(labeller, rows)

    check()


@pytest.mark.parametrize("history", ["auto", "keep"])
@pytest.mark.parametrize("name", HARD)
def test_a_block_is_encoded_alike_and_a_limit_only_cuts_the_ids(name, history):
    labeller = labeller_for(name, history=history)
    records = records_of(
        [*short_chats(name, 10), long_chat(name, 40), with_masks(long_chat(name, 12), 0)]
    )
    expected = labeller.reference(Encoder(labeller._model, use_core=False)).label(records)
    whole, cut = labeller.label(records), labeller.label(records, limit=50)
    assert whole.tokens.equals(expected.tokens)
    starts, lengths = expected.tokens.offsets[:-1], expected.tokens.lengths
    assert cut.tokens.equals(expected.tokens.pieces(starts, np.minimum(lengths, 50)))
    for made in (whole, cut):
        assert made.rows.tolist() == expected.rows.tolist()
        assert sorted(made.notes) == sorted(expected.notes)
        assert made.outline().lengths.tolist() == lengths.tolist()
        assert made.outline().runs.tolist() == expected.outline().runs.tolist()
        assert spot_check(labeller, records, made, records, seed=0) is None


@pytest.mark.sweep
def test_none_of_trls_templates_is_left_to_the_reference():
    records = records_of(short_chats(0, 6))
    for name in ALL:
        labeller = labeller_for(name)
        assert labeller.native, name
        assert not [n for _, n in labeller.label(records).notes if n.kind.startswith("lacks")], name


def test_a_construct_that_the_core_lacks_is_named_and_changes_nothing(built, tmp_path):
    template = tmp_path / "t.jinja"
    template.write_text(
        "{% set _ = 'a' | wordwrap %}" + (TINY_MODEL / "chat_template.jinja").read_text()
    )
    report, _ = built([chat("a", "b")], template=template, strict=True)
    [note] = report.notes
    assert (note.code, "wordwrap" in note.message) == ("reference_labeller", True)
    assert report.tokens == built([chat("a", "b")])[0].tokens


@pytest.mark.parametrize("messages", [4, 40])
def test_a_spot_check_notices_a_wrong_label(messages):
    labeller = labeller_for("qwen3")
    records = records_of([chat(*map(str, range(messages)))])
    made = labeller.label(records)
    made.tokens.trained[3] = True
    assert spot_check(labeller, records, made, [0], seed=0) == 0


def test_a_spot_check_of_a_long_chat_notices_a_wrong_rule():
    labeller = labeller_for("qwen3", history="split")
    records = records_of([chat(*map(str, range(40)))])
    labeller.native = dict(zip(labeller.native, labeller_for("qwen3").native.values(), strict=True))
    assert spot_check(labeller, records, labeller.label(records), [0], seed=0) == 0


@pytest.mark.parametrize("history", ["auto", "keep"])
def test_real_agent_traces_are_verified(history):
    rows = []
    for file in sorted(shared("agents").iterdir()):
        with gzip.open(file) as lines:
            rows += [row for row in map(json.loads, lines) if len(row["messages"]) < 80][:3]
    report = tokenmill.check(rows, model=model_folder("qwen3"), history=history, verify=True)
    assert (report.rows_kept, report.verified) == (12, True)
