import shlex

from tokenmill._writers.batch import Batch
from tokenmill._writers.trainers.trainer import Output, Trainer


def _settings(output: Output) -> list[str]:
    flags = {"train": "--train-data-path", "validation": "--valid-data-path"}
    if "validation" not in output.weights:
        flags["train"] = "--data-path"
    return [
        " ".join([flags[split], *(f"{w:.6g} {shlex.quote(path)}" for path, w in weights.items())])
        for split, weights in output.weights.items()
    ]


MEGATRON = Trainer(
    _settings, {"input_ids": Batch.input_ids}, pad_sides=(), formats=("arrow",), is_indexed=True
)
