"""Builds generated chats under a template, and has the oracle judge the output and the report.

Run it to hunt for faults. It prints the smallest example of each kind, and who else has it:

    PYTHONPATH=tests python tests/labelling/oracle/sweep.py 'trl/qwen*' --chats 50 --seed 7
"""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from fnmatch import fnmatch
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from labelling.oracle.byte_tokenizer import byte_tokenizer
from labelling.oracle.chats import find_markers, long_chat, markers_in, short_chats
from labelling.oracle.judge import (
    Sample,
    judge_refusal,
    judge_samples,
    runs_of_one_answer,
    trained_answers,
)
from labelling.oracle.renderings import in_each_form
from labelling.oracle.special_tokens import (
    BOS,
    ENDS,
    EOS,
    NEXT_ROLES,
    PART_ENDS,
    PART_STARTS,
    SPECIAL,
    pieces,
)
from labelling.oracle.templates import published

import tokenmill
from support.tiny import read_dropped, read_origins, read_rows, write_jsonl

WARNINGS = ("prompt_not_followed", "history_differs", "template_drops_data")
DEPARTURES = (
    *("stop_token_added", "history_split", "reasoning_restored", "control_text", "calls_split"),
    *("prompt_restored", "call_joined", "messages_joined", "system_moved", "text_in_reasoning"),
)
# A warning names this many of its rows.
_FIRST_ROWS = 3
_OUTLINED = ("content", "reasoning_content", "weight")


class Finding(NamedTuple):
    kind: str
    detail: str
    row: dict
    samples: list[Sample]
    renderings: object

    def __str__(self):
        lines = [f"{self.kind}: {self.detail!r}", f"  chat: {_outline(self.row)}"]
        if variables := self.row.get("chat_template_kwargs"):
            lines.append(f"  with: {variables}")
        lines += [f"  sample: {_from_first_question(str(sample))}" for sample in self.samples]
        if self.renderings:
            last = max(n for n, m in enumerate(self.row["messages"]) if m["role"] == "assistant")
            lines.append(f"  last prompt: {_from_first_question(self.renderings.prompt(last))}")
            if self.renderings.whole() not in [sample.text for sample in self.samples]:
                lines.append(f"  whole: {_from_first_question(self.renderings.whole())}")
        return "\n".join(lines)


def _outline(row):
    """Each message's role and fields, without the text between a field's two markers."""
    outlines = []
    for message in row["messages"]:
        fields = [f"{key}={message[key]!r}" for key in _OUTLINED if key in message]
        fields += [
            f"call={call['function']['arguments']!r}" for call in message.get("tool_calls", [])
        ]
        outlines.append(f"{message['role']}({', '.join(fields)})")
    return _shortened(" ".join(outlines)) + (" and tools" if "tools" in row else "")


def _from_first_question(text):
    start = next((at for m, at, _ in find_markers(text or "") if m.kind == "ask"), 0)
    return repr(text and _shortened(text[start:]))


def _shortened(text):
    return re.sub(r"((?:sys|ask|say|got|why)\d+)x0q.{1,16}?\1x1q", r"\1", text, flags=re.DOTALL)


class Built(NamedTuple):
    # For each row, its samples, or else why it was refused.
    outcomes: list[list[Sample] | str]
    report: tokenmill.Report | None = None
    chat: tokenmill.ChatTokenizer | None = None
    # For each row, the window that each sample is in, and the answers that fit in none.
    windows: list[list[int]] | None = None
    too_long: list[set[int]] | None = None


@cache
def tokenizer_for(template):
    # Some templates join their special tokens from pieces, so those are seen only once rendered.
    blank = byte_tokenizer(template, [], eos=EOS, bos=BOS)
    texts = [
        form.whole() or "" for row in short_chats(0, 4)[1::2] for form in in_each_form(blank, row)
    ]
    special = SPECIAL.findall("\n".join([template, *texts]))
    tokenizer = byte_tokenizer(template, special, eos=EOS, bos=BOS)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


# The oracle judges how each row is labelled, so no answer may be left out for what it says.
AS_GIVEN = {
    "merge_prefixes": False,
    "allow": ["empty_answer", "looping_answer", "cut_off_answer"],
    "redact": "none",
}


