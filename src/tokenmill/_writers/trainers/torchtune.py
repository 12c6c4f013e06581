from tokenmill._writers.batch import Batch
from tokenmill._writers.trainers.trainer import Columns, Output, Trainer


def _settings(output: Output) -> list[str]:
    collate = "padded_collate_packed" if output.packed else "padded_collate_sft"
    return [f"dataset = {output.load_call()}", f"collate_fn=torchtune.data.{collate}"]


_COLUMNS: Columns = {"tokens": Batch.input_ids, "labels": Batch.labels}

TORCHTUNE = Trainer(
    _settings,
    _COLUMNS,
    packed_columns={**_COLUMNS, "input_pos": Batch.position_ids, "seq_lens": Batch.segment_lengths},
    pads_packed_rows=True,
    pad_sides=("right",),
)
