"""The columns and settings for Megatron."""

import shlex

from tokenmill._base.wording import inside
from tokenmill._output.batch import OutputRows
from tokenmill._output.trainer import Output, Trainer


def _settings(output: Output) -> list[str]:
    def blend(split: str) -> str:
        return " ".join(
            f"{weight:.6g} {shlex.quote(inside(output.folder, split, name))}"
            for name, weight in output.weights[split].items()
        )

    # Megatron requires --split with --data-path, and refuses it with --train-data-path.
    if output.has_validation:
        data = [f"--train-data-path {blend('train')}", f"--valid-data-path {blend('validation')}"]
    else:
        data = [f"--data-path {blend('train')}", "--split 100,0,0"]
    tokenizer = shlex.quote(output.path("tokenizer"))
    return [
        *data,
        f"--tokenizer-type HuggingFaceTokenizer --tokenizer-model {tokenizer}",
        # It packs for itself, and by default lets samples see each other.
        "--dataloader-inter-document-masking",
    ]


TRAINER = Trainer(
    _settings,
    {"input_ids": OutputRows.input_ids},
    pad_sides=(),
    formats=("arrow",),
    storage="indexed",
    needs_local_folder=True,
)
