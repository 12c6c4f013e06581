"""The agent traces in each API's form and as each tool's logs, beside OpenAI's chat form."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from contenders import time_tokenmill
from corpus import Corpus, Input, Row, save
from families import family
from measure import table, table_line

from support.api_forms import FORMS, request_and_response
from support.log_forms import LOG_FORMS, save_log

HEADER = [
    *("Form", "MB", "Seconds", "Speed against OpenAI's", "The same, without start-up"),
    "Tokens / trained against OpenAI's",
]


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
        return replace(save(map(CONVERTERS[form], rows), place / "rows.jsonl"), is_packed=False)
    for number, row in enumerate(rows):
        save_log(LOG_FORMS[form](row, f"run{number}"), place / f"run{number}")
    return Input(place, is_text=False, is_packed=False)


def _compare(rows: list[Row], forms: list[str], runs: int) -> None:
    figures = {}
    for form in ["openai", *forms] if forms else ():
        with tempfile.TemporaryDirectory() as folder:
            small = _saved(rows[: len(rows) // 8 + 1], form, Path(folder, "small"))
            large = _saved(rows, form, Path(folder, "large"))
            figures[form] = time_tokenmill(family("qwen3"), small, large, runs, "--history", "keep")
        base, own = figures["openai"], figures[form]
        # Forms differ in size, so compare seconds for the same chats, and not MB/s.
        extra = [each.large.seconds - each.small.seconds for each in (base, own)]
        cells = [form, f"{own.large.megabytes:.0f}", f"{own.large.seconds:.2f}"]
        cells.append(f"{base.large.seconds / own.large.seconds:.2f}×")
        cells.append(f"{extra[0] / extra[1]:.2f}×" if base.steady and own.steady else "?")
        print(table_line([*cells, own.large.made.against(base.large.made)]), flush=True)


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
