"""The command line that the speed table and the targets share."""

import argparse
from pathlib import Path

from contenders import CORES
from families import NAMES


def shared_options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder with bulk/ and shapes/")
    add("--models", nargs="+", choices=NAMES, default=list(NAMES), help="the tokenizers")
    add("--small", type=float, default=6, metavar="MB", help="the input that every tool gets")
    add("--large", type=float, default=40, metavar="MB", help="the most for the fast tools")
    add("--runs", type=int, default=3, help="of tokenmill on each input; the median is used")
    add("--processes", nargs="+", type=int, default=[CORES], help="to try for the other tools")
    return parser
