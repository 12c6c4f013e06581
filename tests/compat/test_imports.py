"""The replacements import no heavy package, and name the extra that a missing one is in."""

import subprocess
import sys
from types import SimpleNamespace

from tokenmill.compat import liger, llamafactory, raft


def test_no_module_imports_a_heavy_package():
    code = """
import sys
from tokenmill.compat import *
assert all(module.__all__ for module in (liger, llamafactory, raft, telechat, torchtune))
print([m for m in ("torch", "datasets", "transformers", "PIL", "pandas") if m in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_missing_datasets_is_named_with_its_install_command(monkeypatch, refusal, llama2):
    monkeypatch.setitem(sys.modules, "datasets", None)
    remedy = "pip install 'tokenmill[datasets]'"
    assert remedy in refusal(liger.prepare_dataset, llama2, "lines.txt")
    assert remedy in refusal(raft.get_custom_dataset, None, llama2, "train")


def test_missing_pillow_is_named_with_its_install_command(monkeypatch, refusal, llama2):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    examples = {
        "prompt": [[{"role": "user", "content": "Hi"}]],
        "response": [[{"role": "assistant", "content": "Hello."}]],
        **{name: [""] for name in ("system", "tools", "images")},
    }
    limits = SimpleNamespace(cutoff_len=99, reserved_label_len=1, train_on_prompt=False)
    arguments = examples, llamafactory.get_template("default", llama2), llama2, object(), limits
    message = refusal(llamafactory.preprocess_supervised_dataset, *arguments)
    assert "pip install 'tokenmill[vision]'" in message
