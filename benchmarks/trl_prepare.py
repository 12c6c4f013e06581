"""TRL's own preparation of chats, as its SFTTrainer does it. Prints what it made, as JSON."""

import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path


def prepare(
    model: str, template: str, max_length: int, processes: int, files: list[str]
) -> dict[str, float]:
    import datasets
    import pyarrow.compute as pc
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
        made = trainer.train_dataset.data
        return {
            "work_seconds": seconds,
            "rows": made.num_rows,
            "samples": len(pc.list_flatten(made["seq_lengths"])),
            "tokens": len(pc.list_flatten(made["input_ids"])),
            "id_sum": pc.sum(pc.list_flatten(made["input_ids"])).as_py(),
            "trained_tokens": pc.sum(pc.not_equal(pc.list_flatten(made["labels"]), -100)).as_py(),
        }


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = prepare(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5:])
    print(json.dumps(result))
