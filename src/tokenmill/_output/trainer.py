"""What tokenmill needs to know of a trainer."""

import glob
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tokenmill._base.chat import Kind
from tokenmill._output.batch import Batch, Cells, Column

Columns = Mapping[str, Callable[[Batch], Column | Cells]]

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
    kind: Kind = "plain"
    # The columns of --keep-column, which the trainer must not be given.
    kept: tuple[str, ...] = ()
    # The type of every column, where the loader must not guess them from the first rows.
    types: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_validation(self) -> bool:
        return "validation" in self.weights

    def path(self, name: str) -> str:
        return f"{self.folder.rstrip('/')}/{name}"

    def load_call(self) -> str:
        """Python that gives a `DatasetDict` of the splits, with only the trainer's columns."""
        return self._load() + (f".remove_columns({list(self.kept)!r})" if self.kept else "")

    def _load(self) -> str:
        if self.format == "arrow":
            return f"datasets.load_from_disk({self.folder!r})"
        builder = "json" if self.format == "jsonl" else self.format
        splits = ["train", "validation"] if self.has_validation else ["train"]
        files = {split: f"{glob.escape(self.path(split))}/*.{self.format}" for split in splits}
        features = ", ".join(f"{name!r}: {_feature(kind)}" for name, kind in self.types.items())
        typed = f", features=datasets.Features({{{features}}})" if features else ""
        return f"datasets.load_dataset({builder!r}, data_files={files!r}{typed})"

    def tokenizer_call(self) -> str:
        return f"transformers.AutoTokenizer.from_pretrained({self.path('tokenizer')!r})"

    def dataset_arguments(self) -> str:
        """For a transformers `Trainer`, given the splits as `data`."""
        validation = ", eval_dataset=data['validation']" if self.has_validation else ""
        return f"train_dataset=data['train']{validation}"


def _feature(kind: str) -> str:
    return f"[{_feature(kind[5:-1])}]" if kind.startswith("list<") else f"datasets.Value({kind!r})"


def yaml_path(path: str) -> str:
    """The path as a YAML value. It is quoted unless YAML is sure to read it as plain text."""
    import yaml

    is_plain = re.fullmatch(r"[\w./-]+", path) and yaml.safe_load(path) == path
    return path if is_plain else json.dumps(path, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class Trainer:
    settings: Callable[[Output], list[str]]
    columns: Columns
    # None for a trainer that packs for itself.
    packed_columns: Columns | None = None
    # The columns of padded rows that are not packed, if they differ from `columns`.
    padded_columns: Columns | None = None
    # Its collator stacks packed rows, so they must be of one length.
    pads_packed_rows: bool = False
    # Packed rows must be a multiple of this long: its collator pads the tokens to one, but not the
    # positions.
    packed_length_multiple: int = 1
    # The sides on which rows may be padded.
    pad_sides: tuple[str, ...] = ("left", "right")
    # Its collator makes its own attention mask, so the model would attend to left padding.
    ignores_attention_mask: bool = False
    formats: tuple[str, ...] = ("arrow", "parquet", "jsonl")
    # It reads one Megatron file for each source, with no labels, and mixes them itself.
    is_indexed: bool = False
    # Its rows can go through tokenmill.torch's collator, which makes the pixels of images.
    takes_our_collator: bool = False
    # The columns of each kind of preference data that it reads.
    preferences: Mapping[Kind, Columns] = field(default_factory=dict)

    @property
    def takes_kept_columns(self) -> bool:
        """Whether its printed lines load the data with `load_call`, which removes those columns.

        A trainer that opens the folder by itself would pass them on to its collator.
        """
        output = Output("out", "arrow", False, False, None, {"train": {}}, kept=("id",))
        return any(output.load_call() in line for line in self.settings(output))

    def columns_for(self, kind: Kind, packed: bool, padded: bool) -> Columns:
        if kind != "plain":
            return self.preferences[kind]
        return (self.packed_columns if packed else padded and self.padded_columns) or self.columns
