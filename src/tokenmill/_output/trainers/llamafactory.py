"""The columns and settings for LLaMA-Factory."""

from tokenmill._output.batch import OutputRows
from tokenmill._output.preference_columns import SIDES, nothing, of_side
from tokenmill._output.trainer import USUAL_COLUMNS, Output, Trainer, yaml_path

# Only with these does it give the boundaries to recurrent layers.
_FOR_HYBRIDS = ["flash_attn: fa2", "per_device_train_batch_size: 1"]


def _settings(output: Output) -> list[str]:
    # It refuses to start without the datasets' names, and then never looks them up.
    return [
        f"tokenized_path: {yaml_path(output.folder)}",
        "dataset: unused",
        *(["eval_dataset: unused"] if output.has_validation else []),
        *(["neat_packing: true"] if output.packed else []),
        *(_FOR_HYBRIDS if output.packed and output.is_hybrid else []),
        *(["stage: dpo"] if output.kind == "pairs" else []),
    ]


TRAINER = Trainer(
    _settings,
    USUAL_COLUMNS,
    packed_columns={
        **USUAL_COLUMNS,
        "attention_mask": OutputRows.sample_numbers,
        "position_ids": OutputRows.position_ids,
    },
    pads_packed_rows=True,
    packed_length_multiple=8,
    formats=("arrow",),
    needs_local_folder=True,
    uses_transformers_models=True,
    hybrid_types=("qwen3_5", "qwen3_5_moe"),
    preferences={
        "pairs": {
            f"{side}_{name}": of_side(side, make)
            for side in SIDES
            for name, make in USUAL_COLUMNS.items()
        }
        | dict.fromkeys(("images", "videos", "audios"), nothing)
    },
)
