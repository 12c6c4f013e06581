"""Generates runs with a marker word in each answer, and logs them as proxies and agents do.

It shares no code with the build. It knows which answers are good, because it made them so.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

TOOLS = [{"type": "function", "function": {"name": "sh", "parameters": {"type": "object"}}}]
REFUSAL = "The user doesn't want to proceed with this tool use."
FAULTS = ("cut_off_answer", "looping_answer", "refused_call", "filtered", "failed")


@dataclass(eq=False)
class Step:
    """One call to the model. Steps form a tree, since a run may be retried or forked."""

    number: int
    parent: "Step | None"
    asked: dict
    calls: bool
    thinks: bool
    fault: str | None
    is_continued: bool = False

    @property
    def marker(self):
        return f"ANS{self.number}X"

    def path(self):
        return [*(self.parent.path() if self.parent else []), self]

    def answer(self, with_reasoning=True):
        text = f"{self.marker} " + "again and " * 30 * (self.fault == "looping_answer") + "done."
        message = {"role": "assistant", "content": text}
        if self.calls:
            function = {"name": "sh", "arguments": json.dumps({"run": text})}
            call = {"id": f"call_{self.number:012}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        if self.thinks and with_reasoning:
            message["reasoning_content"] = f"WHY{self.number}X"
        return message

    def reply(self, number):
        """Return the message that follows this step's answer."""
        if not self.calls:
            return {"role": "user", "content": f"Question {number}?"}
        text = REFUSAL if self.fault == "refused_call" else f"Result {self.number}."
        result = {"role": "tool", "tool_call_id": f"call_{self.number:012}", "content": text}
        return result | {"is_error": True} if self.fault == "failed" else result

    def reason(self, masks_failures):
        """Say why it must not be trained. A call's outcome is known only if the run went on."""
        if self.fault == "failed":
            return "masked" if masks_failures and self.is_continued else None
        return None if self.fault == "refused_call" and not self.is_continued else self.fault


def make_steps(draw, runs=8, faults=FAULTS):
    steps = []
    for run in range(runs):
        own = []
        for _ in range(draw.randint(1, 9)):
            # Most steps go on from the latest. The others are retries and forks.
            parent = (own[-1] if draw.random() < 0.75 else draw.choice(own)) if own else None
            number, fault = len(steps) + len(own), draw.choice([*faults, *[None] * 12])
            asked = parent.reply(number) if parent else {"role": "user", "content": f"Task {run}."}
            calls = fault in ("refused_call", "failed") or (not fault and draw.random() < 0.4)
            # The reasoning before a failed call is still trained, and has a test of its own.
            thinks = draw.random() < 0.5 and fault != "failed"
            own.append(Step(number, parent, asked, calls, thinks, fault))
            if parent:
                parent.is_continued = True
        steps += own
    return steps


def proxy_log(steps, *, keeps_reasoning=False, has_clock=False):
    """Give a row for each request. With `has_clock`, the system prompt differs in each."""
    rows = []
    for step in steps:
        messages = [{"role": "system", "content": f"It is {step.number * has_clock} o'clock."}]
        for earlier in step.path()[:-1]:
            messages += [earlier.asked, earlier.answer(keeps_reasoning)]
        ending = "length" if step.fault == "cut_off_answer" else "stop"
        choice = {"message": step.answer() | {"refusal": None}, "finish_reason": ending}
        request = {"messages": [*messages, step.asked], "tools": TOOLS}
        reward = int(step.fault != "filtered")
        rows.append({"request": request, "response": {"choices": [choice]}, "reward": reward})
    return rows


def flattened_log(steps, **how):
    """Give a proxy's log in which each response was appended to its request's messages."""
    return [
        {"messages": [*row["request"]["messages"], choice["message"]], "tools": TOOLS}
        | {"finish_reason": choice["finish_reason"], "reward": row["reward"]}
        for row in proxy_log(steps, **how)
        for choice in row["response"]["choices"]
    ]


def claude_code_logs(steps):
    """Give the events of one session for each leaf. A fork repeats its parent's."""
    logs = []
    for leaf in (step for step in steps if not step.is_continued):
        messages = []
        for step in leaf.path():
            asked, answer = step.asked, step.answer()
            said = asked["content"]
            if asked["role"] == "tool":
                result = {"type": "tool_result", "tool_use_id": asked["tool_call_id"]}
                said = [result | {"content": said, "is_error": asked.get("is_error", False)}]
            blocks = [{"type": "thinking", "thinking": f"WHY{step.number}X"}] * step.thinks
            for call in answer.get("tool_calls", []):
                arguments = json.loads(call["function"]["arguments"])
                blocks += [{"type": "tool_use", "id": call["id"], "name": "sh", "input": arguments}]
            blocks += [{"type": "text", "text": answer["content"]}] * (not step.calls)
            ending = "max_tokens" if step.fault == "cut_off_answer" else None
            messages += [
                {"role": "user", "content": said},
                {"role": "assistant", "content": blocks, "stop_reason": ending},
            ]
        session = {"sessionId": f"s{leaf.number}", "reward": 1}
        logs.append(
            [
                session
                | {"type": message["role"], "message": message}
                | {"uuid": f"u{at}", "parentUuid": f"u{at - 1}" if at else None}
                for at, message in enumerate(messages)
            ]
        )
    return logs


def scatter(rows, draw):
    """Shuffle the rows into several files."""
    rows = draw.sample(rows, len(rows))
    count = draw.randint(1, min(5, len(rows)))
    return [rows[start::count] for start in range(count)]


def save(files, folder):
    folder.mkdir()
    for number, rows in enumerate(files):
        (folder / f"{number:03}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))
    return folder


def words_in(output, split, column="labels"):
    """Count the markers of answers and of reasoning, in the trained tokens or in all."""
    vocabulary = json.loads((output / "tokenizer" / "tokenizer.json").read_bytes())["model"][
        "vocab"
    ]
    pieces = {number: piece for piece, number in vocabulary.items()}
    found = Counter()
    for shard in (output / split).glob("*.arrow"):
        for ids in pa.ipc.open_stream(shard).read_all()[column].to_pylist():
            text = "".join(pieces.get(number, " ") for number in ids)
            found.update(re.findall(r"(?:ANS|WHY)\d+X", text))
    return found
