"""The logs that are one JSON object. They are model-written, in each tool's layout."""

import json

import pytest

from support.tiny import read_rows

CALL = {"id": "c", "type": "function", "function": {"name": "ls", "arguments": '{"all": true}'}}
TOOLS = [{"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}]
SYSTEM, USER, CALLING, RESULT, ANSWER = CHAT = [
    {"role": "system", "content": "Sys"},
    {"role": "user", "content": "Q"},
    {"role": "assistant", "content": "Look.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "a.txt"},
    {"role": "assistant", "content": "A"},
]
STEPS = [
    {"source": "system", "message": "Sys"},
    {"source": "user", "message": [{"type": "text", "text": "Q"}]},
    {
        "source": "agent",
        "message": "Look.",
        "tool_calls": [{"tool_call_id": "c", "function_name": "ls", "arguments": {"all": True}}],
        "observation": {"results": [{"source_call_id": "c", "content": "a.txt"}]},
    },
    {"source": "agent", "message": "A"},
]
ITEMS = [
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Look."}]},
    {"type": "function_call", "call_id": "c", **CALL["function"]},
]
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "a.txt"}
ATIF = {"schema_version": "ATIF-v1.7", "agent": {"name": "x"}, "steps": STEPS}
SWE = {"trajectory": [], "info": {}}
MINI = {"trajectory_format": "mini-swe-agent-1.1", "info": {"submission": "A long patch."}}
OPENHANDS = {"kwargs": {"tools": TOOLS}, "timestamp": 1.5, "cost": 0.1}

LOGS = {
    "atif": ATIF,
    "swe_agent": SWE
    | {
        "history": [
            *(each | {"agent": "main", "thought": "Look."} for each in CHAT[:3]),
            {"role": "tool", "content": "a.txt", "agent": "main", "tool_call_ids": ["c"]},
            ANSWER | {"agent": "main", "message_type": "action"},
        ]
    },
    "mini_swe_agent": MINI
    | {"messages": [*(m | {"extra": {"cost": 1}} for m in CHAT), {"role": "exit", "content": "x"}]},
    "mini_swe_agent, Responses": MINI
    | {"messages": [SYSTEM, USER, {"object": "response", "output": ITEMS}, OUTPUT, ANSWER]},
    "openhands": OPENHANDS | {"messages": CHAT[:4], "response": {"choices": [{"message": ANSWER}]}},
    "openhands, Responses": OPENHANDS
    | {"instructions": "Sys", "input": [USER, *ITEMS, OUTPUT], "response": {"output": [ANSWER]}},
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_the_tokens_of_the_same_chat_in_openais_form(built, tmp_path, name):
    (runs := tmp_path / "runs").mkdir()
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    for reward, indent in ((0, None), (1, 2)):
        (runs / f"{reward}.traj").write_text(
            json.dumps(LOGS[name] | {"reward": reward}, indent=indent)
        )
    where = f"reward == 1 and log_format == '{name.partition(',')[0]}'"
    report, output = built(runs, where=where, tools=tmp_path / "tools.json")
    assert read_rows(output) == read_rows(built([{"messages": CHAT, "tools": TOOLS}])[1])
    assert report.dropped == {"filtered": 1}
    assert not [warning for warning in report.warnings if warning.code.startswith("unused")]


def test_atif_compactions_copied_steps_and_subagents(read_log, outline):
    compaction = {
        "source": "system",
        "message": "Compacted",
        "observation": {"results": [{"content": "Sum"}]},
        "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
    }
    copied = {"source": "agent", "message": "Old", "is_copied_context": True}
    steps = [*STEPS, compaction, copied, STEPS[1], STEPS[3] | {"reasoning_content": "Hm."}]
    rows = read_log(ATIF | {"steps": steps, "subagent_trajectories": [{"steps": STEPS[1::2]}]})
    assert outline(rows) == [
        "s:Sys u:Q a:Look.[ls] t:a.txt a:A",
        "s:Sys u:Sum -:Old u:Q a:(Hm.)A",
        "u:Q a:A",
    ]
    assert [row["side_chain"] for row in rows.values] == [False, False, True]


def test_swe_agents_demonstrations_are_not_trained(read_log, outline):
    history = [SYSTEM, USER | {"is_demo": True}, ANSWER | {"is_demo": True}, USER, ANSWER]
    assert outline(read_log(SWE | {"history": history})) == ["s:Sys u:Q -:A u:Q a:A"]


def test_mini_swe_agents_reasoning_comes_from_the_saved_response(read_log, outline):
    extra = {"response": {"choices": [{"message": ANSWER | {"reasoning": "Hm."}}]}}
    rows = read_log(MINI | {"messages": [USER, ANSWER | {"extra": extra}]})
    assert outline(rows) == ["u:Q a:(Hm.)A"]


def test_a_log_with_the_wrong_layout_is_invalid_and_says_where(read_log):
    [(_, detail)] = read_log(ATIF | {"steps": [{"source": "robot"}]}).invalid
    assert "$.steps[0].source" in detail


def test_a_schema_reads_the_file_as_an_ordinary_row(read_log):
    assert read_log(LOGS["openhands"], schema="messages").values == [LOGS["openhands"]]
