"""Other tools whose pins clash with ours. Each is installed in a folder of its own.

That folder goes first on the path of a separate process, so what it lacks, torch above all, comes
from our environment and is not installed twice.
"""

import hashlib
import os
import subprocess
import sys
import tempfile

from support.real_models import CACHE

LLAMAFACTORY = [
    "llamafactory==0.9.5",
    "accelerate==1.11.0",
    "antlr4-python3-runtime==4.9.3",
    "datasets==4.0.0",
    "dill==0.3.8",
    "einops==0.8.2",
    "fsspec==2025.3.0",
    "httpcore==1.0.9",
    "httpx==0.29.0",
    "huggingface_hub==1.33.0",
    "kernels==0.12.3",
    "multiprocess==0.70.16",
    "omegaconf==2.3.0",
    "peft==0.18.1",
    "tokenizers==0.22.2",
    "transformers==5.6.0",
    "trl==0.24.0",
]


def peer_environment(name, requirements):
    """The environment variables for a process that imports these packages.

    No dependency is installed, so `requirements` pins every package that ours lack or contradict.
    """
    digest = hashlib.sha256(repr((sys.version_info[:2], requirements)).encode()).hexdigest()[:10]
    folder = CACHE / f"peer-{name}-{digest}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = tempfile.mkdtemp(dir=CACHE)
        options = ["-q", "--no-deps", "--no-compile", "--target", unfinished]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, *requirements], check=True
        )
        os.replace(unfinished, folder)  # noqa: PTH105
    return {**os.environ, "PYTHONPATH": str(folder)}
