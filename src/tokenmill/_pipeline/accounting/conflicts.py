"""Settings that contradict each other, or would train wrongly. They are refused before any work."""

import math
import shlex
from collections.abc import Collection

from tokenmill._base.chat import Kind
from tokenmill._base.errors import UsageError
from tokenmill._base.model import Model
from tokenmill._base.wording import valid_text
from tokenmill._config.labelling import Labelling
from tokenmill._config.reading import IN_MEMORY, Reading
from tokenmill._config.recipe import Recipe, Source, holds_rows_out, settings_of
from tokenmill._config.settings import Limit, Planning
from tokenmill._input.shapes import FileShape
from tokenmill._output.chat_rows import COLUMNS
from tokenmill._output.kept_columns import kept_names
from tokenmill._output.model_types import is_hybrid, why_samples_mix
from tokenmill._output.trainers import TRAINERS
from tokenmill._output.tree_rows import TREE_COLUMNS, why_no_trees
from tokenmill._pipeline.storage.token_files import MOST_IDS

_READ_PACKED_ROWS = ", ".join(name for name in TRAINERS if TRAINERS[name].packed_columns)


def refuse_conflicts_of_export(recipe: Recipe) -> None:
    _check_given(recipe)
    _check_mix(recipe)
    _refuse_taken_names(recipe, COLUMNS)
    if recipe.mix.by != "samples":
        raise UsageError("an export has no tokens to mix by", "Use by: samples.")
    if any(settings_of(recipe, Labelling, own).train_on == "all" for own in recipe.sources):
        raise UsageError(
            "OpenAI's form trains only answers, so it cannot hold --train-on all", "Leave it out."
        )


def refuse_conflicts(recipe: Recipe) -> None:
    _check_given(recipe)
    if recipe.model is None:
        raise UsageError("there is no model", "Give --model a Hub id or a model folder.")
    _check_trees(recipe)
    _check_lengths(recipe)
    _check_mix(recipe)
    _check_sample_multiple(recipe)
    _check_trainer(recipe)
    _check_kept_columns(recipe)


def _check_given(recipe: Recipe) -> None:
    if not recipe.sources:
        raise UsageError("there is no data to build", "Name files or folders, or give --recipe.")
    readings = [settings_of(recipe, Reading, source) for source in recipe.sources]
    steps = [step for reading in readings for step in (reading.where, reading.map)]
    paths = [source.path for source in recipe.sources if isinstance(source.path, str)]
    if IN_MEMORY in (
        given for given in (*paths, *steps, recipe.model, *recipe.exclude) if type(given) is str
    ):
        raise UsageError(
            "the recipe was built from rows, a tokenizer or a function in memory, which it lacks",
            "Give them again beside the recipe.",
        )
    if paths.count("-") > 1:
        raise UsageError("standard input can be read only once", "Name - once.")
    if recipe.validation and recipe.validation > 1 and not recipe.validation.is_integer():
        raise UsageError(
            f"--validation cannot be {recipe.validation:g}",
            "Give a fraction under 1, or a whole count.",
        )
    if recipe.validation_by not in (None, "row") and not holds_rows_out(recipe):
        raise UsageError("--validation-by needs a split", "Add one, as in: --validation 0.01")
    if (by := recipe.validation_by) is not None and (not by or valid_text(by) != by):
        raise UsageError("--validation-by names no column", "Give row, prompt or a column's name.")
    if recipe.near_threshold != Planning().near_threshold and not recipe.near_dedupe:
        raise UsageError("--near-threshold does nothing by itself", "Add --near-dedupe.")


