from tokenmill._writers.trainers.trainer import USUAL_COLUMNS, Output, Trainer


def _settings(output: Output) -> list[str]:
    return [f"def get_custom_dataset(config, tokenizer, split): return {output.load_call()}"]


LLAMA_COOKBOOK = Trainer(_settings, USUAL_COLUMNS)