def build(tokenizer, rows, *, declare_stops=False, **settings):
    """With `declare_stops`, the model lists its stop tokens. Otherwise it has only a plain EOS."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model, output = folder / "model", folder / "out"
        tokenizer.save_pretrained(model)
        if declare_stops:
            config = {"eos_token_id": _stop_ids(tokenizer)}
            (model / "generation_config.json").write_text(json.dumps(config))
        data = write_jsonl(folder / "chats.jsonl", rows)
        try:
            report = tokenmill.build(
                data, model=model, output=output, max_invalid=1, workers=1, **AS_GIVEN, **settings
            )
        except tokenmill.TokenmillError as error:
            return Built([f"the build failed: {error}"] * len(rows))
        outcomes, windows = [[] for _ in rows], [[] for _ in rows]
        for origin, sample in zip(read_origins(output), read_rows(output), strict=True):
            outcomes[origin["line"] - 1].append(_as_text(tokenizer, sample))
            windows[origin["line"] - 1].append(origin.get("window", 0))
        for dropped in read_dropped(output):
            outcomes[dropped["line"] - 1] = f"{dropped['reason']}: {dropped['detail']}"
        too_long, listed = [set() for _ in rows], output / "dropped_answers.jsonl"
        for answer in map(json.loads, listed.read_bytes().splitlines() if listed.exists() else []):
            too_long[answer["line"] - 1].add(answer["message"] - 1)
        return Built(outcomes, report, tokenmill.ChatTokenizer(model), windows, too_long)


def _stop_ids(tokenizer):
    added = tokenizer.get_added_vocab()
    has_parts = any(token in added for token in PART_STARTS)
    stops = [end for end in ENDS if end in added and not (has_parts and end in PART_ENDS)]
    return [added[stop] for stop in stops]


def _as_text(tokenizer, sample):
    ids, text, runs = sample["input_ids"], "", []
    pairs = zip(ids, sample["labels"], strict=True)
    for is_trained, run in groupby(pairs, key=lambda pair: pair[1] != -100):
        run_ids, labels = zip(*run, strict=True)
        part = tokenizer.backend_tokenizer.decode(run_ids, skip_special_tokens=False)
        if is_trained:
            assert labels == run_ids
            runs.append((len(text), len(text) + len(part)))
        text += part
    assert tokenizer.backend_tokenizer.encode(text).ids == ids
    return Sample(text, runs)


def examine(tokenizer, rows, built, history="auto"):
    """Every fault in the samples, in the refusals, and in what the report says of them."""
    findings, verdicts = [], {}

    def add(number, kind, detail, verdict):
        samples = [] if isinstance(built.outcomes[number], str) else built.outcomes[number]
        findings.append(Finding(kind, detail, rows[number], samples, verdict.renderings))

    for number, (row, outcome) in enumerate(zip(rows, built.outcomes, strict=True)):
        if isinstance(outcome, str):
            verdict = judge_refusal(tokenizer, row, outcome)
        else:
            verdict = verdicts[number] = judge_samples(tokenizer, row, outcome, history)
        for kind, detail in dict(reversed(verdict.faults)).items():
            add(number, kind, detail, verdict)
    if not verdicts:
        return findings

    sound = {number: verdict for number, verdict in verdicts.items() if not verdict.faults}
    for number, verdict in sound.items():
        for kind, detail in _wrong_stops(built.outcomes[number], built.report.stop_tokens).items():
            add(number, kind, detail, verdict)
        if wrong := _wrong_prompt(tokenizer, built.chat, rows[number], verdict):
            add(number, "the prompt for inference is not the one trained after", wrong, verdict)
    for code in WARNINGS:
        named, is_complete_to = _rows_named(built.report, code, len(rows))
        for number, verdict in sound.items():
            if number in named and code not in verdict.required | verdict.allowed:
                add(number, f"{code} is reported without need", "", verdict)
            if code in verdict.required and number not in named and number < is_complete_to:
                add(number, f"{code} is not reported", "", verdict)
    for code in DEPARTURES if len(sound) == len(verdicts) else ():
        required = [n for n, verdict in sound.items() if code in verdict.required]
        possible = [n for n, verdict in sound.items() if code in verdict.required | verdict.allowed]
        counted = built.report.departures.get(code, 0)
        if not len(required) <= counted <= len(possible):
            number = (possible or list(sound))[0]
            add(number, f"{code} is miscounted", f"{counted}, for rows {required}", sound[number])
    return findings


def _wrong_stops(samples, stop_tokens):
    """A server that stops at the report's stop tokens must get each answer whole, and no more."""
    wrong = {}
    for sample in samples:
        for start, end in runs_of_one_answer(sample):
            *body, last = pieces(sample.text[start:end])
            if early := set(body) & set(stop_tokens):
                wrong["a reported stop token is inside an answer"] = f"{early}"
            if last in ENDS + NEXT_ROLES and last not in stop_tokens:
                wrong["an answer's stop token is not reported"] = f"{last}, in {stop_tokens}"
    return wrong


