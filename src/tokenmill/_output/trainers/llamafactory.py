"""The columns and settings for LLaMA-Factory."""

from tokenmill._output.batch import Batch
from tokenmill._output.preference_columns import SIDES, nothing, of_side
from tokenmill._output.trainer import USUAL_COLUMNS, Output, Trainer, yaml_path


def _settings(output: Output) -> list[str]:
    # It refuses to start without the datasets' names, and then never looks them up.
    return [
        f"tokenized_path: {yaml_path(output.folder)}",
        "dataset: unused",
        *(["eval_dataset: unused"] if output.has_validation else []),
        *(["neat_packing: true"] if output.packed else []),
        *(["stage: dpo"] if output.kind == "pairs" else []),
    ]


TRAINER = Trainer(
    _settings,
    USUAL_COLUMNS,
    packed_columns={
        **USUAL_COLUMNS,
        "attention_mask": Batch.sample_numbers,
        "position_ids": Batch.position_ids,
    },
    pads_packed_rows=True,
    packed_length_multiple=8,
    formats=("arrow",),
    preferences={
        "pairs": {
            f"{side}_{name}": of_side(side, make)
            for side in SIDES
            for name, make in USUAL_COLUMNS.items()
        }
        | dict.fromkeys(("images", "videos", "audios"), nothing)
    },
)
