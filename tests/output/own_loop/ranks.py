"""Runs the loop of docs/guides/own-loop.md on two ranks, once for each launch in a JSON list.

Each rank is a fork of this program, so that torch is imported only once.
"""

import json
import multiprocessing
import os
import re
import signal
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "own-loop.md"
RANKS = 2


def model_and_optimizer():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=704, num_hidden_layers=1, initializer_range=0.3, **sizes)
    model = LlamaForCausalLM(config)
    # Unlike Adam, this shows a gradient of the wrong scale. Momentum gives it a state to restore.
    return model, torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def run_rank(rank, train, log, killed_at, settings):
    """Logs the trained rows of each finished step. It is killed in the step `killed_at`."""
    os.setpgid(0, 0)
    dist.init_process_group(
        "gloo", f"file://{log}.store", timedelta(seconds=60), world_size=RANKS, rank=rank
    )
    model, optimizer = model_and_optimizer()
    steps, rows = [], []

    def before_forward(*_):
        if len(steps) == killed_at:
            dist.barrier()
            # The loader's workers go too.
            os.killpg(0, signal.SIGKILL)

    def after_forward(_, args, batch, output):
        def note_rows(gradient):
            # A filler has a real row's ids, but no gradient.
            rows.extend(batch["input_ids"][gradient.flatten(1).any(dim=1)].tolist())

        output.logits.register_hook(note_rows)

    def after_step(*_):
        steps.append(rows.copy())
        rows.clear()
        Path(f"{log}.{rank}").write_text(json.dumps(steps))

    Path(f"{log}.{rank}").write_text("[]")
    model.register_forward_pre_hook(before_forward)
    model.register_forward_hook(after_forward, with_kwargs=True)
    optimizer.register_step_post_hook(after_step)
    train(torch.nn.parallel.DistributedDataParallel(model), optimizer, **settings)
    dist.barrier()
    dist.destroy_process_group()


def main(launches):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    [code] = [block for block in blocks if "def train(" in block]
    exec(code, names := {})
    # An optimizer's first use imports much of torch.
    model_and_optimizer()
    for launch in launches:
        ranks = [
            multiprocessing.get_context("fork").Process(
                target=run_rank, args=(rank, names["train"]), kwargs=launch
            )
            for rank in range(RANKS)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        codes = {process.exitcode for process in ranks}
        # A rank may notice the other's death just before its own.
        assert codes == {0} if launch["killed_at"] is None else -signal.SIGKILL in codes, codes


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
