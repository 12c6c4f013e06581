from tokenmill._writers.batch import Batch
from tokenmill._writers.trainers.trainer import USUAL_COLUMNS, Output, Trainer


def _settings(output: Output) -> list[str]:
    lines = [f"train_dataset={output.load_call()}"]
    if output.packed:
        return [
            *lines,
            "data_collator=tokenmill.torch.Collator()",
            "model.config.use_cache = False",
        ]
    return [*lines, "data_collator=DataCollatorForSeq2Seq(tokenizer)"]


TRANSFORMERS = Trainer(
    _settings,
    USUAL_COLUMNS,
    # An attention mask would hide the restarting positions, and let samples see each other.
    packed_columns={
        "input_ids": Batch.input_ids,
        "labels": Batch.labels,
        "position_ids": Batch.position_ids,
    },
)
