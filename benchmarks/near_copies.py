"""--near-dedupe on real chats with planted copies: its recall, and its false drops.

True similarity is the exact Jaccard index of Python sets of shingles.
"""

import argparse
import json
import random
import re
import tempfile
from pathlib import Path

from corpus import Corpus, Row, save
from measure import build, measure, table

_BANDS = {
    "0.9 or more": (0.9, 2),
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


def text_of(row: Row) -> str:
    return "\n".join(message["content"] for message in row["messages"])


def similarity(a: Row, b: Row) -> float:
    these, those = byte_runs(a), byte_runs(b)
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


def drops_in(data: Path, model: str) -> dict[int, int]:
    """Return the position of each row that is dropped, with that of the row which it names."""
    output = data.with_suffix(".out")
    measure(build(data, output, "--model", model, "--near-dedupe"))
    drops = map(json.loads, (output / "dropped.jsonl").read_bytes().splitlines())
    return {
        drop["line"] - 1: int(drop["detail"].rpartition(":")[2]) - 1
        for drop in drops
        if drop["reason"] == "near_duplicate"
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that has bulk/")
    parser.add_argument("--model", required=True)
    parser.add_argument("--megabytes", type=float, default=16, help="of English, before planting")
    given, lines = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        corpus = Corpus(given.data, Path(name))
        for kind, share in {"english": 1, "chinese": 1 / 4, "short": 1 / 32}.items():
            rows = list(corpus.input(kind, given.megabytes * share).rows())
            planted = plant(rows)
            named = drops_in(save(rows, Path(name, f"{kind}.jsonl")).path, given.model)
            pairs = [
                (similarity(rows[copy], rows[original]), copy in named or original in named)
                for copy, original in planted.items()
            ]
            bands = [
                [lost for s, lost in pairs if low <= s < high] for low, high in _BANDS.values()
            ]
            recall = [f"{sum(b) / len(b):.1%} of {len(b):,}" if b else "" for b in bands]
            true = [similarity(rows[a], rows[b]) for a, b in named.items()]
            counts = [len(named), *(sum(s < limit for s in true) for limit in (0.8, 0.7))]
            lines.append([kind, *recall, *map(str, counts)])
    print(table(["Copies dropped", *_BANDS, "Drops", "Under 0.8", "Under 0.7"], lines))


if __name__ == "__main__":
    main()
