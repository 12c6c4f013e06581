"""Runs LLaMA-Factory's own fine-tuning on each config, and gives the metrics that it saves."""

import json
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

import transformers  # noqa: F401  It must see that torchaudio is absent.

# It imports torchaudio, which is built for one torch release, and never calls it on text.
sys.modules["torchaudio"] = module_from_spec(ModuleSpec("torchaudio", None))

from llamafactory.train.tuner import run_exp  # noqa: E402

metrics = {}
for name, config in json.loads(sys.argv[1]).items():
    run_exp({**config, "output_dir": name})
    metrics[name] = json.loads(Path(name, "all_results.json").read_text())
Path(sys.argv[2]).write_text(json.dumps(metrics))
