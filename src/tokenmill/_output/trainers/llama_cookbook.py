"""The columns and settings for llama-cookbook."""

from tokenmill._output.trainer import USUAL_COLUMNS, Output, Trainer


def _settings(output: Output) -> list[str]:
    # It loads a validation split even when it is told not to use one.
    rows = "data[split]" if output.has_validation else "data[split] if split == 'train' else []"
    # Its default batching cuts samples, and lets them see each other.
    options = "--dataset custom_dataset --custom_dataset.file rows.py --batching_strategy padding"
    return [
        "# In rows.py:",
        "import datasets",
        f"data = {output.load_call()}",
        f"def get_custom_dataset(config, tokenizer, split): return {rows}",
        "# Options:",
        options if output.has_validation else f"{options} --run_validation False",
    ]


TRAINER = Trainer(_settings, USUAL_COLUMNS)
