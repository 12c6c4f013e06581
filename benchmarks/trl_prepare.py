"""TRL's own preparation of chats, as its SFTTrainer does it. Prints what it made, as JSON."""

import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc


def prepare(
    model: str, template: str, max_length: int, processes: int, files: list[str]
) -> dict[str, Any]:
    import datasets
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = Path(template).read_text(encoding="utf-8")
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    tiny = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        data = datasets.load_dataset("json", data_files=files, split="train", cache_dir=folder)
        settings = SFTConfig(
            output_dir=folder,
            use_cpu=True,
            bf16=False,
            report_to="none",
            assistant_only_loss=True,
            packing=True,
            max_length=max_length,
            dataset_num_proc=processes if processes > 1 else None,
        )
        trainer = SFTTrainer(tiny, settings, train_dataset=data, processing_class=tokenizer)
        seconds = time.perf_counter() - started
        figures = count(trainer.train_dataset.data)
        counting = time.perf_counter() - started - seconds
        return {"work_seconds": seconds, "counting_seconds": counting, **figures}


def count(made: Any) -> dict[str, Any]:
    """TRL keeps a sample that the limit left with nothing to train, so those are counted apart."""
    ids, labels, lengths = (
        pc.list_flatten(made[name]).to_numpy() for name in ("input_ids", "labels", "seq_lengths")
    )
    starts = np.cumsum(lengths) - lengths
    trained = np.add.reduceat(labels != -100, starts, dtype=np.int64)
    useful = {
        "samples": np.count_nonzero(trained),
        "tokens": lengths[trained > 0].sum(),
        "trained_tokens": trained.sum(),
        "id_sum": np.add.reduceat(ids, starts, dtype=np.int64)[trained > 0].sum(),
    }
    return {
        "rows": made.num_rows,
        "tokens": len(ids),
        "useful": {k: int(n) for k, n in useful.items()},
    }


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = prepare(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5:])
    print(json.dumps(result))
