"""`tokenmill show`."""

import sys
from itertools import chain, islice

import click

from tokenmill._base.errors import UsageError
from tokenmill._views.passage import key_line
from tokenmill._views.terminal import Terminal


@click.command(short_help="Print rows of a built dataset as text.")
@click.argument("folder")
@click.argument("rows", nargs=-1, type=int)
@click.option(
    "--origin",
    multiple=True,
    metavar="FILE:LINE",
    help="Show the samples that came from this input row.",
)
@click.option(
    "--random",
    "count",
    type=click.IntRange(min=1),
    is_flag=False,
    flag_value=1,
    metavar="[N]",
    help="Show one row, or N, chosen at random.",
)
@click.option("--seed", type=int, metavar="N", help="Seed --random, to get the same rows again.")
@click.option(
    "--split", metavar="NAME", help="The split to read. Default: train, or all for a search."
)
@click.option("--grep", default="", metavar="TEXT", help="Show the samples that hold this phrase.")
@click.option("--source", default="", metavar="NAME", help="Show the samples of this source.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=10,
    metavar="N",
    help="The most samples that --grep and --source show, or 0 for all. Default: 10.",
)
@click.option("--full", is_flag=True, help="Do not fold long tool results.")
@click.option(
    "--tokens", is_flag=True, help="Show a table of each token's position, id, label and text."
)
@click.option("--json", "as_json", is_flag=True, help="Print only the rows, as JSON.")
def show(
    folder: str,
    rows: tuple[int, ...],
    origin: tuple[str, ...],
    count: int | None,
    seed: int | None,
    split: str | None,
    grep: str,
    source: str,
    limit: int,
    full: bool,
    tokens: bool,
    as_json: bool,
) -> None:
    """Print ROWS of the dataset in FOLDER, with trained tokens marked. Rows count from 0.

    FOLDER may be a URL in a store, such as s3://bucket/out.

    \b
    tokenmill show out 0 17
    tokenmill show out --grep "rm -rf" --source runs
    tokenmill show out --origin chats.jsonl:812 --tokens
    """
    from tokenmill._base.json_text import compact_json
    from tokenmill._inspect.search import Filters, matching_rows
    from tokenmill._inspect.show import BuiltFolder
    from tokenmill._views.rows import row_as_json, row_lines

    built, terminal = BuiltFolder(folder), Terminal(sys.stdout)
    numbers = rows or (() if origin or count or grep or source else (0,))
    if (grep or source) and (rows or origin or count):
        raise UsageError(
            "--grep and --source search all rows", "Leave out the other choice of rows."
        )
    matches = (
        matching_rows(built, Filters(grep, source, split=split or ""))
        if grep or source
        else iter(())
    )
    found = chain(
        [built.row(split or "train", number) for number in numbers],
        built.at_random(split or "train", count, seed) if count else (),
        *(built.from_origin(place, split) for place in origin),
        islice(matches, limit or None),
    )
    if as_json:
        shown = [row_as_json(row, built) for row in found]
        sys.stdout.buffer.write(f"{compact_json(shown)}\n".encode())
        return
    for row in found:
        terminal.print(
            *row_lines(row, built, terminal, as_tokens=tokens, full=full, phrase=grep),
            "",
            wraps=False,
        )
    if next(matches, None):
        Terminal(sys.stderr).print(f"Those are the first {limit:,}. --limit 0 shows all.")
    if terminal.is_interactive and not tokens:
        terminal.print(key_line(terminal))
