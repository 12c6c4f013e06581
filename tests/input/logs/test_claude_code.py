"""The events are model-written, in the layout of real session files."""

import pytest

from support.tiny import write_jsonl


def event(uuid, parent, kind, content=None, **more):
    fields = {"parentUuid": parent, "isSidechain": False, "sessionId": "s", "uuid": uuid}
    if content is not None:
        answer = {"id": more.pop("id", uuid), "model": more.pop("model", "m")}
        fields["message"] = {"role": kind, "content": content, **answer}
    return {**fields, "type": kind, **more}


def user(uuid, parent, text=None, **more):
    return event(uuid, parent, "user", text or uuid, **more)


def answer(uuid, parent, block=None, **more):
    return event(uuid, parent, "assistant", [block or {"type": "text", "text": uuid}], **more)


def call(name):
    return {"type": "tool_use", "id": f"id-{name}", "name": name, "input": {}}


def result(name, parent):
    block = {"type": "tool_result", "tool_use_id": f"id-{name}", "content": f"{name}!"}
    return event(f"r-{name}", parent, "user", [block])


def boundary(uuid, after, **more):
    return event(uuid, None, "system", subtype="compact_boundary", logicalParentUuid=after, **more)


START = [user("Q1", None), answer("A1", "Q1")]


@pytest.mark.parametrize("last", ["r-ls", "r-cat"])
def test_an_answer_is_joined_and_its_results_follow_in_order(read_log, outline, last):
    rows = read_log(
        [
            {"type": "file-history-snapshot", "snapshot": {}},
            user("Q1", None),
            answer("p1", "Q1", {"type": "thinking", "thinking": "Hm."}, id="x"),
            answer("p2", "p1", call("ls"), id="x"),
            answer("p3", "p2", call("cat"), id="x"),
            event("tick", "p3", "progress"),
            result("cat", "p3"),
            result("ls", "p2"),
            answer("A2", last),
        ]
    )
    assert outline(rows) == ["u:Q1 a:(Hm.)[ls][cat] t:ls! t:cat! a:A2"]
    assert (rows.lines, rows.events) == ([2], {"file-history-snapshot": 1, "progress": 1})


@pytest.mark.parametrize(("parent", "kept"), [("A1", "u:Q1 a:A1 "), (None, "")])
def test_only_the_branch_that_was_kept_is_read(read_log, outline, parent, kept):
    edited = [user("Q2", "A1"), answer("A2", "Q2"), user("Q3", parent), answer("A3", "Q3")]
    rows = read_log(START + edited)
    assert outline(rows) == [kept + "u:Q3 a:A3"]
    assert rows.events["assistant/abandoned"] == (1 if parent else 2)


def test_a_compaction_starts_a_new_chat(read_log, outline):
    rows = read_log([*START, boundary("b", "A1"), user("Sum", "b"), answer("A2", "Sum")])
    assert outline(rows) == ["u:Q1 a:A1", "u:Sum a:A2"]
    assert (rows.lines, [row["chat"] for row in rows.values]) == ([1, 4], [1, 2])


def test_what_a_compaction_carries_over_is_trained_once(read_log, outline):
    segment = {"headUuid": "Q1", "anchorUuid": "Sum", "tailUuid": "A1"}
    compacted = boundary("b", "A1", compactMetadata={"preservedSegment": segment})
    rows = read_log([*START, compacted, user("Sum", "b"), user("Q2", "Sum"), answer("A2", "Q2")])
    assert outline(rows) == ["u:Q1 a:A1", "u:Sum u:Q1 -:A1 u:Q2 a:A2"]


def test_side_chains_are_chats_of_their_own(read_log, outline):
    side = [user("S1", None), user("T1", None), answer("S2", "S1"), answer("T2", "T1")]
    rows = read_log([START[0], *(each | {"isSidechain": True} for each in side), START[1]])
    assert outline(rows) == ["u:Q1 a:A1", "u:S1 a:S2", "u:T1 a:T2"]
    assert [row["side_chain"] for row in rows.values] == [False, True, True]


def test_notices_are_not_answers_and_queued_prompts_are_kept(read_log, outline):
    queued = event("q", "err", "attachment", attachment={"type": "queued_command", "prompt": "Q3"})
    log = [*START, user("Q2", "A1"), answer("err", "Q2", model="<synthetic>"), queued]
    rows = read_log([*log, answer("A2", "q")])
    assert outline(rows) == ["u:Q1 a:A1 u:Q2 u:Q3 a:A2"]
    assert rows.events == {"assistant/synthetic": 1}


def test_a_missing_parent_gives_a_warning_and_loses_no_turn(read_log, outline):
    rows = read_log([*START, user("Q2", "gone"), answer("A2", "Q2")])
    assert outline(rows) == ["u:Q1 a:A1 u:Q2 a:A2"]
    assert [(concern.code, line) for concern, line in rows.concerns] == [("missing_events", 3)]


def test_a_last_line_that_was_cut_off_does_not_lose_the_run(read_log, outline):
    rows = read_log(START, tail='{"parentUuid": "A1", "ty')
    assert (outline(rows), rows.invalid) == (["u:Q1 a:A1"], [])
    assert [(concern.code, line) for concern, line in rows.concerns] == [("cut_off_log", 3)]


@pytest.mark.parametrize("bad", ['{"parentUuid": oops}', '{"uuid": 3}', "[]"])
def test_any_other_bad_line_makes_the_run_invalid(read_log, bad):
    rows = read_log(START, tail=bad + '\n{"type": "summary"}\n')
    assert (rows.values, [line for line, _ in rows.invalid]) == ([], [3])


def test_a_session_with_no_answer_is_listed_and_is_not_invalid(built, tmp_path):
    (runs := tmp_path / "runs").mkdir()
    write_jsonl(runs / "a.jsonl", START)
    write_jsonl(runs / "b.jsonl", START[:1])
    write_jsonl(runs / "c.jsonl", [{"type": "summary", "summary": "Hi", "leafUuid": "x"}])
    (results := runs / "0a1b2c3d-0000-4000-8000-000000000001" / "tool-results").mkdir(parents=True)
    (results / "long.txt").write_text("A tool's output")
    report, _ = built(runs)
    assert (report.rows_kept, report.dropped) == (1, {"nothing_to_train": 2})
