"""What tokenmill needs to know of a trainer."""

import glob
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
from msgspec import Struct

from tokenmill._base.chat import Kind
from tokenmill._base.layout import Counts
from tokenmill._output.batch import Cells, Column, OutputRows

# This is a folder of the output for what a trainer derives from it. --overwrite removes it.
TRAINER_CACHE = "trainer-cache"

Columns = Mapping[str, Callable[[OutputRows], Column | Cells]]

USUAL_COLUMNS: Columns = {
    "input_ids": OutputRows.input_ids,
    "attention_mask": OutputRows.attention_mask,
    "labels": OutputRows.labels,
}


class Output(Struct, frozen=True):
    """What was written, for the lines that tell a trainer how to read it."""

    folder: str
    format: str
    packed: bool
    padded: bool
    max_length: int | None
    # Each split has its Megatron files' names without their suffix, and their shares of the tokens.
    weights: dict[str, dict[str, float]] = {}
    kind: Kind = "plain"
    # These are the columns of --keep-column, which the trainer must not be given.
    kept: tuple[str, ...] = ()
    # This has the type of every column, where the loader must not guess them from the first rows.
    types: Mapping[str, str] = {}
    sample_multiple: int = 1
    vocabulary_size: int = 0
    pad_id: int = 0
    eos_id: int | None = None
    stop_ids: tuple[int, ...] = ()
    # This says whether the model's own config lacks one of `stop_ids`.
    has_new_stop: bool = False
    # This says whether the model has recurrent or convolutional layers.
    is_hybrid: bool = False

    @property
    def has_validation(self) -> bool:
        return "validation" in self.weights

    @property
    def splits(self) -> list[str]:
        return ["train", "validation"] if self.has_validation else ["train"]

    @property
    def is_in_store(self) -> bool:
        return "://" in self.folder

    @property
    def cache(self) -> str:
        return self.path(TRAINER_CACHE)

    @property
    def builder(self) -> str:
        """Return what `datasets.load_dataset` calls the format."""
        return "json" if self.format == "jsonl" else self.format

    def path(self, name: str) -> str:
        return f"{self.folder.rstrip('/')}/{name}"

    def pattern(self, split: str) -> str:
        """Return the glob pattern of a split's shards."""
        return f"{glob.escape(self.path(split))}/*.{self.format}"

    def load_call(self) -> str:
        """Python that gives a `DatasetDict` of the splits, with only the trainer's columns."""
        return self._load() + (f".remove_columns({list(self.kept)!r})" if self.kept else "")

    def _load(self) -> str:
        if self.format == "arrow":
            return f"datasets.load_from_disk({self.folder!r})"
        files = {split: self.pattern(split) for split in self.splits}
        features = ", ".join(f"{name!r}: {_feature(kind)}" for name, kind in self.types.items())
        typed = f", features=datasets.Features({{{features}}})" if features else ""
        return f"datasets.load_dataset({self.builder!r}, data_files={files!r}{typed})"

    def tokenizer_lines(self) -> list[str]:
        """Python that sets `tokenizer`. transformers cannot load one from a store."""
        load = "tokenizer = transformers.AutoTokenizer.from_pretrained"
        path = self.path("tokenizer")
        if not self.is_in_store:
            return [f"{load}({path!r})"]
        return [
            "import fsspec, tempfile",
            f"store, path = fsspec.url_to_fs({path!r})",
            "store.get(path + '/', local := tempfile.mkdtemp(), recursive=True)",
            f"{load}(local)",
        ]

    def collator_call(self, *arguments: str) -> str:
        """Python that gives our collator. A hybrid model's kernels take only one flat row."""
        if self.packed:
            arguments += ("packed=True", "flatten=True") if self.is_hybrid else ("packed=True",)
        return f"tokenmill.torch.Collator({', '.join(arguments)})"

    def dataset_arguments(self) -> str:
        """Write the arguments that give a transformers `Trainer` the splits in `data`."""
        validation = ", eval_dataset=data['validation']" if self.has_validation else ""
        return f"train_dataset=data['train']{validation}"


