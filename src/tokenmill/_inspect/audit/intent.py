"""The settings that the data was meant to have. What the user asked for is not a fault."""

from pathlib import Path

from msgspec import Struct

from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Limit
from tokenmill._output.formats.read_back import read_report
from tokenmill._output.trainers import TRAINERS


class Intent(Struct, frozen=True):
    trains_prompts: bool
    omits_eos: bool
    is_packed: bool
    # This says whether we built it. If so, a row with no boundaries is one sample, whatever its
    # tokens suggest.
    is_ours: bool
    keeps_control_text: bool
    # This says whether parts of answers may be untrained on purpose. Our recipes do not show the
    # flags that rows had, so any output of ours may have them.
    masks_parts: bool
    # This is the length at which a sample is cut.
    max_length: int | None
    sample_multiple: int
    overflows: set[str | None]


def our_output(given: str) -> Path | None:
    """Return the folder that a build wrote, if this is it, one of its splits or one of its shards.

    An output in a newer format is refused, since its columns may mean something else.
    """
    path = Path(given).expanduser().absolute()
    for folder in (path, *path.parents[:2]):
        is_inside = folder == path or path.relative_to(folder).parts[0] in ("train", "validation")
        if is_inside and all((folder / n).is_file() for n in ("recipe.yaml", "report.json")):
            read_report(folder)
            return folder
    return None


def intent_of(recipe: Recipe, is_ours: bool) -> Intent:
    sources = recipe.sources or [None]
    labellings = [settings_of(recipe, Labelling, source) for source in sources]
    longest = TRAINERS[recipe.trainer].longest_sample
    return Intent(
        trains_prompts=any(labelling.train_on == "all" for labelling in labellings),
        omits_eos=any(labelling.no_eos for labelling in labellings),
        is_packed=recipe.pack,
        is_ours=is_ours,
        keeps_control_text=any(e.control_text == "keep" or e.keep_token for e in labellings),
        masks_parts=is_ours or any(labelling.untrained for labelling in labellings),
        max_length=recipe.max_length and longest(recipe.max_length, recipe.sample_multiple),
        sample_multiple=recipe.sample_multiple,
        overflows={settings_of(recipe, Limit, source).overflow for source in sources},
    )
