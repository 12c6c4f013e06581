"""The agent traces in each API's form and as each tool's logs, beside OpenAI's chat form."""

import argparse
import tempfile
from pathlib import Path

from corpus import Corpus, Input, Row, save
from families import family
from measure import build, in_turns, table, table_line

from support.api_forms import FORMS, request_and_response
from support.log_forms import LOG_FORMS, save_log

HEADER = ["Form", "MB", "Seconds", "Speed against OpenAI's", "Trained tokens against OpenAI's"]


def _logged(row: Row) -> Row:
    """A request with its response, as a proxy logs them."""
    return dict(zip(("request", "response"), request_and_response(row, "openai"), strict=True))


CONVERTERS = {"openai": lambda row: row, **FORMS, "request-and-response": _logged}


def _portable(row: Row) -> Row:
    """Leave out what only OpenAI's form can say: an id, and a developer's message."""
    messages = [m for m in row["messages"] if m["role"] != "developer"]
    return {"messages": messages, "tools": row.get("tools")}


def _loggable(row: Row) -> Row:
    """Leave out what some logs have no place for, and end at the last answer without a call."""
    messages = [m for m in row["messages"] if m["role"] != "system"]
    while messages and (messages[-1]["role"] != "assistant" or messages[-1].get("tool_calls")):
        messages.pop()
    return {"messages": messages}


def _has_every_result(row: Row) -> bool:
    calls = [call["id"] for m in row["messages"] for call in m.get("tool_calls") or ()]
    results = [m["tool_call_id"] for m in row["messages"] if m["role"] == "tool"]
    return bool(row["messages"]) and calls == results and len(set(calls)) == len(calls)


def _saved(rows: list[Row], form: str, place: Path) -> Input:
    """An API's form is one file with a row for each chat. Logs are a file for each."""
    place.mkdir()
    if form not in LOG_FORMS:
        return save(map(CONVERTERS[form], rows), place / "rows.jsonl")
    for number, row in enumerate(rows):
        save_log(LOG_FORMS[form](row, f"run{number}"), place / f"run{number}")
    return Input(place)


def _compare(rows: list[Row], forms: list[str], runs: int) -> None:
    options = ["--model", family("qwen3").folder, "--history", "keep"]
    with tempfile.TemporaryDirectory() as name:
        saved = {form: _saved(rows, form, Path(name, form)) for form in ["openai", *forms]}
        builds = {form: build(own.path, Path(name, "out"), *options) for form, own in saved.items()}
        timed = in_turns(builds, runs)
        for form, own in timed.items():
            # Forms differ in size, so compare seconds for the same chats, and not MB/s.
            base = timed["openai"]
            trained = own.result["trained_tokens"] / base.result["trained_tokens"] - 1
            cells = [form, f"{saved[form].megabytes:.0f}", f"{own.seconds:.2f}"]
            print(table_line([*cells, f"{base.seconds / own.seconds:.2f}×", f"{trained:+.1%}"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, others = parser.add_argument, [*list(CONVERTERS)[1:], *LOG_FORMS]
    add("data", type=Path, help="the folder with agents/")
    add("--forms", nargs="+", choices=others, default=others)
    add("--runs", type=int, default=3, help="the median is shown")
    add("--most", type=float, default=float("inf"), metavar="MB", help="use only this much data")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        traces = Corpus(given.data, Path(folder)).input("agents", given.most)
        rows = list(map(_portable, traces.rows()))
    print(table(HEADER, []), flush=True)
    _compare(rows, [form for form in given.forms if form not in LOG_FORMS], given.runs)
    loggable = list(filter(_has_every_result, map(_loggable, rows)))
    _compare(loggable, [form for form in given.forms if form in LOG_FORMS], given.runs)


if __name__ == "__main__":
    main()
