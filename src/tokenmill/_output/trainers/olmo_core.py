"""The files and settings for OLMo-core, in the layout that open-instruct gives it."""

import glob

from tokenmill._output.batch import OutputRows
from tokenmill._output.formats.flat_arrays import id_type
from tokenmill._output.trainer import Output, Trainer


def _settings(output: Output) -> list[str]:
    # Its packer takes only a power of two.
    length = 1 << ((output.max_length or 1) - 1).bit_length()
    dtype = id_type(output.vocabulary_size)
    # Without a mask it trains prompts, without generate_doc_lengths samples see each other, and
    # without use_array_if_local=False it cuts a chat at every EOS.
    return [
        "import glob, olmo_core.data as olmo",
        f"tokenizer = olmo.TokenizerConfig(vocab_size={output.vocabulary_size},",
        f"    eos_token_id={output.eos_id}, pad_token_id={output.pad_id})",
        "def packed(folder): return olmo.NumpyPackedFSLDatasetConfig(tokenizer=tokenizer,",
        "    paths=sorted(glob.glob(f'{folder}/token_ids_part_*.npy')),",
        "    label_mask_paths=sorted(glob.glob(f'{folder}/labels_mask_part_*.npy')),",
        f"    dtype=olmo.NumpyDatasetDType.{dtype}, sequence_length={length},",
        "    generate_doc_lengths=True, use_array_if_local=False)",
        "",
        *(
            f"{split}_dataset = packed({glob.escape(output.path(split))!r})"
            for split in output.splits
        ),
    ]


TRAINER = Trainer(
    _settings,
    {"input_ids": OutputRows.input_ids, "labels": OutputRows.labels},
    pad_sides=(),
    formats=("arrow",),
    storage="flat_arrays",
    needs_max_length=True,
    needs_eos=True,
    joins_samples=True,
    needs_local_folder=True,
)
