"""What tokenmill needs to know of a trainer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tokenmill._writers.batch import Batch, Column

Columns = Mapping[str, Callable[[Batch], Column]]

USUAL_COLUMNS: Columns = {
    "input_ids": Batch.input_ids,
    "attention_mask": Batch.attention_mask,
    "labels": Batch.labels,
}


@dataclass(frozen=True, slots=True)
class Output:
    """What was written, for the lines that tell a trainer how to read it."""

    folder: str
    format: str
    packed: bool
    padded: bool
    max_length: int | None
    # By split: each file's path without its suffix, and its share of the mix's tokens.
    weights: dict[str, dict[str, float]] = field(default_factory=dict)

    def load_call(self) -> str:
        if self.format == "arrow":
            return f"datasets.load_from_disk({self.folder!r})['train']"
        builder = "json" if self.format == "jsonl" else self.format
        files = f"{self.folder}/train/*.{self.format}"
        return f"datasets.load_dataset({builder!r}, data_files={files!r})['train']"


@dataclass(frozen=True, slots=True)
class Trainer:
    settings: Callable[[Output], list[str]]
    columns: Columns
    # None for a trainer that packs for itself.
    packed_columns: Columns | None = None
    # For padded rows that are not packed, where they differ.
    padded_columns: Columns | None = None
    # Its collator stacks packed rows, so they must be of one length.
    pads_packed_rows: bool = False
    # The sides on which rows may be padded.
    pad_sides: tuple[str, ...] = ("left", "right")
    # Its collator makes its own attention mask, so the model would attend to left padding.
    ignores_attention_mask: bool = False
    formats: tuple[str, ...] = ("arrow", "parquet", "jsonl")
    # It reads one Megatron file for each source, with no labels, and mixes them itself.
    is_indexed: bool = False

    def columns_for(self, packed: bool, padded: bool) -> Columns:
        return (self.packed_columns if packed else padded and self.padded_columns) or self.columns
