"""What to build: the sources and every setting that decides the result."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from tokenmill._base.concerns import CONTENT_FAULTS
from tokenmill._base.errors import UsageError
from tokenmill._base.wording import valid_text
from tokenmill._config.labelling import Labelling
from tokenmill._config.option import Group, checked, make, names_of, refuse_unknown
from tokenmill._config.reading import IN_MEMORY, Reading, is_several
from tokenmill._config.settings import (
    Limit,
    Measure,
    ModelChoice,
    Planning,
    Redacting,
    Running,
    Screening,
    Writing,
)

# These settings can be set for each source.
SOURCE_SETTINGS = [*names_of(Reading, Labelling, Redacting), "overflow", "max_invalid"]

_Amount = Annotated[float, Meta(ge=0, le=1e12)]


@dataclass(frozen=True, kw_only=True)
class Source:
    # This is a file, folder, glob or URL, or rows in memory.
    path: Any
    name: str | None = None
    repeat: _Amount | None = None
    share: _Amount | None = None
    split: Literal["train", "validation"] = "train"
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Mix:
    by: Measure = "samples"
    total: Annotated[int, Meta(ge=1)] | None = None


@dataclass(frozen=True, init=False)
class Recipe(Writing, Planning, Screening, Redacting, Limit, Labelling, Reading, ModelChoice):
    """A build's sources and settings. The keyword arguments are the keys of a recipe file.

    Each source is a path, or a dict with `path` and perhaps `name`, `repeat`, `share`, `split` and
    settings of its own.
    """

    mix: Mix = field(default_factory=Mix)
    sources: tuple[Source, ...] = ()

    def __init__(self, **settings: Any) -> None:
        for name in sorted(settings.keys() & names_of(Running)):
            raise UsageError(
                f'"{name}" says how a build is run, so it is no part of a recipe',
                "Give it as an option or an argument of the build.",
            )
        refuse_unknown(settings, names_of(Recipe))
        # Keep evaluation sets out of the type check, which would copy rows that are in memory.
        excluded = settings.pop("exclude", None)
        for group in Recipe.__bases__:
            self.__dict__.update(vars(make(group, settings)))
        self.__dict__["exclude"] = _evaluation_sets(excluded)
        self.__dict__["mix"] = _mix(settings.get("mix"))
        self.__dict__["sources"] = _sources(settings.get("sources", ()))
        _check_codes(self.drop, self.allow)
        for source in (None, *self.sources):
            _check_labelling(settings_of(self, Labelling, source))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML or JSON recipe. Its paths are relative to it."""
        from tokenmill._config.recipe_file import read_recipe

        settings = read_recipe(Path(path).expanduser())
        try:
            return cls(**settings)
        except UsageError as error:
            raise UsageError(f"{path}: {error.cause}", error.remedy) from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every setting as YAML, with paths made absolute."""
        from tokenmill._config.recipe_file import write_recipe

        settings = {"model": self.model, "sources": [], **vars(self), "mix": vars(self.mix)}
        settings["sources"] = [_as_written(source) for source in self.sources]
        write_recipe(settings, Path(path).expanduser())


RecipeOrPath = Recipe | str | os.PathLike[str]


def settings_of(recipe: Recipe, group: type[Group], source: Source | None = None) -> Group:
    """Return one stage's settings, with a source's own values where it has any."""
    return make(group, vars(recipe) | {"exclude": ()} | (source.settings if source else {}))


def row_length_of(recipe: Recipe) -> int | None:
    return recipe.row_length or recipe.max_length


def holds_rows_out(recipe: Recipe) -> bool:
    return bool(recipe.validation) or any(s.split == "validation" for s in recipe.sources)


def overridden(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Copy the recipe with these settings, which also replace any source's own values."""
    sources = [
        replace(source, settings={k: v for k, v in source.settings.items() if k not in settings})
        for source in recipe.sources
    ]
    return Recipe(**{**vars(recipe), "sources": sources, **settings})


def resolve(
    data: Any, recipe: RecipeOrPath | None, settings: Mapping[str, Any]
) -> tuple[Recipe, Running]:
    refuse_unknown(settings, names_of(Recipe, Running))
    running = make(Running, settings)
    overrides = {key: value for key, value in settings.items() if key not in names_of(Running)}
    if data is not None:
        overrides["sources"] = [{"path": path} for path in (data if is_several(data) else [data])]
    if not isinstance(recipe, Recipe):
        recipe = Recipe() if recipe is None else Recipe.load(recipe)
    resolved = overridden(recipe, overrides)
    if "map" not in overrides and not running.trust_remote_code:
        _refuse_code(recipe, () if "sources" in overrides else recipe.sources)
    return resolved, running


