import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenmill._base.errors import TokenmillError


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.integers(1, 300))
def test_interleaved_chats_keep_the_order_of_the_file(read_saved, ids, block_bytes):
    rows = [{"id": chat, "role": "user", "text": f"m{line}"} for line, chat in enumerate(ids, 1)]
    text = "\n".join(map(json.dumps, rows))
    got = read_saved("a.jsonl", text, group_by="id", block_bytes=block_bytes)
    order = list(dict.fromkeys(ids))
    assert got.lines == [ids.index(chat) + 1 for chat in order]
    assert got.values == [
        {
            "id": n,
            "messages": [{"role": "user", "content": r["text"]} for r in rows if r["id"] == n],
        }
        for n in order
    ]


def test_a_column_is_the_chats_or_the_messages(read_saved):
    text = "Chat,speaker,text,reward,system,turn\n7,user,Tide?,1,Be brief.,1\n7,bot,High.,1,,2\n"
    assert read_saved("a.csv", text, group_by="chat").values == [
        {
            "Chat": "7",
            "reward": "1",
            "system": "Be brief.",
            "messages": [
                {"role": "user", "content": "Tide?", "turn": "1"},
                {"role": "bot", "content": "High.", "turn": "2"},
            ],
        }
    ]


def test_rows_that_join_no_chat_are_invalid(read_saved):
    rows = read_saved("a.csv", "id,role,text\n1,user,a\n,user,b\n\n1,x,y,z\n", group_by="id")
    assert ([line for line, _ in rows.invalid], rows.passed_over) == ([3, 5], {"blank": 1})


def test_a_column_that_is_not_there_is_refused(read_saved):
    with pytest.raises(TokenmillError, match='Did you mean "chat_id"'):
        read_saved("a.csv", "chat_id,role,text\n1,user,a\n", group_by="chatid")
