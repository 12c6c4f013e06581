"""What one chat taught about a template must hold for the next, however awkward its text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.awkward_text import awkward_text
from support.stock_templates import STOCK, labeller_for, records_of
from support.tiny import chat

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


def counted(examples):
    return sorted((concern, row) for concern, rows in examples.concerns for row in rows)