def _check_trees(recipe: Recipe) -> None:
    if not recipe.tree:
        if recipe.row_length is not None:
            raise UsageError("--row-length is the size of a row of trees", "Add --tree.")
        return
    if not recipe.pack:
        raise UsageError("--tree puts several samples in each row", "Add --pack.")
    if not TRAINERS[recipe.trainer].takes_our_collator:
        raise UsageError(
            f"{recipe.trainer} cannot train on trees", "Use --trainer trl or transformers."
        )
    if recipe.row_length and recipe.max_length and recipe.row_length < recipe.max_length:
        raise UsageError(
            "a sample may be longer than --row-length", f"Use --row-length {recipe.max_length}."
        )
    wraps = any(settings_of(recipe, Limit, source).overflow == "wrap" for source in recipe.sources)
    unfit = {"--pad": recipe.pad, "--sample-multiple": recipe.sample_multiple > 1}
    for name in (
        name for name, is_given in (unfit | {"--overflow wrap": wraps}).items() if is_given
    ):
        raise UsageError(f"{name} cannot be used with --tree", "Leave one out.")


def _check_lengths(recipe: Recipe) -> None:
    overflows = {settings_of(recipe, Limit, source).overflow for source in recipe.sources}
    needing = {"--pack": recipe.pack, "--pad": recipe.pad, "--overflow": any(overflows)}
    for name, is_given in needing.items():
        if is_given and recipe.max_length is None:
            raise UsageError(f"{name} needs a length", "Add one, as in: --max-length 4096")
    if "wrap" in overflows and not recipe.pack:
        raise UsageError("--overflow wrap continues a sample in the next packed row", "Add --pack.")
    if "wrap" in overflows and len(overflows) > 1:
        raise UsageError(
            "overflow: wrap would cut the other sources' samples too, since they share rows",
            "Set it for all sources or for none.",
        )


def _check_mix(recipe: Recipe) -> None:
    for source in recipe.sources:
        if source.split == "validation" and (source.repeat, source.share) != (None, None):
            raise UsageError(
                f"{source.name} is a validation set, which is never mixed",
                "Remove its repeat or share.",
            )
    trained = [source for source in recipe.sources if source.split == "train"]
    shares = [source.share for source in trained if source.share is not None]
    if shares and (len(shares) < len(trained) or any(s.repeat is not None for s in trained)):
        raise UsageError(
            "only some sources have a share",
            "Give every source a share and no repeat, or none a share.",
        )
    if shares and not any(shares):
        raise UsageError("every share is 0", "Give at least one source a share above 0.")
    if not shares and (recipe.mix.total is not None or recipe.mix.by != "samples"):
        raise UsageError(
            "mix says how shares are counted, but no source has one", "Give every source a share."
        )


def _check_sample_multiple(recipe: Recipe) -> None:
    name, trainer, multiple = recipe.trainer, TRAINERS[recipe.trainer], recipe.sample_multiple
    if multiple == 1:
        return
    if trainer.packed_columns is None:
        raise UsageError(
            f"--sample-multiple pads the samples of packed rows, and {name} packs for itself",
            f"Leave it out, or choose a trainer that reads packed rows: {_READ_PACKED_ROWS}.",
        )
    if not recipe.pack or recipe.max_length is None:
        raise UsageError("--sample-multiple pads the samples of packed rows", "Add --pack.")
    # A row's own padding is a sequence too, so it must be a multiple as well.
    length, step = recipe.max_length, math.lcm(multiple, trainer.packed_length_multiple)
    if length % multiple:
        raise UsageError(
            f"--max-length {length} is not a multiple of --sample-multiple {multiple}",
            f"Use --max-length {max(step, length - length % step)}.",
        )
    if not trainer.drops_last_token:
        return
    one_more = f"{name} needs one token more than a multiple of {multiple} in each sample"
    if length == multiple:
        raise UsageError(f"{one_more}, which no row has room for", "Raise --max-length.")
    if any(settings_of(recipe, Limit, source).overflow == "wrap" for source in recipe.sources):
        raise UsageError(
            f"{one_more}, and --overflow wrap cuts samples elsewhere", "Use --overflow split."
        )


