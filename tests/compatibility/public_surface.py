"""All that a program may rely on, as one line for each fact."""

import ast
import dataclasses
import dis
import inspect
import io
import json
import re
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
from click.testing import CliRunner

import tokenmill
import tokenmill.compat
from support.tiny import TINY_MODEL, chat
from tokenmill._api import chat_tokenizer as _chat_tokenizer
from tokenmill._api.audit import Audit
from tokenmill._cli.command import tokenmill as command
from tokenmill._cli.options import SETTINGS
from tokenmill._config.option import choices_of
from tokenmill._config.recipe import SOURCE_SETTINGS, Mix, Source
from tokenmill._input.shapes.known.catalogue import SHAPES
from tokenmill._inspect.audit.faults import FAULTS
from tokenmill._inspect.survey import Survey
from tokenmill._labelling.templates.choice import built_in_names

_SPECIAL_METHODS = ("__init__", "__call__", "__len__", "__getitem__")
# A stand-in promises only its original's names. `get_template` is the way to make this one.
_NOT_PROMISED = re.compile(r"tokenmill\.compat\.llamafactory\.Template\.__init__\b")


def public_surface():
    parts = (_python(), _settings(), _commands(), _json_keys(), _codes())
    return {fact for part in parts for fact in part if not _NOT_PROMISED.match(fact)}


def _python():
    compat = [f"tokenmill.compat.{name}" for name in tokenmill.compat.__all__]
    for module in map(import_module, ["tokenmill", "tokenmill.torch", *compat]):
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    yield from _described("tokenmill.__version__", tokenmill.__version__)
    # These are not imported by name, but are what calls and fields give.
    for given in (Audit, Source, Mix):
        yield from _members(f"<{given.__name__}>", given)


def _described(name, value):
    yield name
    if inspect.isclass(value):
        yield from _members(name, value, _SPECIAL_METHODS)
    elif inspect.isfunction(value):
        yield from _arguments(name, value)


def _members(name, kind, special=()):
    for base in kind.__mro__:
        if base.__module__.startswith("tokenmill"):
            for member in {*vars(base), *inspect.get_annotations(base), *_set_on_self(base)}:
                if not member.startswith("_") or member in special:
                    value = inspect.getattr_static(kind, member, None)
                    yield from _described(f"{name}.{member}", getattr(value, "__func__", value))


def _set_on_self(kind):
    code = getattr(vars(kind).get("__init__"), "__code__", None)
    return (
        [i.argval for i in dis.get_instructions(code) if i.opname == "STORE_ATTR"] if code else []
    )


def _arguments(name, function):
    parameters = inspect.signature(function).parameters.values()
    for at, argument in enumerate(p for p in parameters if p.name not in ("self", "cls")):
        stars = {argument.VAR_POSITIONAL: "*", argument.VAR_KEYWORD: "**"}.get(argument.kind, "")
        call = f"{name}({stars}{argument.name})"
        yield call
        if argument.kind in (argument.POSITIONAL_ONLY, argument.POSITIONAL_OR_KEYWORD):
            yield f"{call} is argument {at + 1}"
        if isinstance(argument.default, int | float | None):
            yield f"{call} defaults to {argument.default}"
        elif argument.default is not argument.empty:
            yield f"{call} has a default"


def _settings():
    for name, setting in SETTINGS.items():
        yield f"setting {name} defaults to {setting.default_factory()!r}"
        yield from (f"setting {name} can be {choice}" for choice in choices_of(setting.type))
    for kind in (Source, Mix):
        for field in dataclasses.fields(kind):
            choices = choices_of(field.type)
            yield from (f"<{kind.__name__}>.{field.name} can be {choice}" for choice in choices)
    yield from (f"setting {name} is taken by a source" for name in SOURCE_SETTINGS)
    yield from (f"setting {name} is taken by ChatTokenizer" for name in _chat_tokenizer._SETTINGS)
    yield from (f"setting template can be {name}" for name in built_in_names())
    for name, shape in SHAPES.items():
        yield f"setting schema can be {name}"
        yield from (f"shape {name} has the field {f}" for f in (*shape.required, *shape.optional))


def _commands():
    for name, each in command.commands.items():
        yield f"$ tokenmill {name}"
        for at, argument in enumerate(p for p in each.params if isinstance(p, click.Argument)):
            yield f"$ tokenmill {name} {argument.name.upper()} is argument {at + 1}"
        for option in (p for p in each.params if isinstance(p, click.Option)):
            yield from (f"$ tokenmill {name} {f}" for f in (*option.opts, *option.secondary_opts))
    yield from (f"$ tokenmill {flag}" for option in command.params for flag in option.opts)
    for name in ("liger", "telechat"):
        with redirect_stdout(io.StringIO()) as usage, suppress(SystemExit):
            import_module(f"tokenmill.compat.{name}").main(["--help"])
        for flag in re.findall(r"(?:^  |, )(--[\w-]+)", usage.getvalue(), re.MULTILINE):
            yield f"$ python -m tokenmill.compat.{name} {flag}"


def _json_keys():
    named = {"report.json": tokenmill.Report, "check --built": Audit, "template": Survey}
    for name, kind in named.items():
        yield from (f"json {name} {key}" for key in _declared_keys(msgspec.inspect.type_info(kind)))
    with TemporaryDirectory() as output:
        tokenmill.build([chat("Hi", "Hello."), chat("Hi")], model=TINY_MODEL, output=output)
        texts = {
            name: CliRunner().invoke(command, [name, output, "--json"]).stdout
            for name in ("show", "checksum")
        }
        texts["dropped.jsonl"] = Path(output, "dropped.jsonl").read_text(encoding="utf-8")
    for name, text in texts.items():
        yield from (f"json {name} {key}" for key in _found_keys(json.loads(text)))


def _declared_keys(kind, path=""):
    for field in getattr(kind, "fields", ()):
        if not field.name.startswith("_"):
            yield f"{path}.{field.name}"
            yield from _declared_keys(field.type, f"{path}.{field.name}")
    if inner := getattr(kind, "item_type", None) or getattr(kind, "value_type", None):
        yield from _declared_keys(inner, f"{path}[]")


def _found_keys(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _found_keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _found_keys(inner, f"{path}[]")


def _codes():
    """Warnings are made where they arise, so their codes are looked for in the source."""
    yield from (f"fault {fault.code}" for fault in FAULTS)
    for file in Path(tokenmill.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Call(func=ast.Name("Concern"), args=[ast.Constant(code), *_]):
                    yield f"warning {code}"
