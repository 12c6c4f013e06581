"""Logs that are easy to read wrongly. The files in cases/ are model-written."""

import json
import shutil
from pathlib import Path

import pytest

from support.log_forms import LOG_FORMS, STAMP
from support.tiny import chat, read_dropped, write_jsonl
from tokenmill import TokenmillError

CASES = Path(__file__).parent / "cases"
WORKER = (
    "s:Be a coder. u:Ask the worker for the code. a:Asked. u:WORKER SAYS: the code is 7731 "
    "a:The code is 7731."
)
TASK = "u:RULES: answer in JSON. TASK: fix the pump."


@pytest.mark.parametrize(
    ("name", "chats"),
    [
        (
            "atif_from_harbor_claude_code.json",
            [
                "u:Find the bug. a:[Agent] t:In pump.c a:It is in pump.c. u:Fix it.",
                "u:Search. a:SUBAGENT: in pump.c",
            ],
        ),
        (
            "atif_terminus_summarized.json",
            [
                f"{TASK} a:Looking. u:pump.c",
                f"{TASK} u:Answers: 1. yes 2. line 40. a:Editing line 40.",
            ],
        ),
        (
            "claude_attached_file.jsonl",
            ["u:What is the code in @pin.txt ? u:pin.txt: code 7731 a:7731."],
        ),
        ("claude_cat.jsonl", ["u:q1 a:ANS_1 u:q2 a:ANS_2", "u:new topic a:ANS_new"]),
        ("codex_cat.jsonl", [f"s:System of {n} u:task {n} a:ANS_{n}" for n in "abc"]),
        ("codex_inter_agent_as_assistant.jsonl", [WORKER]),
        ("codex_inter_agent_event.jsonl", [WORKER]),
    ],
)
def test_a_log_gives_the_chats_that_its_model_saw(read_all, outline, name, chats):
    rows = read_all(CASES / name)
    assert (outline(rows), rows.invalid) == (chats, [])


def test_joined_logs_keep_their_own_ids(read_all):
    assert len({row["id"] for row in read_all(CASES / "codex_cat.jsonl").values}) == 3


def test_rows_that_were_joined_to_a_log_are_listed(read_all):
    rows = read_all(CASES / "claude_then_chats.jsonl")
    assert (len(rows.values), [line for line, _ in rows.invalid]) == (1, [5, 6, 7, 8, 9])


def test_a_summary_whose_request_was_not_logged_is_not_trained(built):
    report, _ = built(CASES / "codex_compaction_summary.jsonl")
    assert (report.answers.trained, report.answers.untrained) == (2, {"missing_context": 1})


def test_a_codex_session_is_joined_to_its_start_or_is_invalid(read_all, outline, tmp_path):
    [(_, why)] = read_all(CASES / "codex_history_base.jsonl").invalid
    assert "goes on from the session t1" in why
    days = [tmp_path / "sessions/2026/01" / day for day in ("01", "02")]
    for day in days:
        day.mkdir(parents=True)
    start = LOG_FORMS["codex"](chat("Plan.", "Four walls.", "Later.", "After the fork."), "t1")
    write_jsonl(days[0] / "rollout-1-t1.jsonl", start)
    fork = shutil.copy(CASES / "codex_history_base.jsonl", days[1] / "rollout-2-t3.jsonl")
    assert outline(read_all(fork)) == [
        "s:Be a coder. u:Plan. -:Four walls. u:And paint it. a:I painted the four walls we planned."
    ]


def test_terminus_is_shown_the_summary_and_questions_of_its_handoff(read_all, outline, tmp_path):
    log = json.loads((CASES / "atif_terminus_summarized.json").read_bytes())
    [boundary] = [step for step in log["steps"] if "context_management" in step.get("extra", ())]
    reference = {"trajectory_path": "trajectory.summarization-1-questions.json"}
    boundary["observation"] = {"results": [{"subagent_trajectory_ref": [reference]}]}
    (tmp_path / "trajectory.json").write_text(json.dumps(log))
    asked = LOG_FORMS["atif"](chat("The summary.", "My questions."), "q")
    (tmp_path / reference["trajectory_path"]).write_text(json.dumps(asked))
    assert outline(read_all(tmp_path / "trajectory.json"))[1].startswith(
        f"{TASK} u:The summary. -:My questions. u:Answers"
    )


def test_a_log_in_which_no_event_has_a_parent_is_read_in_file_order(read_log, outline):
    log = LOG_FORMS["claude_code"](chat("Q1", "A1", "Q2", "A2"), "s")
    assert outline(read_log([e | {"parentUuid": None} for e in log])) == ["u:Q1 a:A1 u:Q2 a:A2"]


@pytest.mark.parametrize(("name", "others"), [("claude_folder", 3), ("harbor_job", 2)])
def test_the_files_beside_logs_are_counted_and_left_out(built, name, others):
    report, _ = built(CASES / name)
    assert report.rows_kept == 1
    assert sum(each.files for each in report.sources[0].files_left_out) == others


def test_where_chooses_trials_by_their_reward(built, tmp_path):
    job = shutil.copytree(CASES / "harbor_job", tmp_path / "job")
    failed = shutil.copytree(job / "trial1", job / "trial2")
    result = {"task_name": "pump", "verifier_result": {"rewards": {"reward": 0}}}
    (failed / "result.json").write_text(json.dumps(result))
    _, output = built(job, where="reward == 1")
    [dropped] = read_dropped(output)
    assert (dropped["reason"], "trial2" in dropped["file"]) == ("filtered", True)


