"""The columns and settings for verl's fine-tuning trainer."""

import shlex

from tokenmill._output.batch import OutputRows
from tokenmill._output.trainer import Output, Trainer

_DEFAULT_TOKENS_PER_GPU = 8192

# verl gives this class the value of data.train_files or data.val_files, which is a split's name.
_ROWS = [
    "class Rows(torch.utils.data.Dataset):",
    "    def __init__(self, parquet_files, max_samples=-1, **_):",
    "        rows = data[parquet_files].with_format('torch')",
    "        is_cut = 0 < max_samples < len(rows)",
    "        self.rows = rows.shuffle(0).take(max_samples) if is_cut else rows",
    "    def __len__(self): return len(self.rows)",
    "    def __getitem__(self, number):",
    "        row = self.rows[number]",
    "        return {'input_ids': row['input_ids'], 'loss_mask': (row['labels'] != -100).long(),",
    "            'position_ids': torch.arange(len(row['labels']))}",
]


def _settings(output: Output) -> list[str]:
    # Hydra has quotes of its own, inside the shell's.
    tokenizer = output.path("tokenizer").replace('"', r"\"")
    validation = "validation" if output.has_validation else "null"
    is_long = (output.max_length or 0) > _DEFAULT_TOKENS_PER_GPU
    return [
        "# In rows.py:",
        "import datasets, torch",
        f"data = {output.load_call()}",
        *_ROWS,
        "# Options:",
        "data.custom_cls.path=rows.py data.custom_cls.name=Rows data.pad_mode=no_padding",
        f"data.train_files=train data.val_files={validation}",
        shlex.quote(f'model.tokenizer_path="{tokenizer}"'),
        *([f"data.max_token_len_per_gpu={output.max_length}"] if is_long else []),
    ]


TRAINER = Trainer(
    _settings,
    {"input_ids": OutputRows.input_ids, "labels": OutputRows.labels},
    pad_sides=(),
    joins_samples=True,
    needs_local_folder=True,
)
