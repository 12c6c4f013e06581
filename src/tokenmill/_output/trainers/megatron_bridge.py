"""The columns and settings for Megatron-Bridge's fine-tuning."""

from tokenmill._output.batch import OutputRows
from tokenmill._output.shifted_mask import loss_mask, sample_starts
from tokenmill._output.trainer import Columns, Output, Trainer


def _settings(output: Output) -> list[str]:
    validation = [f"    packed_val_data_path={output.pattern('validation')!r},"]
    # Otherwise it pads a row to a multiple of 16, and that padding counts as a sample too.
    padding = ["    dataset_kwargs={'pad_to_max_length': True},"]
    return [
        "from megatron.bridge.data.builders.gpt_sft import GPTSFTDatasetConfig",
        "from megatron.bridge.data.packing import PackedSequenceSpecs",
        "from megatron.bridge.training.tokenizers.config import TokenizerConfig",
        "config.tokenizer = TokenizerConfig(tokenizer_type='HuggingFaceTokenizer',",
        f"    tokenizer_model={output.path('tokenizer')!r})",
        f"specs = PackedSequenceSpecs(packed_sequence_size={output.max_length},",
        f"    packed_train_data_path={output.pattern('train')!r},",
        *(validation if output.has_validation else []),
        f"    pad_seq_to_mult={output.sample_multiple}, tokenizer_model_name='tokenmill')",
        f"config.dataset = GPTSFTDatasetConfig(seq_length={output.max_length},",
        # It requires this folder and makes others in it, but reads no data from it.
        f"    dataset_root={output.cache!r},",
        "    enable_offline_packing=True, offline_packing_specs=specs,",
        *(padding if output.sample_multiple > 1 else []),
        f"    do_validation={output.has_validation}, do_test=False)",
        f"config.model.seq_length = {output.max_length}",
        "config.train.micro_batch_size = 1",
    ]


_COLUMNS: Columns = {
    "input_ids": OutputRows.input_ids,
    "loss_mask": loss_mask,
    "seq_start_id": sample_starts,
}

TRAINER = Trainer(
    _settings,
    _COLUMNS,
    packed_columns=_COLUMNS,
    pad_sides=(),
    formats=("parquet",),
    needs_max_length=True,
    joins_samples=True,
    drops_last_token=True,
    pads_with_eos=True,
    needs_local_folder=True,
)
