"""The model families that are benchmarked, and the template that each tool is given for them."""

import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.real_models import model_folder, template_file, template_text

NAMES = {"llama3": "Llama 3", "qwen3": "Qwen3", "gemma3": "Gemma 3", "llama2": "Llama 2"}


@dataclass(frozen=True)
class Family:
    folder: Path
    template: Path
    # The template with generation tags, from which transformers takes its labels.
    tagged_template: str
    llamafactory_template: str
    # Whether the template renders no reasoning, and only one call in a turn.
    takes_only_plain_tools: bool


def family(name: str, has_tools: bool = False) -> Family:
    # Llama 3's template has no tools. Llama 3.1 has the same tokenizer, and a template that has.
    stem = "llama3_1" if name == "llama3" and has_tools else name
    if name == "llama2":
        # Its folder has no template and TRL has none for it, so tag our built-in one.
        [template] = Path(str(files("tokenmill"))).rglob("llama2.jinja")
        answer = '{{- " " ~ turn.content | trim ~ " " ~ eos_token -}}'
        before, after = template.read_text(encoding="utf-8").split(answer)
        tagged = before + "{%- generation -%}" + answer + "{%- endgeneration -%}" + after
    else:
        template, tagged = template_file(stem), template_text(f"{stem}_training")
    # LLaMA-Factory's `gemma` template equals its `gemma3`, but needs no image processor.
    theirs = "gemma" if name == "gemma3" else name
    return Family(model_folder(name), template, tagged, theirs, stem == "llama3_1")
