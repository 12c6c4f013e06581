"""A warning goes once the setting that it asks for is given."""

import pytest

from support.tiny import chat, turns

_MARKED = chat("Tide?", "High.")
_MARKED["messages"][0]["weight"] = 1
_LOG = {"trajectory_format": "mini-swe-agent-1", "messages": turns("Tide?", "High.")}


@pytest.mark.parametrize(
    ("row", "code", "remedy"),
    [
        (_MARKED, "trained_prompt", {"train_on": "all"}),
        (_LOG, "no_system_prompt", {"system": "Be brief."}),
        *(
            (chat("Tide?", "High.") | columns, "unused_column", {"keep_column": kept})
            for columns, kept in [
                ({"Context": "The harbour."}, "context"),
                ({"weight": "Rather heavy."}, "weight"),
                ({"notes": {"port": "The harbour."}}, "port=notes.port"),
            ]
        ),
    ],
)
def test_a_remedy_ends_its_warning(built, row, code, remedy):
    assert [warning.code for warning in built([row])[0].warnings] == [code]
    assert built([row], **remedy)[0].warnings == []
