"""tokenmill beside other tools, for each tokenizer and kind of data. Prints a Markdown table."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path

from contenders import CORES, Figures, Peer, Refusal, Timing, time_tokenmill
from corpus import KINDS, Corpus
from families import NAMES, family
from measure import table, table_line

HEADER = [
    *("Tokenizer", "Data", "tokenmill", "TRL", "LLaMA-Factory, or datatrove for text"),
    *("`datasets.map`", "Their tokens / trained tokens against ours"),
]
KEY = f"""\
Each cell is whole-process seconds / steady-state MB/s / peak MB, on {CORES} cores.
Seconds and memory are for {{small:g}} MB, or half that of short rows.
"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder with bulk/ and shapes/")
    add("--models", nargs="+", choices=NAMES, default=list(NAMES), help="the tokenizers")
    add("--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="the kinds of data")
    add("--small", type=float, default=4, metavar="MB", help="the input that every tool gets")
    add("--large", type=float, default=40, metavar="MB", help="tokenmill's second input")
    add("--runs", type=int, default=3, help="tokenmill's runs on each input; the median is used")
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
    small, large = (corpus.input(kind, size, chosen.takes_only_plain_tools) for size in sizes)
    names = ["TRL", "datatrove" if small.is_text else "LLaMA-Factory", "datasets.map"]

    def unless_refused(name: str, run: Callable[[], Figures]) -> Figures | None:
        try:
            return run()
        except Refusal as refusal:
            print(f"{name} refused {model}, {kind}: {str(refusal)[:300]}", file=sys.stderr)
            return None

    ours = unless_refused("tokenmill", partial(time_tokenmill, chosen, small, large, given.runs))
    theirs = [unless_refused(name, partial(peer(name).figures, chosen, small)) for name in names]
    # The input that all share is the smaller of our two, and the larger of theirs.
    cells = [_cell(ours.small, ours.steady) if ours else "refused"]
    cells += [_cell(other.large, other.steady) if other else "refused" for other in theirs]
    work = [other.large.made.against(ours.small.made) if other and ours else "" for other in theirs]
    return [*cells, "; ".join(work)]


def _cell(run: Timing, steady: float | None) -> str:
    speed = f"{steady:.1f}" if steady else "?"
    return f"{run.seconds:.1f} / {speed} / {run.peak_bytes / 1e6:,.0f}"


if __name__ == "__main__":
    main()
