import pytest

from support.tiny import chat
from tokenmill._config.reading import Reading
from tokenmill._input.shapes import column_value, detect, to_records


def converted(row, *arguments):
    return to_records([row], detect([row], Reading(), "a.jsonl"), *arguments)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"enable_thinking": False}, {"enable_thinking": False}),
        ({"enable_thinking": "False"}, {"enable_thinking": False}),
        ({"enable_thinking": ""}, None),
        ({"documents": '[{"text": "Ayr"}]'}, {"documents": [{"text": "Ayr"}]}),
        (
            {"enable_thinking": False, "chat_template_kwargs": {"enable_thinking": True}},
            {"enable_thinking": True},
        ),
    ],
)
def test_a_column_named_as_a_variable_goes_to_the_template(columns, expected):
    variables = frozenset(["enable_thinking", "documents"])
    result = converted(chat("Tide?", "High.") | columns, variables)
    assert (result.records[0].template_args, result.concerns) == (expected, [])


def test_a_kept_column_is_not_unused():
    row = chat("Tide?", "High.") | {"context": "The harbour."}
    assert converted(row).concerns
    assert not converted(row, frozenset(), ["context"]).concerns


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.b", 1), ("a.c.0", 3), ("a.c.-1", 4), ("a.c.2", "none"), ("Cell.x", 5), ("n.x", "none")],
)
def test_a_dotted_path_is_followed_unless_a_column_has_its_name(name, expected):
    row = {"a.b": 1, "a": {"b": 2, "c": [3, 4]}, "cell": '{"x": 5}', "n": "prose"}
    assert column_value(row, name, "none") == expected
