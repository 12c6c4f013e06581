"""Tree rows: their build beside the default one, and a small model's pass beside flat samples."""

import argparse
import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

from families import family
from measure import measure, table

PACKED = ["--max-length", "32768", "--pack"]
BUILDS = {"Default": PACKED, "Trees": [*PACKED, "--row-length", "65536", "--tree"]}
# The pass is on a CPU, so it takes a few traces, in shorter windows.
SHORT = ["--max-length", "8192"]
PASSES = {
    "Flat samples": [*SHORT, "--history", "split"],
    "Trees": [*SHORT, "--row-length", "16384", "--pack", "--tree"],
}
VOCABULARY = 4096


def one_pass(folder: str) -> None:
    """Ids are folded into a small vocabulary, or the output layer would be most of the model."""
    import torch
    import transformers

    from tokenmill.torch import Collator, Dataset, TreeCollator, use_tree_attention

    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 2, "head_dim": 64}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.Qwen3ForCausalLM(
        transformers.Qwen3Config(vocab_size=VOCABULARY, use_cache=False, **sizes, **heads)
    )
    rows = Dataset(folder)
    if has_trees := "depths" in rows[0]:
        use_tree_attention(model)
    started, loss, trained = time.perf_counter(), 0.0, 0
    for number in range(len(rows)):
        batch = (TreeCollator if has_trees else Collator)()([rows[number]])
        batch["tree_ids" if has_trees else "input_ids"] %= VOCABULARY
        batch["labels"][batch["labels"] > 0] %= VOCABULARY
        (own := model(**batch).loss * batch.trained_tokens).backward()
        loss, trained = loss + own.item(), trained + batch.trained_tokens
    print(json.dumps({"seconds": time.perf_counter() - started, "loss": loss / trained}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="a folder of agent traces, as .jsonl.gz")
    parser.add_argument("--every", type=int, default=150, help="the pass takes every Nth trace")
    parser.add_argument("--runs", type=int, default=3, help="a build's median is shown")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build = [sys.executable, "-m", "tokenmill", "build", "--model", family("qwen3").folder]
        build += ["-o", f"{folder}/out", "--overwrite", "--json"]
        rounds = [
            [measure([*build, given.traces, *options]) for options in BUILDS.values()]
            for _ in range(given.runs)
        ]
        rows = []
        for name, runs in zip(BUILDS, zip(*rounds, strict=True), strict=True):
            run = sorted(runs, key=lambda each: each.seconds)[len(runs) // 2]
            made = [f"{run.result['tokens']:,}", f"{run.result['fill']:.1%}"]
            rows.append([name, *made, f"{run.seconds:.1f}", f"{run.peak_bytes / 1e6:.0f}"])
        print(table(["Build", "Tokens", "Full", "Seconds", "Peak MB"], rows), flush=True)

        files = sorted(given.traces.glob("*.jsonl.gz"))
        lines = [
            line for file in files for line in gzip.decompress(file.read_bytes()).splitlines(True)
        ]
        (some := Path(folder, "some.jsonl")).write_bytes(b"".join(lines[:: given.every]))
        rows = []
        for name, options in PASSES.items():
            tokens = measure([*build, some, *options]).result["tokens"]
            run = measure([sys.executable, __file__, "--pass", f"{folder}/out"])
            figures = [f"{run.result['seconds']:.1f}", f"{run.peak_bytes / 1e6:.0f}"]
            rows.append([name, f"{tokens:,}", *figures, f"{run.result['loss']:.6f}"])
        print(table(["Pass", "Tokens", "Seconds", "Peak MB", "Loss"], rows))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--pass"]:
        one_pass(sys.argv[2])
    else:
        main()
