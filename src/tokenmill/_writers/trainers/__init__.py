"""The trainers that can read our output. A new one is a module, a line here, and its name in the
settings."""

from tokenmill._writers.trainers.axolotl import AXOLOTL
from tokenmill._writers.trainers.llama_cookbook import LLAMA_COOKBOOK
from tokenmill._writers.trainers.llamafactory import LLAMAFACTORY
from tokenmill._writers.trainers.megatron import MEGATRON
from tokenmill._writers.trainers.torchtune import TORCHTUNE
from tokenmill._writers.trainers.trainer import Output, Trainer
from tokenmill._writers.trainers.transformers import TRANSFORMERS
from tokenmill._writers.trainers.trl import TRL

TRAINERS: dict[str, Trainer] = {
    "trl": TRL,
    "transformers": TRANSFORMERS,
    "llamafactory": LLAMAFACTORY,
    "axolotl": AXOLOTL,
    "llama-cookbook": LLAMA_COOKBOOK,
    "torchtune": TORCHTUNE,
    "megatron": MEGATRON,
}

__all__ = ["TRAINERS", "Output", "Trainer"]
