import json
from collections import OrderedDict
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenmill._base.errors import RowError
from tokenmill._input.shapes.messages.tools import read_tools
from tokenmill._input.shapes.values import as_json, unpacked

leaves = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
json_values = st.recursive(
    leaves | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@pytest.mark.parametrize("leaf", ["plain", "é", 1])
def test_the_limit_on_nesting_is_the_same_whatever_lies_deepest(leaf):
    for _ in range(64):
        leaf = {"key": leaf}
    assert as_json(leaf, "it") == leaf
    with pytest.raises(RowError, match="nested over 64 levels"):
        as_json({"key": leaf}, "it")


@given(json_values)
def test_json_comes_through_with_its_types_and_order(value):
    assert repr(as_json(value, "it")) == repr(value)


@given(json_values, st.booleans())
def test_json_in_a_string_is_read_as_python_reads_it(value, ensure_ascii):
    text = json.dumps(value, ensure_ascii=ensure_ascii)
    assert repr(unpacked(text, "it")) == repr(json.loads(text, parse_float=Decimal))


def test_pythons_own_types_become_json_in_their_order():
    moved = OrderedDict(a=1, b=2)
    moved.move_to_end("a")
    assert json.dumps(as_json([moved], "it")) == '[{"b": 2, "a": 1}]'
    assert repr(as_json({1: (2, 3.0)}, "it")) == "{'1': [2, 3.0]}"


@pytest.mark.parametrize("value", [float("nan"), float("inf"), b"bytes", {1}, "\ud800"])
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises(RowError):
        as_json({"key": [value]}, "it")


@given(st.lists(json_values, max_size=3))
def test_tools_in_a_string_equal_tools_in_a_list(parameters):
    tools = [{"name": "f", "parameters": own} for own in parameters]
    expected = [{"type": "function", "function": tool} for tool in tools] or None
    assert (
        repr(read_tools(json.dumps(tools), set()))
        == repr(read_tools(tools, set()))
        == repr(expected)
    )


@pytest.mark.parametrize("inner", ["NaN", "1e999", '"\\ud800"', "[" * 70 + "]" * 70])
def test_tools_in_a_string_get_the_same_checks(inner):
    with pytest.raises(RowError, match="a tool definition"):
        read_tools(f'[{{"name": "f", "parameters": {inner}}}]', set())