def _check_trainer(recipe: Recipe) -> None:
    name, trainer = recipe.trainer, TRAINERS[recipe.trainer]
    if recipe.pack and trainer.packed_columns is None:
        raise UsageError(
            f"{name} packs for itself, and would let our packed samples see each other",
            f"Leave out --pack, or choose a trainer that reads packed rows: {_READ_PACKED_ROWS}.",
        )
    if trainer.needs_max_length and recipe.max_length is None:
        raise UsageError(
            f"{name} trains on rows of a fixed length", "Give it, as in: --max-length 4096"
        )
    if recipe.format not in trainer.formats:
        raise UsageError(f"{name} cannot read --format {recipe.format}", "Leave out --format.")
    if recipe.pad and recipe.pad not in trainer.pad_sides:
        others = "".join(f", or use --pad {side}" for side in trainer.pad_sides)
        raise UsageError(
            f"{name} reads no attention mask, so it would take --pad {recipe.pad} for text",
            f"Leave out --pad{others}.",
        )
    if recipe.pad == "left" and not recipe.pack and trainer.ignores_attention_mask:
        raise UsageError(
            f"{name} makes its own attention mask, so the model would attend to --pad left",
            "Use --pad right or leave out --pad, or use --trainer transformers.",
        )
    length, multiple = recipe.max_length or 0, trainer.packed_length_multiple
    if recipe.pack and length % multiple:
        raise UsageError(
            f"{name} cannot train on packed rows whose length is not a multiple of {multiple}",
            f"Use --max-length {max(multiple, length - length % multiple)}.",
        )


def check_model(recipe: Recipe, model: Model) -> None:
    name, trainer = recipe.trainer, TRAINERS[recipe.trainer]
    if model.vocabulary_size > MOST_IDS:
        raise UsageError(f"the model has over {MOST_IDS:,} ids, which is the limit")
    if trainer.needs_eos and "eos_token" not in model.named_tokens:
        raise UsageError(
            f"{name} needs an EOS, and the model has none", "Name one with --eos-token."
        )
    if recipe.tree and (why := why_no_trees(model.architecture)):
        raise UsageError(f"the model {why}", "Leave out --tree.")
    if not recipe.pack or recipe.force_pack or not trainer.uses_transformers_models:
        return
    forcing = "If your own model code or kernels keep them apart, add --force-pack."
    if why := why_samples_mix(model.architecture):
        raise UsageError(
            f"{why}, so packed samples would see each other", f"Leave out --pack.\n{forcing}"
        )
    types, able = set(model.architecture.model_types), trainer.hybrid_types
    if is_hybrid(model.architecture) and able is not None and types.isdisjoint(able):
        raise UsageError(
            f"{name} does not give boundaries to this model's recurrent or convolutional layers, "
            "so packed samples would see each other",
            f"Leave out --pack, or use --trainer trl or transformers.\n{forcing}",
        )


# Trainers, `show`, the audit or `tokenmill.torch` give these names a meaning in any output.
_RESERVED_COLUMNS = {
    *("images", "token_type_ids", "mm_token_type_ids", "prompt_ids", "chosen_input_ids"),
    *("loss_mask", "completion_mask", "assistant_masks", *TREE_COLUMNS),
    *(name for t in TRAINERS.values() for name in (*t.columns, *(t.packed_columns or ()))),
}


def _check_kept_columns(recipe: Recipe) -> None:
    if not recipe.keep_column:
        return
    for option in recipe.keep_column:
        if valid_text(option) != option:
            raise UsageError(f"--keep-column {valid_text(option)} is not valid UTF-8")
    trainer = TRAINERS[recipe.trainer]
    if not trainer.takes_kept_columns:
        able = ", ".join(name for name in TRAINERS if TRAINERS[name].takes_kept_columns)
        has_columns = trainer.storage == "tables"
        why = "it may try to train on them" if has_columns else "its files hold only tokens"
        raise UsageError(
            f"--keep-column cannot add columns for {recipe.trainer}: {why}",
            f"Leave it out, or choose another --trainer: {able}.\n"
            "The output's origins/ folder always gives each sample's file and line.",
        )
    _refuse_taken_names(recipe, _RESERVED_COLUMNS)


