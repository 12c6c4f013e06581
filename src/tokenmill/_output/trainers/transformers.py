"""The columns and settings for transformers' `Trainer`."""

from tokenmill._output.batch import OutputRows
from tokenmill._output.trainer import USUAL_COLUMNS, Output, Trainer


def _settings(output: Output) -> list[str]:
    # Its own collators need a pad token, which many models lack, and give packed rows a mask.
    return [
        "import datasets, tokenmill.torch, transformers",
        f"data = {output.load_call()}",
        *output.tokenizer_lines(),
        # Otherwise it drops position_ids, unless the model's `forward` names that argument.
        *(["args.remove_unused_columns = False"] if output.packed else []),
        f"trainer = transformers.Trainer(model, args, {output.collator_call()},",
        f"    processing_class=tokenizer, {output.dataset_arguments()})",
    ]


TRAINER = Trainer(
    _settings,
    USUAL_COLUMNS,
    # An attention mask would hide the restarting positions, and let samples see each other.
    packed_columns={
        "input_ids": OutputRows.input_ids,
        "labels": OutputRows.labels,
        "position_ids": OutputRows.position_ids,
    },
    uses_transformers_models=True,
    takes_our_collator=True,
)
