"""The adaptations of docs/concepts/labels.md, written again for rows in OpenAI's form.

The oracle does not know which of them tokenmill chose, so it tries each combination that applies.
"""

import copy
import json
import re
from collections import Counter
from itertools import combinations, count, pairwise
from typing import NamedTuple

from labelling.oracle.chats import MARKER, Marker, markers_in

_INLINE = re.compile(r"<think>\n(.*)\n</think>\n\n(.*)", re.DOTALL)
_SWITCHES = [
    {"enable_thinking": True},
    {"thinking": True},
    {"reasoning_effort": "high"},
    {"thinking_mode": "thinking"},
]
_KINDS = {"system": "sys", "user": "ask", "assistant": "say", "tool": "got"}


class Variant(NamedTuple):
    codes: tuple[str, ...]
    # Its markers are numbered for its own messages.
    row: dict
    new_markers: dict[str, str]

    def renamed(self, text):
        return MARKER.sub(lambda found: self.new_markers.get(found[0], found[0]), text)


def _without_empty(messages):
    return [m for m in messages if m["role"] != "assistant" or markers_in(m)]


def _system_as_user(first):
    def change(messages):
        moves = (m["role"] == "system" and (n == 0) == first for n, m in enumerate(messages))
        return [
            m | {"role": "user"} if move else m for m, move in zip(messages, moves, strict=True)
        ]

    return change


def _joined(role, form=dict):
    def change(messages):
        made = []
        for message in messages:
            last = made[-1] if made else {}
            if last.get("role") == message["role"] == role and "tool_calls" not in last:
                made[-1] = _one_of(form(last), form(message))
            else:
                made.append(message)
        return made

    return change


def _apart(message):
    inline = _INLINE.fullmatch(message.get("content") or "")
    return message | {"reasoning_content": inline[1], "content": inline[2]} if inline else message


def _one_of(first, second):
    both = {k: v for k, v in (first | second).items() if k != "weight"}
    for key, gap in (("content", "\n\n"), ("reasoning_content", "\n")):
        if key in both:
            both[key] = gap.join(filter(None, (first.get(key), second.get(key))))
    return both | ({"weight": 0} if first.get("weight") == second.get("weight") == 0 else {})


def _one_call_a_turn(messages):
    results = {m["tool_call_id"]: m for m in messages if m["role"] == "tool"}
    made = []
    for message in messages:
        for number, call in enumerate(message.get("tool_calls", [])):
            bare = {key: message[key] for key in ("role", "weight") if key in message}
            made.append((bare if number else message) | {"tool_calls": [call]})
            made += [results[call["id"]]] if call["id"] in results else []
        if message["role"] != "tool" and "tool_calls" not in message:
            made.append(message)
    return made


def _text_in_reasoning(alone):
    def change(messages):
        made = []
        for given in messages:
            m = _apart(given)
            thought, text = m.get("reasoning_content"), m.get("content")
            if "tool_calls" in m and text and (thought or alone):
                given = m | {"reasoning_content": "\n\n".join(filter(None, (thought, text)))}
                del given["content"]
            made.append(given)
        return made

    return change


def _named_ids(messages):
    messages, numbers, ids = copy.deepcopy(messages), count(), {}
    for message in messages:
        for call in message.get("tool_calls", []):
            new = f"functions.{call['function']['name']}:{next(numbers)}"
            ids[call["id"]] = call["id"] = new
        if message["role"] == "tool":
            message["tool_call_id"] = ids[message["tool_call_id"]]
    return messages


def _named_results(messages):
    names = {c["id"]: c["function"]["name"] for m in messages for c in m.get("tool_calls", [])}
    return [m | {"name": names[m["tool_call_id"]]} if m["role"] == "tool" else m for m in messages]


_CHANGES = [
    ("empty_answer_removed", _without_empty),
    ("system_moved", _system_as_user(first=True)),
    ("system_moved", _system_as_user(first=False)),
    ("messages_joined", _joined("user")),
    ("messages_joined", _joined("assistant")),
    ("messages_joined", _joined("assistant", _apart)),
    ("calls_split", _one_call_a_turn),
    ("text_in_reasoning", _text_in_reasoning(alone=False)),
    ("text_in_reasoning", _text_in_reasoning(alone=True)),
    ("call_ids_given", _named_ids),
    ("results_named", _named_results),
]


def variants_of(template, row):
    """Yield the row as it is, and then as each combination adapts it, the smallest first."""
    given = row.get("chat_template_kwargs", {})
    reasons = any(marker.kind == "why" for marker in markers_in(row))
    switches = [s for s in _SWITCHES if reasons and s.keys() - given.keys() and min(s) in template]
    seen = set()
    for size in range(len(_CHANGES) + 1):
        for chosen in combinations(_CHANGES, size):
            steps = [row["messages"]]
            for _, change in chosen:
                steps.append(change(steps[-1]))
                if steps[-1] == steps[-2]:
                    break
            if any(a == b for a, b in pairwise(steps)) or (key := json.dumps(steps[-1])) in seen:
                continue
            seen.add(key)
            codes = tuple(dict.fromkeys(code for code, _ in chosen))
            variant = _renumbered(codes, row | {"messages": steps[-1]})
            for switch in switches:
                thinking = variant.row | {"chat_template_kwargs": given | switch}
                yield variant._replace(codes=(*codes, "thinking_on"), row=thinking)
            yield variant


def _renumbered(codes, row):
    if not codes:
        return Variant(codes, row, {})
    new, numbers = {}, Counter()
    for index, message in enumerate(row["messages"]):
        thought = markers_in(message.get("reasoning_content", ""))
        for marker in [*thought, *(m for m in markers_in(message) if m not in thought)]:
            kind = marker.kind if marker.kind in ("why", "arg") else _KINDS[message["role"]]
            kind = "why" if marker in thought else kind
            new[str(marker)] = str(Marker(kind, index, numbers[kind, index]))
            numbers[kind, index] += 1
    variant = Variant(codes, row, new)
    return variant._replace(row=json.loads(variant.renamed(json.dumps(row))))