def _refuse_taken_names(recipe: Recipe, taken: Collection[str]) -> None:
    for name, path in kept_names(recipe.keep_column).items():
        if name in taken:
            raise UsageError(
                f'--keep-column cannot add "{name}", which is the name of a column for training',
                f"Keep it under another name: --keep-column {shlex.quote(f'source_{name}={path}')}",
            )


_NAMES: dict[Kind, str] = {
    "plain": "ordinary fine-tuning data",
    "pairs": "chosen and rejected pairs",
    "rated": "answers labelled good or bad",
}
_AS_PLAIN = "To fine-tune on the chosen or good answers alone, add --chosen-only."


def _check_one_kind(first_files: dict[Kind, str]) -> None:
    if len(first_files) > 1:
        held = ", and ".join(f"{file} holds {_NAMES[kind]}" for kind, file in first_files.items())
        raise UsageError(held, f"No trainer reads both at once: build them apart.\n{_AS_PLAIN}")


def _check_settings(recipe: Recipe, source: Source, file: str, kind: Kind) -> None:
    if kind == "plain" and TRAINERS[recipe.trainer].scores_sequences:
        raise UsageError(
            f"{file} holds {_NAMES[kind]}, and a reward model is trained on pairs",
            "Give it rows with chosen and rejected answers, or leave out --trainer.",
        )
    if kind == "plain":
        return

    def refusal(why: str, remedy: str) -> UsageError:
        return UsageError(f"{file} holds {_NAMES[kind]}, {why}", f"{remedy}\n{_AS_PLAIN}")

    if kind not in TRAINERS[recipe.trainer].preferences:
        able = " or ".join(name for name in TRAINERS if kind in TRAINERS[name].preferences)
        raise refusal(f"which cannot be written for {recipe.trainer}", f"Use --trainer {able}.")
    _refuse_taken_names(recipe, {"label", *TRAINERS[recipe.trainer].preferences[kind]})
    if TRAINERS[recipe.trainer].scores_sequences:
        _refuse_taken_names(recipe, ["margin"])
    for name, is_given in {
        "--tree": recipe.tree,
        "--pack": recipe.pack,
        "--pad": recipe.pad,
    }.items():
        if is_given:
            raise refusal(
                "which a trainer must score one by one, and pads itself", f"Leave out {name}."
            )
    if (overflow := settings_of(recipe, Limit, source).overflow) not in (
        None,
        "drop",
        "drop-chats",
        "error",
    ):
        raise refusal(
            f"and --overflow {overflow} would change the answers that were judged",
            "Use --overflow drop or error.",
        )
    if settings_of(recipe, Labelling, source).train_on == "all":
        raise refusal("in which only the final answers are trained", "Leave out --train-on all.")


class ShapeCheck:
    """Refuses a file whose shape does not go with the settings, or with the files before it."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._first_of_kind: dict[Kind, str] = {}
        self._allowed: set[tuple[int, str, Kind]] = set()

    def check(self, number: int, name: str, shape: FileShape) -> None:
        if (number, shape.name, shape.gives) in self._allowed:
            return
        recipe, source = self._recipe, self._recipe.sources[number]
        self._first_of_kind.setdefault(shape.gives, name)
        _check_one_kind(self._first_of_kind)
        _check_settings(recipe, source, name, shape.gives)
        trains_all = settings_of(recipe, Labelling, source).train_on == "all"
        if TRAINERS[recipe.trainer].is_indexed and shape.name != "text" and not trains_all:
            raise UsageError(
                f"{name}: {recipe.trainer}'s format has no labels, so prompts are trained too",
                "If that is what you want, add --train-on all.",
            )
        self._allowed.add((number, shape.name, shape.gives))
