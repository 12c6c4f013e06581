"""tokenmill beside other tools, for each tokenizer and kind of data. Prints a Markdown table."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from contenders import CORES, MAX_LENGTH, Figures, Peer, Refusal, time_encoder, time_tokenmill
from corpus import KINDS, Corpus
from families import NAMES, family
from measure import table, table_line
from options import shared_options

Result = TypeVar("Result")

HEADER = [
    *("Tokenizer", "Data", "tokenmill", "TRL", "LLaMA-Factory, or datatrove for text"),
    *("`datasets.map`", "Encoder alone, MB/s", "Their tokens / trained tokens against ours"),
]
KEY = f"""\
Each cell is whole-process seconds / steady-state MB/s / peak MB, packed to {MAX_LENGTH}.
Seconds and memory are for {{small:g}} MB (half that of short rows), on {CORES} cores.
No row is repeated, but tool calls repeat their turns' order and their tools' names, which flatters
every tool's caches a little.
"""


def main() -> None:
    parser = shared_options(__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="of data")
    parser.set_defaults(runs=2)
    given = parser.parse_args()
    print(KEY.format(small=given.small))
    print(table(HEADER, []), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        corpus = Corpus(given.data, Path(folder))
        for model in given.models:
            with ExitStack() as peers:
                peer = cache(partial(_start, peers, model))
                for kind in given.kinds:
                    cells = _row(model, kind, corpus, peer, given)
                    print(table_line([NAMES[model], KINDS[kind], *cells]), flush=True)


def _start(peers: ExitStack, model: str, name: str) -> Peer:
    return peers.enter_context(closing(Peer(name, family(model).folder)))


def _row(
    model: str, kind: str, corpus: Corpus, peer: Callable[[str], Peer], given: argparse.Namespace
) -> list[str]:
    chosen = family(model, has_tools=kind == "tools")
    # A megabyte of short rows takes every tool about twice as long.
    sizes = [size / 2 if kind == "short" else size for size in (given.small, given.large)]
    small, large = corpus.inputs(kind, sizes, chosen.takes_only_plain_tools)
    names = ["TRL", "datatrove" if small.is_text else "LLaMA-Factory", "datasets.map"]

    def unless_refused(name: str, run: Callable[[], Result]) -> Result | None:
        try:
            return run()
        except Refusal as refusal:
            print(f"{name} refused {model}, {kind}: {str(refusal)[:300]}", file=sys.stderr)
            return None

    ours = unless_refused("tokenmill", partial(time_tokenmill, chosen, small, large, given.runs))
    theirs = [
        unless_refused(name, partial(peer(name).figures, chosen, small, given.processes))
        for name in names
    ]
    cells = [_cell(figures) for figures in (ours, *theirs)]
    if not ours:
        return [*cells, "", ""]
    alone = unless_refused("the encoders", lambda: time_encoder(chosen, small, large, runs=1))
    work = [figures.whole.made.against(ours.whole.made) if figures else "" for figures in theirs]
    return [*cells, "{1:.0f} ({0})".format(*alone) if alone else "refused", "; ".join(work)]


def _cell(figures: Figures | None) -> str:
    if not figures:
        return "refused"
    steady = f"{figures.steady:.1f}" if figures.steady else "?"
    return f"{figures.whole.seconds:.1f} / {steady} / {figures.whole.peak_bytes / 1e6:,.0f}"


if __name__ == "__main__":
    main()
