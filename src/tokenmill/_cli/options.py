"""Command-line options, made from the settings' declarations."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, fields
from typing import Any, get_args, get_origin

import click
from click.core import ParameterSource

from tokenmill._base.errors import UsageError
from tokenmill._config.labelling import Labelling
from tokenmill._config.option import choices_of, flag, names_of
from tokenmill._config.reading import Reading
from tokenmill._config.recipe import Recipe
from tokenmill._config.settings import Redacting, Running

SETTINGS = {s.name: s for group in (Recipe, Running) for s in fields(group) if s.metadata}
RECIPE = click.Option(["--recipe"], metavar="FILE", help="Sources and settings, as YAML or JSON.")
AS_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print only the report, as JSON.")


class SectionedCommand(click.Command):
    """Lists its options under headings."""

    def __init__(
        self, *args: Any, sections: Mapping[str, Sequence[click.Option]], **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.params += [option for options in sections.values() for option in options]
        self._sections = sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, options in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl(list(filter(None, (o.get_help_record(ctx) for o in options))))


def options_for(names: Iterable[str]) -> list[click.Option]:
    return [_option(SETTINGS[name]) for name in names]


def _option(setting: Field[Any]) -> click.Option:
    name, meaning = flag(setting.name), setting.metadata["meaning"]
    if setting.type is bool:
        # The opposite flag, such as --no-pack, only overrides a recipe. The help leaves it out.
        opposite = name.replace("--no-", "--") if name.startswith("--no-") else f"--no-{name[2:]}"
        return _Switch([f"{name}/{opposite}", setting.name], help=meaning)
    default = setting.default_factory()  # type: ignore[operator]
    repeats = get_origin(setting.type) in (tuple, dict)
    if repeats:
        meaning += " Repeatable."
    elif default is not None:
        meaning += f" Default: {default}."
    choices = choices_of(setting.type)
    kind = click.Choice(choices) if choices else _number_type(setting.type) or str
    metavar = setting.metadata["metavar"]
    return click.Option([name], type=kind, multiple=repeats, metavar=metavar, help=meaning)


class _Switch(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        return self.opts[0], self.help or ""


def _number_type(annotation: Any) -> Any:
    if annotation in (int, float):
        return annotation
    return next(filter(None, map(_number_type, get_args(annotation))), None)


def given_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return only the options that were typed, so that the others do not override a recipe."""
    context = click.get_current_context()
    return {
        name: _pairs(name, value) if get_origin(SETTINGS[name].type) is dict else value
        for name, value in values.items()
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }


def _pairs(name: str, given: Sequence[str]) -> dict[str, Any]:
    pairs = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise UsageError(
                f'{flag(name)} cannot be "{pair}"',
                f"Write it as {SETTINGS[name].metadata['metavar']}.",
            )
        pairs[key] = value if get_args(SETTINGS[name].type)[1] is str else _typed(value)
    return pairs


def _typed(value: str) -> Any:
    """Parse the value as JSON, or as True, False or None. Anything else stays text."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return value


def sections(*own: click.Option) -> dict[str, list[click.Option]]:
    """Return the options that `build` and `check` share, under their headings."""
    return {
        "Everyday": [
            *own,
            *options_for(["model", "max_length", "pack", "overflow", "trainer", "validation"]),
            RECIPE,
        ],
        "Reading": options_for([*names_of(Reading), "max_invalid"]),
        "Templates and labels": options_for([*names_of(Labelling), "add_token", "eos_token"]),
        "Cleaning and writing": options_for(
            [
                *names_of(Redacting),
                *("dedupe", "near_dedupe", "near_threshold", "merge_prefixes", "exclude"),
                *("drop", "allow", "validation_by", "shuffle", "seed"),
                *("tree", "row_length", "force_pack", "sample_multiple", "pad", "format"),
                *("keep_column", "pixels"),
            ]
        ),
        "Running": [
            *options_for([*names_of(Running), "verify", "strict"]),
            AS_JSON,
        ],
    }