def _refuse_code(recipe: Recipe, sources: Sequence[Source]) -> None:
    for step in (recipe.map, *(source.settings.get("map") for source in sources)):
        if isinstance(step, str) and step != IN_MEMORY:
            raise UsageError(
                f"the recipe would run the code in {step}",
                "Read that file, and then add --trust-remote-code.",
            )


def _check_labelling(labelling: Labelling) -> None:
    try:
        datetime.fromisoformat(labelling.date)
    except ValueError:
        raise UsageError(f"date cannot be {labelling.date!r}", "Write it as YYYY-MM-DD.") from None
    for name in ("system", "template_arg"):
        try:
            json.dumps(getattr(labelling, name), ensure_ascii=False).encode()
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"{name} must be valid UTF-8, and use only JSON's types", f"{error}."
            ) from None


def _check_codes(drop: Sequence[str], allow: Sequence[str]) -> None:
    known = [fault.code for fault in CONTENT_FAULTS]
    for name, codes in {"drop": drop, "allow": allow}.items():
        for code in codes:
            if code not in known:
                raise UsageError(f"{name} cannot be {code!r}", f"The codes are {', '.join(known)}.")
    for code in sorted({*drop} & {*allow}):
        raise UsageError(f"{code} is both dropped and allowed", "Give it to only one of the two.")


def _evaluation_sets(given: Any) -> tuple[Any, ...]:
    if given is None or (isinstance(given, list | tuple) and not given):
        return ()
    return tuple(map(_as_path, given if is_several(given) else [given]))


def _mix(value: Any) -> Mix:
    if isinstance(value, Mix):
        return value
    given = checked("mix", dict[str, Any] | None, value) or {}
    refuse_unknown(given, names_of(Mix), "in mix, ")
    return make(Mix, given)


def _sources(values: Any) -> tuple[Source, ...]:
    if isinstance(values, str | os.PathLike) or not isinstance(values, Sequence):
        values = [values]
    sources = [_source(value) for value in values]
    given = [source.name for source in sources if source.name is not None]
    for name in given:
        if given.count(name) > 1:
            raise UsageError(f'two sources are named "{name}"', "Give each a name of its own.")
    taken = set(given)
    for at, source in enumerate(sources):
        if source.name is None:
            name, copy = valid_text(_default_name(source.path)), 1
            while (unique := name if copy == 1 else f"{name}-{copy}") in taken:
                copy += 1
            taken.add(unique)
            sources[at] = replace(source, name=unique)
        else:
            sources[at] = replace(source, name=valid_text(source.name))
    return tuple(sources)


def _source(value: Any) -> Source:
    if isinstance(value, Source):
        return value
    if isinstance(value, str | os.PathLike):
        value = {"path": value}
    if not isinstance(value, Mapping) or value.get("path") is None:
        raise UsageError("a source needs a path", "Write each as in: - path: chats.jsonl")
    own = [name for name in names_of(Source) if name != "settings"]
    refuse_unknown(value, own + SOURCE_SETTINGS, "for a source, ")
    types = {setting.name: setting.type for setting in fields(Recipe)}
    settings = {k: checked(k, types[k], v) for k, v in value.items() if k in SOURCE_SETTINGS}
    path = _as_path(value["path"])
    # Keep `path` out of the type check, which would copy rows that are in memory.
    return replace(make(Source, {**value, "path": None}), path=path, settings=settings)


def _as_path(data: Any) -> Any:
    if is_several(data):
        return list(map(_as_path, data))
    return os.fspath(data) if isinstance(data, os.PathLike) else data


def _default_name(path: Any) -> str:
    if is_several(path):
        return _default_name(path[0])
    if not isinstance(path, str):
        return "rows"
    if path == "-":
        return "stdin"
    name = PurePosixPath(path.partition("?")[0] if "://" in path else path).name
    return name if name not in ("", "..") else Path(path).resolve().name or path


def _as_written(source: Source) -> dict[str, Any]:
    given = {key: value for key, value in vars(source).items() if value is not None}
    return {key: given[key] for key in given if key != "settings"} | source.settings
