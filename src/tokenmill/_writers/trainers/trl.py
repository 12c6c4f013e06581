from tokenmill._writers.batch import Batch
from tokenmill._writers.trainers.trainer import USUAL_COLUMNS, Columns, Output, Trainer


def _settings(output: Output) -> list[str]:
    # By default it cuts rows at 1024 tokens, and its own packing would erase our boundaries.
    # Recurrent and convolutional layers keep samples apart only in a batch of one flat row.
    packed = ", padding_free=True" if output.packed else ""
    return [
        "import datasets, transformers, trl",
        f"data = {output.load_call()}",
        f"tokenizer = {output.tokenizer_call()}",
        f"args = trl.SFTConfig(packing=False, max_length=None{packed})",
        "trainer = trl.SFTTrainer(model, args, processing_class=tokenizer,",
        f"    {output.dataset_arguments()})",
    ]


_COLUMNS: Columns = {"input_ids": Batch.input_ids, "labels": Batch.labels}

TRL = Trainer(
    _settings,
    _COLUMNS,
    packed_columns={**_COLUMNS, "seq_lengths": Batch.segment_lengths},
    padded_columns=USUAL_COLUMNS,
    ignores_attention_mask=True,
)
