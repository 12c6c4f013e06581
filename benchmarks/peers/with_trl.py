"""TRL's own preparation, as its SFTTrainer does it."""

import datasets
import numpy as np
import pyarrow.compute as pc
from serving import Job, serve
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import SFTConfig, SFTTrainer


def prepare(job: Job) -> datasets.Dataset:
    tokenizer = AutoTokenizer.from_pretrained(job.model)
    tokenizer.chat_template = job.tagged_template
    sizes = {"intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    tiny = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), hidden_size=8, **sizes))
    data = datasets.load_dataset("json", data_files=job.data, split="train", cache_dir=job.folder)
    settings = SFTConfig(
        output_dir=job.folder,
        use_cpu=True,
        bf16=False,
        report_to="none",
        assistant_only_loss=True,
        packing=job.max_length is not None,
        packing_strategy="bfd",
        max_length=job.max_length,
        dataset_num_proc=job.processes if job.processes > 1 else None,
    )
    return SFTTrainer(tiny, settings, train_dataset=data, processing_class=tokenizer).train_dataset


def count(made: datasets.Dataset) -> dict[str, int]:
    """TRL keeps samples that the limit left with nothing to train. They are not counted."""
    labels = pc.list_flatten(made.data["labels"]).to_numpy()
    if "seq_lengths" in made.column_names:
        lengths = pc.list_flatten(made.data["seq_lengths"]).to_numpy()
    else:
        lengths = pc.list_value_length(made.data["input_ids"]).to_numpy()
    trained = labels != -100
    useful = np.logical_or.reduceat(trained, np.cumsum(lengths) - lengths)
    return {"tokens": int(lengths[useful].sum()), "trained_tokens": int(trained.sum())}


if __name__ == "__main__":
    serve(prepare, count)
