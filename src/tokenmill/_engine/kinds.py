"""What a build must not do with preference data. That is known once a file has shown its rows."""

from tokenmill._chat import Kind
from tokenmill._errors import UsageError
from tokenmill._labelling import Labelling
from tokenmill._recipe import Recipe, Source
from tokenmill._settings import Limit
from tokenmill._writers.trainers import TRAINERS

_NAMES: dict[Kind, str] = {
    "plain": "ordinary fine-tuning data",
    "pairs": "chosen and rejected pairs",
    "rated": "answers labelled good or bad",
}
_AS_PLAIN = "To fine-tune on the chosen or good answers alone, add --chosen-only."


def check_one_kind(first_files: dict[Kind, str]) -> None:
    if len(first_files) > 1:
        held = ", and ".join(f"{file} holds {_NAMES[kind]}" for kind, file in first_files.items())
        raise UsageError(held, f"No trainer reads both at once: build them apart.\n{_AS_PLAIN}")


def check_settings(recipe: Recipe, source: Source, file: str, kind: Kind) -> None:
    if kind == "plain":
        return

    def refusal(why: str, remedy: str) -> UsageError:
        return UsageError(f"{file} holds {_NAMES[kind]}, {why}", f"{remedy}\n{_AS_PLAIN}")

    if kind not in TRAINERS[recipe.trainer].preferences:
        able = " or ".join(name for name in TRAINERS if kind in TRAINERS[name].preferences)
        raise refusal(f"which cannot be written for {recipe.trainer}", f"Use --trainer {able}.")
    for name, is_given in {"--pack": recipe.pack, "--pad": recipe.pad}.items():
        if is_given:
            raise refusal("which trainers score one by one, and pad", f"Leave out {name}.")
    if (overflow := recipe._group(Limit, source).overflow) not in (None, "drop", "error"):
        raise refusal(
            f"and --overflow {overflow} would change the answers that were judged",
            "Use --overflow drop or error.",
        )
    if recipe._group(Labelling, source).train_on == "all":
        raise refusal("in which only the final answers are trained", "Leave out --train-on all.")
