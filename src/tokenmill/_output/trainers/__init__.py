"""The trainers that can read our output. Each is a module here, which defines `TRAINER`."""

from importlib import import_module

from tokenmill._config.trainer_names import TRAINER_NAMES
from tokenmill._output.trainer import Output, Trainer

TRAINERS: dict[str, Trainer] = {
    name: import_module(f"{__name__}.{name.replace('-', '_')}").TRAINER for name in TRAINER_NAMES
}

__all__ = ["TRAINERS", "Output", "Trainer"]
