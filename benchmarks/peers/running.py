"""Times a trainer's own preparation of the data, from the start of its process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from corpus import Input, Row, save
from families import Family
from measure import Failure, MemoryWatch, Run

from support.peers import LLAMAFACTORY, peer_environment

MAX_LENGTH = 4096
TRAINERS = ("LLaMA-Factory", "TRL")
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
_HERE = Path(__file__).parent


def run_trainer(name: str, family: Family, data: Input, max_length: int | None) -> Run:
    """Neither converting the data to the trainer's form nor counting its result is timed."""
    program, convert, variables = "with_trl", _for_datasets, dict(os.environ)
    if name != "TRL":
        program, convert = "with_llamafactory", _as_sharegpt
        variables = peer_environment("llamafactory", LLAMAFACTORY)
    variables |= _OFFLINE
    # This caches its bytecode.
    warm_up = [sys.executable, "-c", f"import os, {program}; os._exit(0)"]
    subprocess.run(warm_up, cwd=_HERE, env=variables, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        job = {
            "data": str(save(map(convert, data.rows()), Path(folder, "chats.jsonl")).path),
            "model": str(family.folder),
            "tagged_template": family.tagged_template,
            "llamafactory_template": family.llamafactory_template,
            "max_length": max_length,
            "processes": len(os.sched_getaffinity(0)),
            "folder": folder,
        }
        command = [sys.executable, _HERE / f"{program}.py", json.dumps(job)]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=variables) as peer:
            with MemoryWatch(peer.pid) as memory:
                peer.stdout.readline()
                seconds = time.perf_counter() - started
            counts = peer.stdout.readline()
        if not counts:
            log.seek(0)
            raise Failure([name], peer.returncode, log.read().decode())
    return Run(seconds, 0, memory.peak_bytes, json.loads(counts))


def _for_datasets(row: Row) -> Row:
    """With its tools as a JSON string, since `datasets` needs one type for a whole column."""
    messages = [
        message | {"role": "system"} if message["role"] == "developer" else message
        for message in row["messages"]
    ]
    return {"messages": messages} | ({"tools": _tools_as_text(row)} if "tools" in row else {})


def _tools_as_text(row: Row) -> str:
    tools = row.get("tools") or []
    return tools if isinstance(tools, str) else json.dumps(tools, ensure_ascii=False)


def _as_sharegpt(row: Row) -> Row:
    """LLaMA-Factory's form. It needs the two sides to alternate, so neighbours are joined."""
    system, turns = [], []
    for message in row["messages"]:
        role, text = message["role"], message["content"]
        if role in ("system", "developer"):
            system.append(text)
            continue
        speaker = {"user": "human", "assistant": "gpt", "tool": "observation"}[role]
        if calls := message.get("tool_calls"):
            speaker, text = "function_call", f"{text}<tool_call>{_calls_as_text(calls)}</tool_call>"
        if reasoning := message.get("reasoning_content"):
            text = f"<think>\n{reasoning}\n</think>\n\n{text}"
        if turns and (role == "assistant") == (turns[-1]["from"] in ("gpt", "function_call")):
            text = f"{turns.pop()['value']}\n{text}"
        turns.append({"from": speaker, "value": text})
    tools = _tools_as_text(row) if row.get("tools") else ""
    return {"conversations": turns, "system": "\n".join(system), "tools": tools}


def _calls_as_text(calls: list[Row]) -> str:
    functions = [call["function"] for call in calls]
    parsed = [
        f | {"arguments": json.loads(f["arguments"])} if isinstance(f["arguments"], str) else f
        for f in functions
    ]
    # An argument that spells </tool_call> must not end the block.
    return json.dumps(parsed).replace("<", "\\u003c")
