from tokenmill._writers.trainers.trainer import USUAL_COLUMNS, Output, Trainer


def _settings(output: Output) -> list[str]:
    return [f"datasets: [{{path: {output.folder}/train, type: null}}]"]


AXOLOTL = Trainer(_settings, USUAL_COLUMNS)
