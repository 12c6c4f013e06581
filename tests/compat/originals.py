"""The packages that these modules replace. The benchmark uses them too."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace

from support.peers import peer_environment

REQUIREMENTS = {
    "torchtune": [
        "torchtune==0.6.1",
        "antlr4-python3-runtime==4.9.3",
        "omegaconf==2.3.0",
        "torchao==0.9.0",
        "torchdata==0.11.0",
    ],
    "llamafactory-0.7.1": ["llamafactory==0.7.1"],
    "llamafactory-0.8.0": ["llamafactory==0.8.0"],
}


def environment(name):
    return peer_environment(name, REQUIREMENTS[name])


def llamafactory_module(name):
    """A module of `llamafactory.data`, unchanged, in a process that has that environment.

    The package's `__init__` files are skipped: they import its trainer and web interface, which
    need the transformers of 2024.
    """
    for package in ("llamafactory", "llamafactory.data"):
        if package not in sys.modules:
            sys.modules[package] = module_from_spec(find_spec(package))
    # 0.8.0 takes two file names from peft, which preprocessing does not use.
    sys.modules.setdefault(
        "peft.utils", SimpleNamespace(SAFETENSORS_WEIGHTS_NAME="", WEIGHTS_NAME="")
    )
    return import_module(f"llamafactory.data.{name}")
