"""The agent traces in each API's form, beside OpenAI's chat form. Prints a Markdown table."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from contenders import time_tokenmill
from corpus import Corpus, Row, save
from families import family
from measure import table, table_line

from support.api_forms import FORMS, request_and_response

HEADER = [
    *("Form", "MB", "Seconds", "Speed against OpenAI's", "The same, without start-up"),
    "Tokens / trained against OpenAI's",
]


def _logged(row: Row) -> Row:
    """A request with its response, as a proxy logs them."""
    return dict(zip(("request", "response"), request_and_response(row, "openai"), strict=True))


CONVERTERS = {"openai": lambda row: row, **FORMS, "request-and-response": _logged}


def _portable(row: Row) -> Row:
    """Without what only OpenAI's form can say: an id, and a developer's message."""
    messages = [m for m in row["messages"] if m["role"] != "developer"]
    return {"messages": messages, "tools": row.get("tools")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, others = parser.add_argument, list(CONVERTERS)[1:]
    add("data", type=Path, help="the folder with agents/")
    add("--forms", nargs="+", choices=others, default=others)
    add("--runs", type=int, default=3, help="the median is shown")
    add("--most", type=float, default=float("inf"), metavar="MB", help="use only this much data")
    given = parser.parse_args()
    print(table(HEADER, []), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        traces = Corpus(given.data, Path(folder)).input("agents", given.most)
        rows, figures = list(map(_portable, traces.rows())), {}
        for form in ["openai", *given.forms]:
            converted = list(map(CONVERTERS[form], rows))
            small, large = (
                replace(save(part, Path(folder, f"{name}.jsonl")), is_packed=False)
                for name, part in (("small", converted[: len(rows) // 8 + 1]), ("large", converted))
            )
            figures[form] = time_tokenmill(
                family("qwen3"), small, large, given.runs, "--history", "keep"
            )
            base, own = figures["openai"], figures[form]
            # Forms differ in size, so compare seconds for the same chats, and not MB/s.
            extra = [each.large.seconds - each.small.seconds for each in (base, own)]
            cells = [form, f"{own.large.megabytes:.0f}", f"{own.large.seconds:.2f}"]
            cells.append(f"{base.large.seconds / own.large.seconds:.2f}×")
            cells.append(f"{extra[0] / extra[1]:.2f}×" if base.steady and own.steady else "?")
            print(table_line([*cells, own.large.made.against(base.large.made)]), flush=True)


if __name__ == "__main__":
    main()
