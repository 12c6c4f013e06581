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
    # No reasoning, and one call in a turn.
    takes_only_plain_tools: bool


def family(name: str, has_tools: bool = False) -> Family:
    # Llama 3's template has no tools. Llama 3.1 has the same tokenizer, and a template that has.
    stem = "llama3_1" if name == "llama3" and has_tools else name
    if name == "llama2":
        # Its folder has no template, and TRL has none for it.
        template = Path(str(files("tokenmill") / "_templates" / "builtin" / "llama2.jinja"))
        answer = '{{- " " ~ turn.content | trim ~ " " ~ eos_token -}}'
        before, after = template.read_text(encoding="utf-8").split(answer)
        tagged = before + "{%- generation -%}" + answer + "{%- endgeneration -%}" + after
    else:
        template, tagged = template_file(stem), template_text(f"{stem}_training")
    # LLaMA-Factory's `gemma` has the text of its `gemma3`, and needs no image processor.
    theirs = "gemma" if name == "gemma3" else name
    return Family(model_folder(name), template, tagged, theirs, stem == "llama3_1")
