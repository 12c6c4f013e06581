"""The lines that end a build's summary: the trainer's own, and those that any may need."""

import re
import shlex

from msgspec import structs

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
