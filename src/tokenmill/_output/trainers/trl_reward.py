"""The columns and settings for TRL's `RewardTrainer`, which scores each side's whole sequence."""

from tokenmill._output.batch import OutputRows
from tokenmill._output.preference_columns import SIDES, of_side
from tokenmill._output.trainer import Output, Trainer


def _settings(output: Output) -> list[str]:
    # By default it drops the pairs that have over 1024 tokens.
    return [
        "import datasets, transformers, trl",
        f"data = {output.load_call()}",
        *output.tokenizer_lines(),
        "args = trl.RewardConfig(max_length=None)",
        "trainer = trl.RewardTrainer(model, args, processing_class=tokenizer,",
        f"    {output.dataset_arguments()})",
    ]


TRAINER = Trainer(
    _settings,
    {},
    scores_sequences=True,
    preferences={"pairs": {f"{side}_ids": of_side(side, OutputRows.input_ids) for side in SIDES}},
)
