"""What one chat taught about a template must hold for the next, however awkward its text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.awkward_text import awkward_text
from support.stock_templates import STOCK, labeller_for, records_of
from support.tiny import chat
from tokenmill._labelling.templates import Rendered, compiled

values = awkward_text | st.integers(-2, 2) | st.booleans() | st.none() | st.just([1.5, {"a": "b"}])
arguments = st.dictionaries(st.sampled_from(["room", "id", "é"]), values, max_size=2)


@st.composite
def tool_chats(draw):
    call = {"name": draw(st.sampled_from(["lamp", "a.b"])), "arguments": draw(arguments)}
    properties = {key: {"type": "string", "description": "Which."} for key in call["arguments"]}
    parameters = {"type": "object", "properties": properties}
    tool = {"name": call["name"], "description": draw(awkward_text), "parameters": parameters}
    calls = [{"id": "call00001", "type": "function", "function": call}]
    messages = [
        {"role": "user", "content": draw(awkward_text)},
        {"role": "assistant", "content": draw(awkward_text), "tool_calls": calls},
        {"role": "tool", "content": draw(awkward_text), "tool_call_id": "call00001"},
        {
            "role": "assistant",
            "content": draw(awkward_text),
            "reasoning_content": draw(awkward_text),
        },
    ]
    return {"messages": messages, "tools": [tool]}


plain_chats = st.tuples(*[awkward_text] * 4).map(lambda texts: chat(*texts))
batches = st.tuples(st.lists(plain_chats, min_size=4, max_size=4), tool_chats(), tool_chats())


@pytest.mark.parametrize("name", STOCK)
def test_the_compiled_and_reference_paths_are_equal(name):
    # One labeller for all examples, so that each meets what the earlier ones left behind.
    labeller = labeller_for(name)

    @settings(max_examples=5)
    @given(batches)
    def check(batch):
        records = records_of([*batch[0], *batch[1:]])
        fast, reference = labeller.label(records, "native"), labeller.label(records, "reference")
        assert {row: str(error) for row, error in fast.refused.items()} == {
            row: str(error) for row, error in reference.refused.items()
        }
        assert not any("different ways" in str(error) for error in fast.refused.values())
        assert fast.rows.tolist() == reference.rows.tolist()
        assert fast.tokens.equals(reference.tokens)
        assert counted(fast) == counted(reference)

    check()
    assert labeller.encoder_name("native") != "tokenizers"


def agent_trace(steps, tools):
    messages = [{"role": "user", "content": "Go."}]
    for step in range(steps):
        call = {"type": "function", "function": {"name": "f0", "arguments": {"step": step}}}
        messages += [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": f"Result {step}"},
        ]
    listed = [{"name": f"f{n}", "description": "Does.", "parameters": {}} for n in range(tools)]
    return {"messages": [*messages, {"role": "assistant", "content": "Done."}], "tools": listed}


@pytest.mark.parametrize("name", ["llama3_1", "qwen3"])
def test_chats_that_differ_in_their_number_of_tools_are_filled_together(name):
    records, rendered = records_of([agent_trace(1, tools) for tools in range(1, 6)]), Rendered()
    labeller_for(name).renderer.render(records, rendered)
    assert [len(part.texts) for part in rendered.parts] == [1, 4]


def test_forgetting_shapes_bounds_their_number_and_changes_nothing(monkeypatch):
    records = records_of([agent_trace(steps % 8, 2) for steps in range(16)])
    expected = labeller_for("qwen3").label(records, "compiled")
    monkeypatch.setattr(compiled, "_MOST_BYTES", 100_000)
    labeller = labeller_for("qwen3")
    assert labeller.label(records, "compiled").tokens.equals(expected.tokens)
    assert len(labeller.renderer.templates["default"]._plans) < 4


def counted(examples):
    return sorted((concern, row) for concern, rows in examples.concerns for row in rows)