def _feature(kind: str) -> str:
    return f"[{_feature(kind[5:-1])}]" if kind.startswith("list<") else f"datasets.Value({kind!r})"


def yaml_path(path: str) -> str:
    """Return the path as a YAML value.

    It is quoted unless YAML is sure to read it as plain text.
    """
    import yaml

    is_plain = re.fullmatch(r"[\w./-]+", path) and yaml.safe_load(path) == path
    return path if is_plain else json.dumps(path, ensure_ascii=False)


class Trainer(Struct, frozen=True):
    settings: Callable[[Output], list[str]]
    columns: Columns
    # This is None for a trainer that packs for itself.
    packed_columns: Columns | None = None
    # These are the columns of padded rows that are not packed, if they differ from `columns`.
    padded_columns: Columns | None = None
    # Its collator stacks packed rows, so they must be of one length.
    pads_packed_rows: bool = False
    # Packed rows must be a multiple of this long: its collator pads the tokens to one, but not the
    # positions.
    packed_length_multiple: int = 1
    # These are the sides on which rows may be padded.
    pad_sides: tuple[str, ...] = ("left", "right")
    # Its collator makes its own attention mask, so the model would attend to left padding.
    ignores_attention_mask: bool = False
    # The first is used where --format is left at its default, arrow.
    formats: tuple[Literal["arrow", "parquet", "jsonl"], ...] = ("arrow", "parquet", "jsonl")
    # This is the module of `formats/` that writes its files. Only tables have columns and a
    # --format.
    storage: Literal["tables", "indexed", "flat_arrays"] = "tables"
    # Its settings must name a length, and it would cut or fail on a longer row.
    needs_max_length: bool = False
    # Its settings must name the EOS.
    needs_eos: bool = False
    # It cannot open an output in a store.
    needs_local_folder: bool = False
    # It puts rows end to end, so a row's first token must not be trained even without --pack.
    joins_samples: bool = False
    # A sample's last token is only a label, and is not given to the model.
    drops_last_token: bool = False
    # It recognises padding as untrained EOS tokens.
    pads_with_eos: bool = False
    # It trains transformers' model classes, not all of which can keep packed samples apart.
    uses_transformers_models: bool = False
    # These are the only hybrid model types whose samples it keeps apart. None if it does so for
    # all.
    hybrid_types: tuple[str, ...] | None = None
    # Its printed lines make a transformers `Trainer`. That can take tokenmill.torch's collator,
    # which makes the pixels of images.
    takes_our_collator: bool = False
    # It trains a reward model, so it takes only pairs, with whole sequences and any margin.
    scores_sequences: bool = False
    # These are the columns of each kind of preference data that it reads.
    preferences: Mapping[Kind, Columns] = {}

    @property
    def is_indexed(self) -> bool:
        """Say whether it reads and mixes one Megatron file for each source, with no labels."""
        return self.storage == "indexed"

    @property
    def takes_kept_columns(self) -> bool:
        """Say whether its printed lines load the data with `load_call`, which removes those
        columns.

        A trainer that opens the folder by itself would pass them on to its collator.
        """
        output = Output("out", "arrow", False, False, None, {"train": {}}, kept=("id",))
        return any(output.load_call() in line for line in self.settings(output))

    def padded_lengths(self, lengths: Counts, multiple: int) -> Counts:
        """Samples' lengths under --sample-multiple, which counts what the model is given."""
        if multiple == 1:
            return lengths
        return lengths + (np.int32(self.drops_last_token) - lengths) % multiple

    def longest_sample(self, max_length: int, multiple: int) -> int:
        """Return the longest sample that still fits in a row once it is padded."""
        return max_length - (max_length - self.drops_last_token) % multiple

    def row_length_for(self, sample_length: int, multiple: int) -> int:
        """Return the shortest packed row that the trainer accepts, and that holds such a sample."""
        padded = sample_length + (self.drops_last_token - sample_length) % multiple
        return padded + -padded % math.lcm(multiple, self.packed_length_multiple)

    def columns_for(self, kind: Kind, packed: bool, padded: bool) -> Columns:
        if kind != "plain":
            return self.preferences[kind]
        return (self.packed_columns if packed else padded and self.padded_columns) or self.columns