def test_aiders_history_is_not_taken_for_text(built, tmp_path):
    history = tmp_path / ".aider.chat.history.md"
    history.write_text("\n# aider chat started at 2026-01-01 10:00:00\n\n#### Hi\n\nHello.\n")
    with pytest.raises(TokenmillError, match="Aider"):
        built(history)


def inserted(log, at, event):
    return [*log[:at], event, *log[at:]]


def with_unknown(form):
    """A chat of two turns, in which the model saw something unknown before its second answer."""
    log = LOG_FORMS[form](chat("Q1", "A1", "Q2", "A2"), "run")
    match form:
        case "codex":
            item = {"timestamp": STAMP, "type": "response_item", "payload": {"type": "novelty"}}
            return inserted(log, 4, item)
        case "claude_stream":
            return inserted(log, 3, log[1] | {"type": "novelty"})
        case "gemini_cli":
            return inserted(log, 3, {"id": "x", "type": "novelty"})
        case "pi":
            log[3]["type"] = "novelty"
        case "openhands_events":
            log[3]["kind"] = "noveltyEvent"
        case "opencode":
            log["messages"][2]["parts"].append({"type": "novelty"})
        case "chatgpt":
            log["mapping"]["00000002"]["message"]["content"]["content_type"] = "novelty"
    return log


@pytest.mark.parametrize(
    "form",
    ["codex", "claude_stream", "gemini_cli", "pi", "openhands_events", "opencode", "chatgpt"],
)
def test_an_answer_after_something_unknown_is_marked_with_its_name(read_log, form):
    [row] = read_log(with_unknown(form)).values
    answers = [m for m in row["messages"] if m["role"] == "assistant"]
    assert "missing_context" not in answers[0]
    assert "novelty" in answers[-1]["missing_context"]


def test_pi_follows_the_last_branch_and_restarts_at_a_compaction(read_log, outline):
    header, *entries = LOG_FORMS["pi"](chat("Q1", "A1", "Q2", "Old", "Q3", "A3"), "run")
    again = entries[3] | {"id": "again", "message": {"role": "assistant", "content": "New"}}
    summary = {"type": "compaction", "id": "sum", "parentId": "again", "summary": "S"}
    entries[4]["parentId"] = "sum"
    kept = summary | {"firstKeptEntryId": entries[2]["id"]}
    rows = read_log([header, *entries[:4], again, kept, *entries[4:]])
    assert outline(rows) == [
        "u:Q1 a:A1 u:Q2 a:New",
        "u:<summary>\nS\n</summary> u:Q2 -:New u:Q3 a:A3",
    ]
    assert rows.events["abandoned"] == 1


def test_gemini_cli_drops_what_was_rewound_and_keeps_a_messages_last_version(read_log, outline):
    header, *said = LOG_FORMS["gemini_cli"](chat("Q1", "Draft", "Q2", "Old", "Q3", "A3"), "run")
    log = [header, *said[:2], said[1] | {"content": "A1"}, *said[2:4], {"$rewindTo": "2"}]
    assert outline(read_log([*log, *said[4:]])) == ["u:Q1 a:A1 u:Q3 a:A3"]


def test_opencode_drops_errors_and_what_was_reverted(read_log, outline):
    log = LOG_FORMS["opencode"](chat("Q1", "Failed", "Q2", "A2", "Q3", "Undone"), "run")
    log["messages"][1]["info"]["error"] = {"name": "APIError"}
    log["info"]["revert"] = {"messageID": "msg_4"}
    assert outline(read_log(log)) == ["u:Q1 u:Q2 a:A2"]


def test_chatgpt_is_read_along_the_branch_that_was_kept(read_log, outline):
    log = LOG_FORMS["chatgpt"](chat("Q1", "Kept"), "run")
    other = json.loads(json.dumps(log["mapping"]["00000001"]).replace("Kept", "Regenerated"))
    log["mapping"]["later"] = other
    rows = read_log(log)
    assert (outline(rows), rows.events) == (["u:Q1 a:Kept"], {"abandoned": 1})


def test_a_streams_subagent_is_a_side_chain(read_log, outline):
    main = LOG_FORMS["claude_stream"](chat("Q1", "A1"), "run")
    _, question, answer = LOG_FORMS["claude_stream"](chat("Search.", "Found."), "run")
    answer["message"]["id"] = "inner"
    inner = [event | {"parent_tool_use_id": "c"} for event in (question, answer)]
    rows = read_log([*main[:2], *inner, main[2]])
    assert outline(rows) == ["u:Q1 a:A1", "u:Search. a:Found."]
    assert [row["side_chain"] for row in rows.values] == [False, True]


def test_the_calls_of_a_trace_train_each_answer_once(built, tmp_path):
    texts = ["Q1", "A1", "Q2", "A2", "Q3", "A3"]
    calls = (LOG_FORMS["langfuse"](chat(*texts[:end]), "run") for end in (2, 4, 6))
    spans = [call["observations"][0] | {"id": f"{n}"} for n, call in enumerate(calls)]
    spans.append(spans[0] | {"id": "other", "type": "SPAN"})
    report, _ = built(write_jsonl(tmp_path / "spans.jsonl", spans))
    assert (report.answers.trained, report.sources[0].log_events) == (3, {"span/span": 1})


def test_openinference_attributes_are_read(read_log, outline):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Tide?",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "tide",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": "{}",
        "llm.tools.0.tool.json_schema": '{"type": "function", "function": {"name": "tide"}}',
    }
    rows = read_log({"context": {"trace_id": "1", "span_id": "2"}, "attributes": attributes})
    assert outline(rows) == ["u:Tide? a:[tide]"]
    assert rows.values[0]["tools"][0]["function"]["name"] == "tide"
