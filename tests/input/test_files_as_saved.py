"""Tables and lists that are easy to read wrongly, and data that is given in memory."""

import json

import datasets
import pandas as pd
import pytest

from support.tiny import TINY_MODEL, chat, read_dropped, turns, write_jsonl
from tokenmill import ChatTokenizer, TokenmillError

ONE = ChatTokenizer(TINY_MODEL)
TIDE = {"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}


def texts(chats):
    return [[message.content for message in chat.messages] for chat in chats]


def saved(path, text):
    path.write_text(text.replace("|", "\n"))
    return path


@pytest.mark.parametrize(
    "table",
    [
        "id,role,text|1,user,Q1|1 ,assistant,A1|1.0,user,Q2| 1,assistant,A2",
        "id,turn,role,text|1,10,assistant,A2|1,9,user,Q2|1,2,assistant,A1|1,1,user,Q1",
        "id,Created At,role,text|1,2026-01-04,assistant,A2|1,2026-01-03,user,Q2"
        "|1,2026-01-02,assistant,A1|1,2026-01-01,user,Q1",
    ],
)
def test_a_chats_rows_are_joined_and_put_in_order(chats_in, tmp_path, table):
    chats = chats_in(saved(tmp_path / "a.csv", table), group_by="id")
    assert texts(chats) == [["Q1", "A1", "Q2", "A2"]]


def test_a_chat_that_lost_a_row_is_invalid(read_saved):
    table = "id,role,text\n1,user,Delete?\n1,assistant,No, never\n1,user,Print?\n1,assistant,Yes."
    rows = read_saved("a.csv", f"{table}\n2,user,Q\n2,assistant,A", group_by="id")
    assert (len(rows.values), len(rows.invalid)) == (1, 1)
    assert "Yes." not in json.dumps(rows.values)


def test_where_does_not_keep_a_chat_of_which_a_row_fails(built, tmp_path):
    table = saved(tmp_path / "a.csv", "id,role,text,flagged|1,user,Q,0|1,assistant,A,1")
    with pytest.raises(TokenmillError, match='"flagged" differs within'):
        built(table, group_by="id", where="not flagged")


def test_a_chat_that_is_spread_over_files_is_refused(built, tmp_path):
    (parts := tmp_path / "parts").mkdir()
    saved(parts / "0.csv", "id,role,text|1,user,Q1|1,assistant,A1|1,user,Q2")
    saved(parts / "1.csv", "id,role,text|1,assistant,A2")
    with pytest.raises(TokenmillError, match=r'1\.csv:2: .*0\.csv has the "id" "1" too'):
        built(parts, group_by="id")


@pytest.mark.parametrize("cell", ["no", "N", "false ", "FALSCH", "None", " 0"])
def test_a_cell_that_says_no_is_false(chats_in, tmp_path, cell):
    table = saved(tmp_path / "a.csv", f"prompt,completion,ok|Q1,A1,{cell}|Q2,A2,yes")
    assert texts(chats_in(table, where="ok")) == [["Q2", "A2"]]


def test_a_null_column_does_not_hide_one_that_is_filled(chats_in):
    question, answer = turns("Q2", "A2")
    rows = [
        chat("Q1", "A1") | {"prompt": None, "completion": None},
        {"messages": None, "prompt": [question], "completion": [answer]},
    ]
    assert texts(chats_in(rows)) == [["Q1", "A1"], ["Q2", "A2"]]
    rows = [chat("Q", "A") | {"tools": None, "tool_defs": None} for _ in range(2)]
    rows[0]["tools"] = rows[1]["tool_defs"] = [TIDE]
    assert [chat.tools[0]["function"]["name"] for chat in chats_in(rows)] == ["tide", "tide"]


def test_a_bare_list_of_messages_is_one_chat(chats_in, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(turns("Q", "A"), indent=1))
    assert texts(chats_in(path)) == [["Q", "A"]]


def test_a_key_of_messages_can_be_turned_off(chats_in):
    row = chat("Q", "A")
    row["messages"][1]["reasoning_content"] = "Hm."
    [read] = chats_in([row], column={"reasoning_content": ""})
    assert read.messages[1].reasoning is None


def test_a_system_prompt_is_read_from_a_file_only_by_its_own_option(command, tmp_path):
    (tmp_path / "prompt").write_text("Be brief.\n")
    build = ["build", write_jsonl(tmp_path / "a.jsonl", [chat("Q", "A")]), "--model", TINY_MODEL]
    assert "--system-file prompt" in command(*build, "-o", "out", "--system", "prompt").err
    assert command(*build, "-o", "out", "--system-file", "prompt").status == 0
    [row] = datasets.load_from_disk("out")["train"]
    assert row["input_ids"] == list(ONE.encode(turns("Q", "A", system="Be brief."))[0].input_ids)


def test_tables_in_memory_are_sources_and_evaluation_sets(built):
    question = "Which port on the west coast has the highest tide of all in the spring of the year?"
    dataset = datasets.Dataset.from_list([chat("Q1", "A1"), chat(question, "Oban.")])
    frame = pd.DataFrame([{"prompt": "Q2", "completion": "A2"}])
    report, output = built((dataset, frame), exclude=[[{"question": question, "answer": "Oban."}]])
    assert (len(report.sources), report.rows_kept) == (2, 2)
    assert len(read_dropped(output)) == 1


def test_a_source_may_have_several_paths(built, tmp_path):
    paths = [write_jsonl(tmp_path / f"{n}.jsonl", [chat(f"Q{n}", "A")]) for n in range(2)]
    report, _ = built(None, sources=[{"path": paths}])
    assert [source.rows_read for source in report.sources] == [2]


def test_tools_may_be_given_as_a_list(chats_in):
    [read] = chats_in([chat("Q", "A")], tools=[TIDE])
    assert read.tools[0]["function"]["name"] == "tide"
