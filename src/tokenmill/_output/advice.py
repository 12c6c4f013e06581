"""The lines that end a build's summary: the trainer's own, and those that any may need."""

import re
import shlex
from pathlib import Path

from msgspec import structs

from tokenmill._base.model import Model
from tokenmill._output.image_columns import image_settings
from tokenmill._output.trainer import Output, Trainer

# `mkdir` fails on an earlier copy, whose files would otherwise be mixed with this build's.
_COPY = (
    "import fsspec, os, sys; _, url, to = sys.argv; os.mkdir(to); "
    "fsspec.url_to_fs(url)[0].get(url, to, recursive=True)"
)


def trainer_settings(trainer: Trainer, output: Output, has_images: bool) -> list[str]:
    lines = []
    if output.is_in_store and trainer.needs_local_folder:
        url = output.path("")
        local = "local-" + re.sub(r"[^\w.-]", "-", url.split("/")[-2])
        lines += [
            "# This trainer needs a local folder. First copy the output to each machine:",
            f"# python -c {shlex.quote(_COPY)} {shlex.quote(url)} {local}",
        ]
        output = structs.replace(output, folder=local)
    if output.packed and output.is_hybrid and trainer.uses_transformers_models:
        lines.append("# This model keeps packed samples apart only with its own kernels installed.")
    lines += image_settings(output) if has_images else trainer.settings(output)
    if trainer.takes_our_collator and output.stop_ids:
        # `Trainer` saves the model's own stop ids, and adds only the tokenizer's EOS to them.
        lines.append(f"trainer.model.generation_config.eos_token_id = {list(output.stop_ids)}")
    elif output.has_new_stop:
        lines += [
            "# So that the trained model stops, put this in its generation_config.json:",
            f'# "eos_token_id": {list(output.stop_ids)}',
        ]
    return lines


def trainer_script(lines: list[str], model: Model, packed: bool, has_images: bool) -> list[str]:
    """Add what makes the lines of TRL and transformers a whole program. Others stay as they are."""
    start = next((n for n, line in enumerate(lines) if line.startswith("import datasets")), None)
    text = "\n".join(lines)
    if start is None or "processing_class=" not in text:
        return lines
    kind, options = "CausalLM", []
    if "RewardTrainer" in text:
        kind, options = "SequenceClassification", ["num_labels=1"]
    name, at, revision = model.name.rpartition("@")
    if at and not Path(model.name).is_absolute():
        options.append(f"revision={revision!r}")
    else:
        # The output is named as from the current folder, and so is a model that is in it.
        name = model.name.removeprefix(f"{Path.cwd()}/")
    given = ", ".join([repr(name), *options])
    auto = f"transformers.AutoModelFor{'ImageTextToText' if has_images else kind}"
    opening = [f"{lines[start]}, torch", f"model = {auto}.from_pretrained({given})"]
    if not model.architecture.model_types:
        opening.insert(1, "# --model had no config.json, so name a model with weights here.")
    if model.new_tokens:
        size = f"max({model.vocabulary_size}, len(model.get_input_embeddings().weight))"
        opening.append(f"model.resize_token_embeddings({size})")
    usual = "'trained', use_cpu=not torch.accelerator.is_available()"
    usual += ",\n    per_device_train_batch_size=1" * packed
    rest = "\n".join(lines[start + 1 :])
    rest, has_config = re.subn(r"(?m)^(args = trl\.\w+Config\()", rf"\1{usual},\n    ", rest)
    rest = rest if has_config else f"args = transformers.TrainingArguments({usual})\n{rest}"
    return [*lines[:start], *opening, *rest.split("\n"), "trainer.train()", "trainer.save_model()"]
