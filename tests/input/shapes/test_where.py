import pytest

from support.tiny import chat
from tokenmill._base.errors import UsageError

ROWS = [
    chat("Tide?", "High.") | columns
    for columns in (
        {"reward": 1, "info": {"items": 2, "status": "done"}, "task id": "007"},
        {"reward": 0.0, "info": {"items": 0}, "task id": "7"},
        {"reward": None},
        {},
        # As a CSV file gives them.
        {"reward": "1.0", "info": '{"items": 3}', "ok": "False"},
        {"reward": "", "ok": "true"},
    )
]


@pytest.mark.parametrize(
    ("expression", "kept"),
    [
        ("reward == 1", [0, 4]),
        ("reward", [0, 4]),
        ("reward < 0.5", [1]),
        ("reward > 0.5 or ok", [0, 4, 5]),
        ("reward in [0, 1]", [0, 1, 4]),
        ("ok is false", [4]),
        ("reward is none", [2, 3]),
        ("info.items >= 2", [0, 4]),
        ("info.status.startswith('do')", [0]),
        ("row['task id'] == '007'", [0]),
        ("messages | selectattr('role', 'eq', 'user') | list | length == 1", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_rows_for_which_it_is_false_are_filtered(convert, expression, kept):
    result = convert(*ROWS, where=expression)
    assert (result.positions, result.invalid) == (kept, [])
    assert {error.reason for error in result.unwanted.values()} <= {"filtered"}
    assert all(result.where_names.values())


def test_names_that_no_row_has_are_told_apart(convert):
    result = convert(*ROWS, where="rewrd == 1 or info.stats or info.status == done")
    expected = {"rewrd": False, "info.stats": False, "info.status": True, "done": False}
    assert result.where_names == expected


def test_the_shape_is_that_of_the_rows_that_are_kept(convert):
    result = convert(*[{"text": "T"}] * 5, {"question": "Q", "answer": "A"}, where="answer")
    assert (result.positions, result.invalid) == ([5], [])


@pytest.mark.parametrize("expression", ["reward = 1", "reward ==", "reward | nope", "1 }}{{ 2"])
def test_a_wrong_expression_is_refused(convert, expression):
    with pytest.raises(UsageError, match="--where is not a Jinja expression"):
        convert(*ROWS, where=expression)


def test_a_row_on_which_it_fails_is_invalid(reason):
    assert "--where fails on this row" in reason(ROWS[0], where="info > 1")


@pytest.mark.parametrize("expression", ["messages.clear()", "messages.__class__.__mro__"])
def test_it_cannot_change_the_row_or_reach_into_python(convert, expression):
    assert convert(ROWS[0], where=expression).records == []
