"""Other tools whose pins clash with ours. Each is installed in a folder of its own.

That folder goes first on the path of a separate process, so what it lacks, torch above all, comes
from our environment and is not installed twice.
"""

import hashlib
import os
import subprocess
import sys

from support.real_models import cached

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
AXOLOTL = [
    "axolotl==0.21.0",
    "addict==2.4.0",
    "backoff==2.2.1",
    "colorama==0.4.6",
    "distro==1.9.0",
    "einops==0.8.2",
    "httpcore==1.0.9",
    "httpx==0.29.0",
    "huggingface_hub==1.33.0",
    "kernels==0.17.2",
    "llvmlite==0.50.0",
    "numba==0.68.1",
    "peft==0.21.2",
    "posthog==6.7.11",
    "transformers==5.20.1",
    "trl==1.14.1",
]
MEGATRON = [
    "megatron-core==0.21.0",
    "antlr4-python3-runtime==4.9.3",
    "einops==0.8.2",
    "omegaconf==2.3.0",
]
MEGATRON_BRIDGE = ["megatron-bridge==0.8.0", *MEGATRON]
OLMO_CORE = [
    "ai2-olmo-core==3.0.0",
    "bettermap==1.3.1",
    "boto3==1.43.117",
    "cached_path==1.8.10",
    "cffi==2.1.1",
    "cryptography==51.0.1",
    "dataclass_extensions==0.5.0",
    "google_api_core==2.46.2",
    "google_auth==2.63.7",
    "google_cloud_core==2.9.2",
    "google_cloud_storage==3.18.2",
    "google_crc32c==1.9.1",
    "google_resumable_media==2.11.1",
    "googleapis_common_protos==1.76.0",
    "importlib_resources==7.1.0",
    "proto_plus==1.29.0",
    "pyasn1==0.6.5",
    "pyasn1_modules==0.4.2",
    "pycparser==3.12",
    "s3transfer==0.19.5",
]
VERL = [
    "verl==0.9.1",
    "antlr4-python3-runtime==4.9.3",
    "cachetools==8.0.5",
    "codetiming==1.4.0",
    "fastapi==0.116.1",
    "httpcore==1.0.9",
    "httpx==0.29.0",
    "huggingface_hub==1.33.0",
    "hydra-core==1.3.8",
    "kernels==0.12.3",
    "omegaconf==2.3.0",
    "orjson==3.13.0",
    "peft==0.18.1",
    "pyvers==0.1.0",
    "sniffio==1.3.1",
    "starlette==0.47.3",
    "tensordict==0.10.0",
    "tokenizers==0.22.2",
    "torchdata==0.11.0",
    "transformers==5.10.4",
    "uvicorn==0.58.0",
]


def peer_environment(name, requirements):
    """The environment variables for a process that imports these packages.

    No dependency is installed, so `requirements` pins every package that ours lack or contradict.
    """
    digest = hashlib.sha256(repr((sys.version_info[:2], requirements)).encode()).hexdigest()[:10]

    def install(folder):
        # Megatron and Axolotl ask for Python 3.12, but the parts that we use run on 3.11.
        options = ["-q", "--no-deps", "--no-compile", "--ignore-requires-python"]
        pip = [sys.executable, "-m", "pip", "install", "--target", folder]
        subprocess.run([*pip, *options, *requirements], check=True)

    return {**os.environ, "PYTHONPATH": str(cached(f"peer-{name}-{digest}", install))}


def run_apart(requirements, *arguments):
    """Run Python 3.12 with these packages and all that they need, and return what it prints."""
    python = os.environ.get("TOKENMILL_PEER_PYTHON", "3.12")
    uv = [sys.executable, "-m", "uv", "run", "-q", "--no-project", "--python", python]
    command = [*uv, *(f"--with={each}" for each in requirements), "python", *arguments]
    plain = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=plain).stdout
