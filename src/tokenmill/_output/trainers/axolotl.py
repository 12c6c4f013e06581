"""The columns and settings for Axolotl."""

from tokenmill._output.trainer import USUAL_COLUMNS, Output, Trainer, yaml_path


def _settings(output: Output) -> list[str]:
    keys = {"train": "datasets"} | (
        {"validation": "test_datasets"} if output.has_validation else {}
    )
    # Axolotl loads each split's folder as a separate dataset, and calls its only split "train".
    lines = [
        f"{key}: [{{path: {yaml_path(output.path(split))}, split: train, type: null}}]"
        for split, key in keys.items()
    ]
    lines += [
        f"tokenizer_config: {yaml_path(output.path('tokenizer'))}",
        # It finds its cache by the data's path, so one kept elsewhere would outlive this build.
        f"dataset_prepared_path: {yaml_path(output.cache)}",
    ]
    if output.max_length is None:
        return [*lines, "# Set sequence_len: it drops longer rows, by default those over 512."]
    return [*lines, f"sequence_len: {output.max_length}"]


TRAINER = Trainer(_settings, USUAL_COLUMNS, needs_local_folder=True)
