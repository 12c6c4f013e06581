"""The names that --trainer takes: one for each module of `_output/trainers`.

We list the folder and do not import it, because --help needs the names and must start quickly.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

DEFAULT_TRAINER = "trl"

_MODULES = (Path(__file__).parents[1] / "_output" / "trainers").glob("[a-z]*.py")
_FOUND = {module.stem.replace("_", "-") for module in _MODULES}
TRAINER_NAMES = (DEFAULT_TRAINER, *sorted(_FOUND - {DEFAULT_TRAINER}))

if TYPE_CHECKING:
    TrainerName = str
else:
    TrainerName = Literal[TRAINER_NAMES]