def _wrong_prompt(tokenizer, chat, row, verdict):
    """What `ChatTokenizer.prompt` gives for the last trained answer, if that is not its prompt."""
    index, variant = trained_answers(row)[-1], verdict.variant
    first = markers_in(variant.renamed(json.dumps(row["messages"][index])))[:1]
    is_joined = (
        "messages_joined" in variant.codes and row["messages"][index - 1]["role"] == "assistant"
    )
    if variant.codes and (is_joined or not first):
        return None
    # A server must be told to think, since the first answer's reasoning is not known yet.
    variables = variant.row.get("chat_template_kwargs")
    try:
        ids = chat.prompt(row["messages"][:index], row.get("tools"), template_arg=variables)
    except tokenmill.TokenmillError as error:
        return str(error)
    text = variant.renamed(tokenizer.backend_tokenizer.decode(ids, skip_special_tokens=False))
    expected = verdict.renderings.prompt(first[0].message if variant.codes else index)
    return None if text == expected else text


def _rows_named(report, code, row_count):
    """The rows that warnings with this code name, and the row up to which they name every one."""
    named, is_complete_to = set(), row_count
    for warning in report.warnings + report.notes:
        if warning.code == code:
            numbers = [int(place.rpartition(":")[2]) - 1 for place in warning.first]
            named.update(numbers)
            if len(numbers) >= _FIRST_ROWS:
                is_complete_to = min(is_complete_to, max(numbers))
    return named, is_complete_to


def findings_under(template, rows, *, history="auto", only_last=False, **settings):
    tokenizer = tokenizer_for(template)
    if only_last:
        settings["train_on"], rows = "last", [_with_weights(row, None) for row in rows]
    built = build(tokenizer, rows, history=history, **settings)
    # The oracle is told which answers to expect by their weights.
    expected = [_with_weights(row, 0) for row in rows] if only_last else rows
    return examine(tokenizer, expected, built, history)


def _with_weights(row, weight):
    """The row with this weight on each answer but the last, or with no weights."""
    messages = [{k: v for k, v in message.items() if k != "weight"} for message in row["messages"]]
    if weight is not None:
        for message in [m for m in messages if m["role"] == "assistant"][:-1]:
            message["weight"] = weight
    return row | {"messages": messages}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], help="of templates' names, or Jinja files")
    add("--chats", type=int, default=12, help="short chats for each template")
    add("--long", type=int, nargs="*", default=[], metavar="MESSAGES", help="long chats too")
    add("--seed", type=int, default=0)
    add("--history", choices=["auto", "split"], default="auto")
    add("--declare-stops", action="store_true", help="in the model's generation_config.json")
    add("--only-last", action="store_true", help="build with --train-on last")
    add("--examples", type=int, default=1, help="templates to show for each kind")
    given = parser.parse_args()
    settings = {name: getattr(given, name) for name in ("history", "declare_stops", "only_last")}
    kinds = defaultdict(lambda: defaultdict(list))
    files = {p: Path(p).read_text("utf-8") for p in given.patterns if p.endswith(".jinja")}
    for name, template in (files or published()).items():
        if any(fnmatch(name, pattern) for pattern in given.patterns):
            seed = f"{given.seed} {name}"
            rows = short_chats(seed, given.chats)
            rows += [long_chat(seed, n, calls) for n in given.long for calls in (0.95, 0)]
            for finding in findings_under(template, rows, **settings):
                kinds[finding.kind][name].append(finding)
    for kind, templates in kinds.items():
        print(f"\n## {kind}: {' '.join(templates)}")
        smallest = [(min(found, key=_size), name) for name, found in templates.items()]
        for finding, name in sorted(smallest, key=lambda pair: _size(pair[0]))[: given.examples]:
            print(f"{name}: {finding}")
    raise SystemExit(bool(kinds))


def _size(finding):
    return len(json.dumps(finding.row["messages"]))


if __name__ == "__main__":
    main()
