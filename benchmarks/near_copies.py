"""--near-dedupe on real chats with planted copies: recall, false drops, and time beside datatrove.

True similarity is the exact Jaccard index of Python sets, by each tool's own shingles.
"""

import argparse
import json
import random
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from contenders import CORES, DATATROVE
from corpus import Corpus, Row, save
from measure import measure, table

from support.peers import peer_environment

# datatrove splits English into words with spaCy, and hashes strings, which xxhash 4 refuses.
_FOR_MINHASH = [
    "xxhash==3.6.0",
    *("spacy==3.8.21", "blis==1.3.4", "catalogue==2.0.10", "cloudpathlib==0.26.0"),
    *("confection==1.3.4", "cymem==2.0.16", "murmurhash==1.0.16", "preshed==3.0.16"),
    *("smart_open==10.0.6", "spacy-legacy==3.0.12", "spacy-loggers==1.0.5", "srsly==2.5.6"),
    *("thinc==10.0.0", "wasabi==1.1.3", "weasel==1.1.0"),
]
_PEER = Path(__file__).parent / "peers" / "with_datatrove_minhash.py"
_BANDS = {
    "0.9 or more": (0.9, 2),
    "0.90 to 0.92": (0.9, 0.92),
    "0.8 to 0.9": (0.8, 0.9),
    "0.7 to 0.8": (0.7, 0.8),
    "0.6 to 0.7": (0.6, 0.7),
    "under 0.6": (0, 0.6),
}
_SHARE_COPIED = 0.25
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def byte_runs(row: Row) -> set[bytes]:
    texts = ("".join((m["role"] + m["content"]).split()).lower().encode() for m in row["messages"])
    return {text[max(0, end - 8) : end] for text in texts for end in range(1, len(text) + 1)}


def word_runs(row: Row) -> set[tuple[str, ...]]:
    words = _WORD.findall(text_of(row).lower())
    return {tuple(words[at : at + 5]) for at in range(max(1, len(words) - 4))}


def text_of(row: Row) -> str:
    return "\n".join(message["content"] for message in row["messages"])


def similarity(a: Row, b: Row, shingles: Callable[[Row], set]) -> float:
    these, those = shingles(a), shingles(b)
    return len(these & those) / len(these | those)


def edited(row: Row, donor: Row, choose: random.Random) -> Row:
    """The row with an ending added, a passage replaced, or scattered words replaced."""
    texts, others = [m["content"] for m in row["messages"]], text_of(donor)
    at, kind, share = choose.randrange(len(texts)), choose.random(), choose.random() ** 2 / 5
    if kind < 0.2:
        texts[at] += choose.choice([" ", " Thanks!"])
    elif kind < 0.5:
        size = int(len(texts[at]) * share * 2)
        start = choose.randint(0, len(texts[at]) - size)
        texts[at] = texts[at][:start] + others[:size] + texts[at][start + size :]
    else:
        words = _WORD.findall(others) or ["word"]

        def sometimes_another(word: re.Match[str]) -> str:
            return choose.choice(words) if choose.random() < share else word[0]

        texts = [_WORD.sub(sometimes_another, text) for text in texts]
    return {"messages": [m | {"content": t} for m, t in zip(row["messages"], texts, strict=True)]}


def plant(rows: list[Row]) -> dict[int, int]:
    """Adds the copies to `rows`. Returns each copy's position, with its original's."""
    choose, count = random.Random(0), len(rows)
    originals = choose.sample(range(count), int(count * _SHARE_COPIED))
    rows += [edited(rows[at], rows[choose.randrange(count)], choose) for at in originals]
    return dict(enumerate(originals, count))


def run_tokenmill(data: Path, model: str, runs: int) -> tuple[float, float, dict[int, int]]:
    """The seconds of a whole build without and with the option, and each drop's original."""
    output = data.with_suffix(".out")
    command = [sys.executable, "-m", "tokenmill", "build", data, "--model", model, "-o", output]
    command += ["--json", "--overwrite"]
    rounds = [[measure(command + o).seconds for o in ([], ["--near-dedupe"])] for _ in range(runs)]
    drops = map(json.loads, (output / "dropped.jsonl").read_bytes().splitlines())
    named = {
        drop["line"] - 1: int(drop["detail"].rpartition(":")[2]) - 1
        for drop in drops
        if drop["reason"] == "near_duplicate"
    }
    without, with_it = map(statistics.median, zip(*rounds, strict=True))
    return without, with_it, named


