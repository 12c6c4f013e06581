"""Gives the samples that llama-cookbook's own options, loader and collator arrive at."""

import json
import sys
from pathlib import Path

import fire
from llama_cookbook.configs import train_config
from llama_cookbook.utils.config_utils import generate_dataset_config, update_config
from llama_cookbook.utils.dataset_utils import get_dataloader, get_preprocessed_dataset
from transformers import AutoTokenizer

request = json.loads(sys.argv[1])
options = fire.Fire(lambda **options: options, request["options"])
training = train_config(batch_size_training=2, num_workers_dataloader=0)
update_config(training, **options)
described = generate_dataset_config(training, options)
tokenizer = AutoTokenizer.from_pretrained(request["tokenizer"], pad_token="<eos>")

answer = {
    "train": [
        {key: batch[key][row][mask == 1].tolist() for key in ("input_ids", "labels")}
        for batch in get_dataloader(tokenizer, described, training)
        for row, mask in enumerate(batch["attention_mask"])
    ],
    "validation": [
        row["input_ids"] for row in get_preprocessed_dataset(tokenizer, described, "test")
    ],
    "run_validation": training.run_validation,
}
Path(sys.argv[2]).write_text(json.dumps(answer))
