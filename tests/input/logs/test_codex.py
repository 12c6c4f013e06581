"""The events are model-written, in the layout of real rollout files."""


def event(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def said(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def turn(number):
    pair = (said("user", f"Q{number}"), said("assistant", f"A{number}"))
    return [event("response_item", **item) for item in pair]


META = event("session_meta", id="s", base_instructions={"text": "Sys"}, source="cli")


def test_items_make_the_chat_and_other_events_are_counted(read_log, outline):
    items = [
        said("user", "Q1"),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"},
        {"type": "ghost_snapshot"},
        {"type": "function_call_output", "call_id": "c", "output": "ok"},
        said("assistant", "A1"),
    ]
    others = [event("turn_context", model="m"), event("event_msg", type="token_count")]
    rows = read_log([META, *others, *(event("response_item", **item) for item in items)])
    assert outline(rows) == ["s:Sys u:Q1 a:(Hm.)[shell] t:ok a:A1"]
    assert (rows.values[0]["id"], rows.values[0]["model"], rows.lines) == ("s", "m", [4])
    assert set(rows.events) == {
        *("session_meta", "turn_context", "event_msg/token_count", "response_item/ghost_snapshot")
    }


def test_a_compaction_starts_a_chat_from_the_history_that_replaced_the_old(read_log, outline):
    history = [said("user", "Sum"), said("assistant", "A1")]
    rows = read_log([META, *turn(1), event("compacted", replacement_history=history), *turn(2)])
    assert outline(rows) == ["s:Sys u:Q1 a:A1", "s:Sys u:Sum -:A1 u:Q2 a:A2"]


def test_turns_that_were_rolled_back_are_left_out(read_log, outline):
    notice = event("response_item", **said("user", "<turn_aborted>Stopped</turn_aborted>"))
    back = event("event_msg", type="thread_rolled_back", num_turns=2)
    rows = read_log([META, *turn(1), *turn(2), *turn(3), notice, back, *turn(4)])
    assert outline(rows) == ["s:Sys u:Q1 a:A1 u:Q4 a:A4"]


def test_an_early_log_of_bare_items_is_read(read_log, outline):
    start = [{"id": "s", "timestamp": "t", "instructions": None}, {"record_type": "state"}]
    assert outline(read_log([*start, said("user", "Q"), said("assistant", "A")])) == ["u:Q a:A"]
