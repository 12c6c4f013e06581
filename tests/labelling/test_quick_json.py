import json
from datetime import date

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tokenmill._labelling.templates.tracing.quick_json import to_json

leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
keys = st.text(max_size=2) | st.integers() | st.booleans() | st.none()
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@pytest.mark.parametrize("indent", [None, 0, 4, "\t"])
@settings(max_examples=60)
@given(values)
@example({"a": [{}, [], [[]], 1e16, 1e-5, -0.0, 0.1, 10**30]})
@example([float("nan"), None])
@example("".join(map(chr, range(200))) + "\u2028\U0001f600")
@example(["\ud800"])
def test_the_text_is_that_of_the_json_module(indent, value):
    assert to_json(value, indent=indent) == json.dumps(value, ensure_ascii=False, indent=indent)


@pytest.mark.parametrize("value", [date(2020, 1, 2), b"bytes", {1}])
def test_what_the_json_module_refuses_is_refused(value):
    with pytest.raises(TypeError, match="not JSON serializable"):
        to_json({"a": value})
