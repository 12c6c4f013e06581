"""Judges `ChatTokenizer.extend` against transformers' rendering of the whole chat.

Each chat is cut wherever new messages follow an answer. The whole chat's text, up to the end of that
answer, stands for the sampled ids, and `extend` must give the rest. Run this file for the number of
templates that are served, and the reasons of the others:

    PYTHONPATH=tests python tests/labelling/oracle/rollouts.py 'trl/*' --chats 20 --seed 7
"""

import argparse
import re
from collections import defaultdict
from fnmatch import fnmatch
from itertools import groupby
from typing import NamedTuple

from labelling.oracle.chats import Habits, find_markers, generate, short_chats
from labelling.oracle.renderings import in_each_form
from labelling.oracle.special_tokens import ENDS, EOS, NEXT_ROLES, SPECIAL
from labelling.oracle.sweep import tokenizer_for
from labelling.oracle.templates import published

import tokenmill

_STOP = re.compile("|".join(map(re.escape, ENDS + NEXT_ROLES)))

KINDS = ("user", "named results", "unnamed results", "results after text", "user after a call")
# `extend` writes results as after a call. After a plain answer, the first of these templates leaves
# out the tag that opens them and the generation prompt, and the second leaves out the tool's name.
_KNOWN_DIFFERENCES = [
    ("llama.cpp/deepseek-ai-DeepSeek-V3.2", "results after text"),
    ("llama.cpp/upstage-Solar-Open-100B", "results after text"),
]


class Outcome(NamedTuple):
    kind: str
    refusal: str = ""
    fault: str = ""


def plain_chats(seed):
    """A chat for each of `KINDS`, with an earlier round."""

    def chat(length, **habits):
        return generate(seed, length, **Habits(**habits)._asdict())

    as_text = chat(4, calls=1)
    as_text["messages"][1] = {"role": "assistant", "content": "say1x0q say1x1q"}
    unanswered = chat(4, calls=1)
    unanswered["messages"][2] = {"role": "user", "content": "ask2x0q ask2x1q"}
    # Some templates render nothing without tools or reasoning.
    questions = chat(6, reasoning=1) | {"tools": as_text["tools"]}
    return [questions, chat(6, calls=1), chat(4, calls=1, names_results=False), as_text, unanswered]


def cuts(row):
    """The number of each answer that has new messages after it, and where those end."""
    at = 0
    for is_answer, run in groupby(row["messages"], lambda m: m["role"] == "assistant"):
        start, at = at, at + len(list(run))
        if start and not is_answer:
            yield start - 1, at


def outcomes_under(template, rows):
    tokenizer = tokenizer_for(template)
    chat = tokenmill.ChatTokenizer(tokenizer)
    return [
        outcome
        for row in rows
        for answer, end in cuts(row)
        if (outcome := _judge(tokenizer, chat, row, answer, end))
    ]


def faults_of(name, outcomes):
    return {
        o.kind: o.fault for o in outcomes if o.fault and (name, o.kind) not in _KNOWN_DIFFERENCES
    }


def _judge(tokenizer, chat, row, answer, end):
    new, variables = row["messages"][answer + 1 : end], row.get("chat_template_kwargs")
    kind = _kind(row["messages"][answer], new[0])
    backend = tokenizer.backend_tokenizer

    def extended(text):
        ids = backend.encode(text).ids
        result = chat.extend(ids, new, row.get("tools", []), template_arg=variables)
        assert result[: len(ids)] == ids
        return backend.decode(result, skip_special_tokens=False), result

    # The oracle does not know in which form tokenmill gives a template its data. Any may match.
    forms = in_each_form(tokenizer, row | {"messages": row["messages"][:end]})
    faults = []
    for whole in _distinct(form.prompt(end) for form in forms):
        cases = list(_cases(whole, answer, row["messages"][answer]))
        if kind in KINDS[-2:]:
            # Without their stop token, ids need not show whether they end in a call.
            cases = [case for case in cases if case[0] == "its stop"]
        if not cases:
            continue
        try:
            wrong = [
                f"{name}: {sampled[-60:]!r} got {text[len(sampled) :]!r}, "
                f"not {expected[len(sampled) :]!r}"
                for name, sampled, expected in cases
                for text, ids in [extended(sampled)]
                if ids != backend.encode(expected).ids
            ]
        except tokenmill.TokenmillError as error:
            return Outcome(kind, refusal=error.cause)
        if not wrong:
            return Outcome(kind)
        faults.append(wrong[0])
    return Outcome(kind, fault=faults[0]) if faults else None


def _kind(answer, following):
    if following["role"] != "tool":
        return "user after a call" if "tool_calls" in answer else "user"
    if "tool_calls" not in answer:
        return "results after text"
    return "named results" if "name" in following else "unnamed results"


def _distinct(texts):
    seen = {None}
    for text in texts:
        if text not in seen:
            seen.add(text)
            yield text


def _cases(whole, answer, message):
    """Each way in which sampling may have ended: its name, the text so far, and the right result."""
    markers = find_markers(whole)
    last_kind = "arg" if "tool_calls" in message else "say"
    own = [(m.kind, end) for m, _, end in markers if m.message == answer and m.kind != "def"]
    if last_kind not in dict(own):
        return
    end = max(end for _, end in own)
    if any(m.kind == "got" and m.message > answer for m, start, _ in markers if start < end):
        # The template moves the answer's text past the results, where no model can sample it.
        return
    limit = next((start for _, start, _ in markers if start >= end), len(whole))
    stop = _STOP.search(whole, end, limit)
    if last_kind == "say" and message["content"][-1:].strip():
        yield "no stop", whole[:end], whole
    if not stop:
        return
    yield "its stop", whole[: stop.end()], whole
    yield "stop left off", whole[: stop.start()], whole
    if following := SPECIAL.search(whole, stop.end(), limit):
        yield "the next header", whole[: following.end()], whole
    if stop[0] != EOS and not (following and following[0] == EOS):
        # Whitespace before a header may be the template's, unless the answer ends in some.
        has_own_spaces = last_kind == "say" and message["content"][-1:].isspace()
        if has_own_spaces and stop[0] in NEXT_ROLES:
            return
        sampled = whole[: stop.start()].rstrip()
        rest = whole[len(sampled) if stop[0] in NEXT_ROLES else stop.end() :]
        yield "another stop", sampled + EOS, sampled + EOS + rest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of templates' names")
    parser.add_argument("--chats", type=int, default=8, help="short chats for each template")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    verdicts, faults = defaultdict(lambda: defaultdict(list)), 0
    for name, template in published().items():
        if not any(fnmatch(name, pattern) for pattern in given.patterns):
            continue
        seed = f"{given.seed} {name}"
        rows = plain_chats(seed) + short_chats(seed, given.chats)[: given.chats]
        outcomes = outcomes_under(template, rows)
        for kind, fault in faults_of(name, outcomes).items():
            print(f"WRONG {name}, {kind}: {fault}", flush=True)
            faults += 1
        for kind in KINDS:
            # The first of each kind is from a plain chat.
            first = next((outcome for outcome in outcomes if outcome.kind == kind), None)
            verdict = (first.refusal or "served") if first else "no such chat can be rendered"
            verdicts[kind][verdict].append(name)
    for kind, by_verdict in verdicts.items():
        print(f"\n## {kind}")
        for verdict, names in sorted(by_verdict.items(), key=lambda pair: -len(pair[1])):
            print(f"{len(names)} {verdict}: {' '.join(names) if len(names) < 40 else '…'}")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
