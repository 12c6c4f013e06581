from tokenmill._writers.batch import Batch
from tokenmill._writers.trainers.trainer import USUAL_COLUMNS, Output, Trainer


def _settings(output: Output) -> list[str]:
    return [f"tokenized_path: {output.folder}", *(["neat_packing: true"] if output.packed else [])]


LLAMAFACTORY = Trainer(
    _settings,
    USUAL_COLUMNS,
    packed_columns={
        **USUAL_COLUMNS,
        "attention_mask": Batch.sample_numbers,
        "position_ids": Batch.position_ids,
    },
    pads_packed_rows=True,
    formats=("arrow",),
)
