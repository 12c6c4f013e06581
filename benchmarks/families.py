"""The model families that are benchmarked, and the template that each tool is given for them."""

import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.real_models import model_folder, template_file, template_text

NAMES = {"llama3": "Llama 3", "qwen3": "Qwen3", "gemma3": "Gemma 3"}


@dataclass(frozen=True)
class Family:
    folder: Path
    template: Path
    # The template with generation tags, from which transformers takes its labels.
    tagged_template: str
    llamafactory_template: str


def family(name: str) -> Family:
    # LLaMA-Factory's `gemma` template equals its `gemma3`, but needs no image processor.
    theirs = "gemma" if name == "gemma3" else name
    tagged = template_text(f"{name}_training")
    return Family(model_folder(name), template_file(name), tagged, theirs)
