"""Loading a model imports nothing that would slow start-up."""

import subprocess
import sys

from support.real_models import model_folder

LOAD = """
import sys
from tokenmill._tokenizer.loading import load_model

for source in sys.argv[1:]:
    load_model(source, add_token=["<new>"])
heavy = {"google.protobuf", "huggingface_hub", "tokenizers", "torch", "transformers"}
print(sorted(heavy & sys.modules.keys()))
"""


def test_a_folder_is_loaded_without_any_heavy_library():
    folders = [model_folder(name) for name in ("llama3", "qwen3", "gemma3", "llama2")]
    output = subprocess.check_output([sys.executable, "-c", LOAD, *folders], text=True)
    assert output.strip() == "[]"
