"""Each option that a message suggests is pasted back, for the input that caused the message."""

import json
import re
import shlex
from pathlib import Path

import pytest

from support.tiny import TINY_MODEL, chat, turns, write_jsonl

OPTION = re.compile(
    r"--chosen-only|--(?:allow|column|role|schema|group-by|tools) (?:'[^']*'|[^\s,;]+)"
)
QA = {"question": "Tide?", "answer": "High."}
ASK, ANSWER = turns("Tide?", "High.")
CALLS = {"role": "assistant", "tool_calls": [{"name": "tide", "arguments": {}}]}
HH = "\n\nHuman: Tide?\n\nAssistant: "
SPOKEN = [{"chat id": 1, "role": m["role"], "text": m["content"]} for m in (ASK, ANSWER)]

# The rows, what the user puts in place of capitals, and which suggested options go together.
CASES = {
    "unused column": ([QA | {"harbour's notes": "Ayr"}], {"FIELD": "input"}, [[0], [1]]),
    "unused key": ([{"messages": [ASK, ANSWER | {"my note": "Ayr"}]}], {}, [[0]]),
    "no content": ([{"messages": [ASK, {"role": "assistant", "said it": "High."}]}], {}, [[0]]),
    "empty answer": ([{"messages": [ASK, ANSWER | {"content": "", "acts": "go()"}]}], {}, [[0, 1]]),
    "no role": ([{"messages": [ASK, {"who": "gpt", "content": "x"}]}], {"KEY": "who"}, [[0]]),
    "unknown role": ([{"messages": [ASK, ANSWER | {"role": "Ayr's (bot)"}]}], {}, [[0]]),
    "two readings": ([{"problem": "?", "solution": 1, "Answer ": 2}], {}, [[0, 1, 2], [3, 4, 5]]),
    "no shape": (
        [{"F": "Tide?", "G": "High."}],
        {"prompt=NAME": "prompt=F", "NAME": "G"},
        [[0, 1]],
    ),
    "half a mark": ([{"messages": [ASK, ANSWER | {"loss_scale": 0.5}]}], {}, [[0]]),
    "mask of tokens": ([chat("Tide?", "High.") | {"Loss Mask": [0, 0, 1]}], {}, [[0]]),
    "message a row": (SPOKEN, {}, [[0], [1]]),
    "zero label": ([chat("Tide?", "High.") | {"label": 0}], {}, [[1], [2]]),
    "bad label": ([chat("Tide?", "High.") | {"kto_tag": "fine"}], {}, [[0]]),
    "transcript pair": ([{"chosen": f"{HH}High.", "rejected": f"{HH}No."}], {}, [[0]]),
    "transcript prompt": ([{"prompt": HH, "chosen": "High.", "rejected": "No."}], {}, [[0]]),
    "transcript completion": ([{"prompt": HH, "completion": "High."}], {}, [[0]]),
    "transcript text": ([{"text": f"{HH}High."}], {}, [[0]]),
    "trajectories": (
        [{"prompt": [ASK], "chosen": [ANSWER, ASK, ANSWER], "rejected": [CALLS]}],
        {},
        [[0]],
    ),
    "pair's prompt": (
        [{"Frage": "Tide?", "chosen": "High.", "rejected": "Low."}],
        {"NAME": "Frage"},
        [[0]],
    ),
    "second prompt": (
        [{"prompt": "Wind?", "chosen": [ASK, ANSWER], "rejected": [ASK, CALLS]}],
        {"NAME": "prompt"},
        [[0]],
    ),
    "unknown response": (
        [{"request": {"messages": [ASK]}, "response": {"said": "High."}}],
        {"PATH": "response.said"},
        [[0]],
    ),
    "log without tools": (
        [{"log_format": "x", "messages": [*turns("Tide?", system="Be brief."), CALLS]}],
        {"FILE": "tools.json"},
        [[0]],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_suggested_option_works(command, case):
    rows, placeholders, groups = CASES[case]
    write_jsonl(Path("a.jsonl"), rows)
    Path("tools.json").write_text(json.dumps([{"name": "tide"}]))
    check = ["check", "a.jsonl", "--model", TINY_MODEL, "--json"]
    first = command(*check)
    said = " ".join(w["message"] for w in json.loads(first.out)["warnings"]) if first.out else ""
    said = said or first.err
    options = [found.removesuffix(".") for found in OPTION.findall(said.replace("'\"'\"'", "\0"))]
    for group in groups:
        typed = " ".join(options[n] for n in group).replace("\0", "'\"'\"'")
        for placeholder, value in placeholders.items():
            typed = typed.replace(placeholder, value)
        then = command(*check, *shlex.split(typed))
        assert then.status == 0, (typed, then.err)
        report = json.loads(then.out)
        assert report["rows_kept"] == report["rows_read"] > 0
        assert [w for w in report["warnings"] if w["message"] in said] == [], typed
