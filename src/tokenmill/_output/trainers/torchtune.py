"""The columns and settings for torchtune."""

from tokenmill._output.batch import OutputRows
from tokenmill._output.trainer import Columns, Output, Trainer


def _settings(output: Output) -> list[str]:
    # Its collator for packed rows needs tensors, and the one for unpacked rows needs lists.
    rows = f"{output.load_call()}['train']" + (".with_format('torch')" if output.packed else "")
    return [
        "# In rows.py:",
        "import datasets",
        f"def load(tokenizer, packed): return {rows}",
        "# In the config:",
        f"dataset: {{_component_: rows.load, packed: {str(output.packed).lower()}}}",
    ]


_COLUMNS: Columns = {"tokens": OutputRows.input_ids, "labels": OutputRows.labels}

TRAINER = Trainer(
    _settings,
    _COLUMNS,
    packed_columns={
        **_COLUMNS,
        "input_pos": OutputRows.position_ids,
        "seq_lens": OutputRows.segment_lengths,
    },
    pads_packed_rows=True,
    pad_sides=("right",),
)