def run_datatrove(rows: list[Row]) -> tuple[float, set[int]]:
    documents = [{"id": str(at), "text": text_of(row)} for at, row in enumerate(rows)]
    environment = peer_environment("datatrove-minhash", DATATROVE + _FOR_MINHASH)
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as work:
        for core in range(CORES):
            save(documents[core::CORES], Path(data, f"{core}.jsonl"))
        run = measure([sys.executable, _PEER, data, work], environment)
    return run.seconds, set(run.result)


def recall_lines(
    title: str, rows: list[Row], planted: dict[int, int], dropped: set[int], shingles: Callable
) -> list[str]:
    """Of the planted pairs in each band of true similarity, the share that lost a row."""
    pairs = [
        (similarity(rows[copy], rows[original], shingles), bool({copy, original} & dropped))
        for copy, original in planted.items()
    ]
    bands = [[caught for s, caught in pairs if low <= s < high] for low, high in _BANDS.values()]
    return [title, *(f"{sum(b) / len(b):.1%} of {len(b):,}" if b else "" for b in bands)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that has bulk/")
    parser.add_argument("--model", required=True)
    parser.add_argument("--megabytes", type=float, default=16, help="of English, before planting")
    parser.add_argument("--runs", type=int, default=3, help="of tokenmill; the median is shown")
    given = parser.parse_args()
    recall, false_drops = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = Corpus(given.data, folder)
        for kind, share in {"english": 1, "chinese": 1 / 4, "short": 1 / 32}.items():
            rows = list(corpus.input(kind, given.megabytes * share).rows())
            planted, is_timed = plant(rows), kind == "english"
            data = save(rows, folder / f"{kind}.jsonl")
            without, ours, named = run_tokenmill(
                data.path, given.model, given.runs if is_timed else 1
            )
            found = {"tokenmill": set(named)}
            if is_timed:
                # The first run also compiles the packages' bytecode.
                start_up = min(run_datatrove(rows[: 4 * CORES])[0] for _ in range(2))
                theirs, found["datatrove"] = run_datatrove(rows)
                timing = (
                    f"{data.megabytes:.0f} MB of English chats, {CORES} cores. datatrove's MinHash "
                    f"takes {theirs:.1f} s, of which {start_up:.1f} s is start-up.\n"
                    f"A whole build with --near-dedupe, tokenizing included, takes {ours:.2f} s: "
                    f"{theirs / ours:.1f}× as fast.\n"
                    f"Without the option it takes {without:.2f} s, so the option adds "
                    f"{ours - without:.2f} s, against datatrove's {theirs - start_up:.1f} s."
                )
            for tool, dropped in found.items():
                for unit, shingles in {"8 bytes": byte_runs, "5 words": word_runs}.items():
                    if tool == "tokenmill" or shingles is word_runs:
                        title = f"{tool}, {kind}, {unit}"
                        recall.append(recall_lines(title, rows, planted, dropped, shingles))
            true = [similarity(rows[a], rows[b], byte_runs) for a, b in named.items()]
            under = [sum(s < limit for s in true) for limit in (0.8, 0.7, 0.6)]
            counts = [len(rows), len(named), *under]
            false_drops.append([kind, *(f"{n:,}" for n in counts), f"{min(true):.2f}"])
    print("Planted copies that were dropped, by true similarity\n")
    print(table(["Tool, data, shingle", *_BANDS], recall))
    print("\ntokenmill's drops, by true similarity to the row that each names\n")
    header = ["Data", "Rows", "Drops", "Under 0.8", "Under 0.7", "Under 0.6", "Least"]
    print(table(header, false_drops), timing, sep="\n\n")


if __name__ == "__main__":
    main()
