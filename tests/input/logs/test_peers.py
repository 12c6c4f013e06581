"""Each tool writes a log with a scripted model, or reads a log that we also read."""

import json
import random
from pathlib import Path

import pytest

from support.log_forms import LOG_FORMS
from support.peers import run_apart
from support.tiny import chat, write_jsonl

pytestmark = pytest.mark.peers

WRITERS = Path(__file__).parent / "writers"
TELEMETRY = [
    *("opentelemetry-util-genai==1.3b0", "opentelemetry-sdk"),
    "opentelemetry-exporter-otlp-proto-common",
]


def gist(chat):
    return [
        (m.role, "".join(m.texts()), [(call.name, call.arguments) for call in m.tool_calls])
        for m in chat.messages
    ]


def test_openhands_events_and_completions_are_what_its_model_was_sent(chats_in, tmp_path):
    run_apart(["openhands-sdk==1.58.2"], WRITERS / "openhands_run.py", tmp_path)
    [sent] = chats_in(tmp_path / "sent.json")
    expected = [*gist(sent), ("assistant", "Low at six.", [])]
    [events] = chats_in(tmp_path / "conversations")
    longest = max(chats_in(tmp_path / "completions"), key=lambda chat: len(chat.messages))
    assert gist(events) == gist(longest) == expected
    for read in (events, longest):
        names = [[tool["function"]["name"] for tool in each.tools] for each in (read, sent)]
        assert names[0] == names[1]


def test_inspect_logs_give_the_solvers_chats_with_their_scores(read_all, outline, tmp_path):
    run_apart(["inspect-ai==0.3.299"], WRITERS / "inspect_run.py", tmp_path)
    for log_format in ("eval", "json"):
        rows = read_all(tmp_path / log_format)
        result = "The tide is high. " * 20
        assert sorted(zip(outline(rows), (row["score"] for row in rows.values), strict=True)) == [
            ("s:Be brief. u:Nowhere a:Looking.[tide] t:No such port. a:I cannot fi", 0),
            (
                f"s:Be brief. u:Oban a:Looking.[tide] t:{result} a:(Read it.)It is high.",
                1,
            ),
        ]


def test_spans_from_opentelemetrys_packages_are_read(read_all, outline, tmp_path):
    run_apart(TELEMETRY, WRITERS / "telemetry_run.py", tmp_path)
    for name in ("otlp.json", "printed.jsonl"):
        rows = read_all(tmp_path / name)
        assert outline(rows) == ["s:Be brief. u:Tide? a:[tide] t:high a:(Hm.)High."]
        assert rows.events == {"span": 1}


def test_a_trajectory_is_the_same_after_harbor_has_checked_and_saved_it(chats_in, tmp_path):
    ours = Path(__file__).parent / "cases" / "atif_from_harbor_claude_code.json"
    code = (
        "import json, sys; from harbor.models.trajectories import Trajectory as T; "
        "print(json.dumps(T.model_validate_json(open(sys.argv[1]).read()).to_json_dict()))"
    )
    (theirs := tmp_path / "t.json").write_text(run_apart(["harbor==0.26.0"], "-c", code, ours))
    assert list(map(gist, chats_in(theirs))) == list(map(gist, chats_in(ours)))


def test_the_branch_that_is_kept_is_the_one_that_claudes_sdk_reads(chats_in, tmp_path):
    (project := tmp_path / "projects" / "work").mkdir(parents=True)
    expected = {}
    for seed in range(40):
        draw, session = random.Random(seed), f"{seed:08}-0000-4000-8000-000000000000"
        log = LOG_FORMS["claude_code"](chat(*(f"text {n}" for n in range(12))), session)
        for at in range(2, 12, 2):
            # The user went back to an earlier answer.
            log[at]["parentUuid"] = log[draw.randrange(1, at, 2)]["uuid"]
        [read] = chats_in(write_jsonl(project / f"{session}.jsonl", log))
        expected[session] = [text for _, text, _ in gist(read)]
    code = (
        "import json, os, sys; os.environ['CLAUDE_CONFIG_DIR'] = sys.argv[1]; "
        "from claude_agent_sdk import get_session_messages as read; "
        "print(json.dumps({s: [m.message['content'][0]['text'] for m in read(s)] "
        "for s in sys.argv[2:]}))"
    )
    printed = run_apart(["claude-agent-sdk==0.2.205"], "-c", code, tmp_path, *expected)
    assert expected == json.loads(printed)
