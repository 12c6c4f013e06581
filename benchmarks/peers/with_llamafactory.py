"""LLaMA-Factory's own preparation for its SFT stage."""

import json
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

import datasets
import pyarrow.compute as pc
import transformers
from serving import Job, serve

# LLaMA-Factory imports torchaudio, which works with only one torch release. Text does not need it.
sys.modules["torchaudio"] = module_from_spec(ModuleSpec("torchaudio", None))

from llamafactory.data import get_dataset, get_template_and_fix_tokenizer  # noqa: E402
from llamafactory.hparams import DataArguments, ModelArguments  # noqa: E402


def prepare(job: Job) -> datasets.Dataset:
    # Its own loader would load the tokenizer a second time, in search of an image processor.
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)
    described = {
        "file_name": job.data,
        "formatting": "sharegpt",
        "columns": {"messages": "conversations", "system": "system", "tools": "tools"},
    }
    Path(job.folder, "dataset_info.json").write_text(json.dumps({"chats": described}))
    model = ModelArguments(model_name_or_path=job.model, cache_dir=job.folder)
    data = DataArguments(
        template=job.llamafactory_template,
        dataset="chats",
        dataset_dir=job.folder,
        cutoff_len=job.max_length or sys.maxsize,
        packing=job.max_length is not None,
        preprocessing_num_workers=job.processes if job.processes > 1 else None,
    )
    training = transformers.Seq2SeqTrainingArguments(job.folder, use_cpu=True, report_to="none")
    template = get_template_and_fix_tokenizer(tokenizer, data)
    return get_dataset(template, model, data, training, "sft", tokenizer)["train_dataset"]


def count(made: datasets.Dataset) -> dict[str, int]:
    ids, labels = (pc.list_flatten(made.data[name]).to_numpy() for name in ("input_ids", "labels"))
    if "position_ids" in made.column_names:
        # Packed rows are padded. Padding has position 0, and no position 1 follows it.
        positions = pc.list_flatten(made.data["position_ids"]).to_numpy()
        is_real = positions > 0
        is_real[:-1] |= positions[1:] == 1
        ids = ids[is_real]
    return {"tokens": len(ids), "trained_tokens": int((labels != -100).sum())}


if __name__ == "__main__":
    serve(prepare, count)
