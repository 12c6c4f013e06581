"""Jinja as transformers sets it up for chat templates."""

import json
from typing import Any, NoReturn, TypeVar

from jinja2 import TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

Sandbox = TypeVar("Sandbox", bound=ImmutableSandboxedEnvironment)


class _GenerationTags(Extension):
    """Renders the body of {% generation %}. Labels never depend on the tags."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        # Variables that are set inside the tags stay there, as they do in transformers.
        return nodes.Scope(body, lineno=line)


class _Namespace(Namespace):
    """Refuses private names, through which a template could reach Python's internals."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot hold the private name {name!r}")
        super().__setitem__(name, value)


class DictMaker:
    """Stands for `dict`, without handing the type itself to the template."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)

    def fromkeys(self, *args: Any) -> dict[Any, Any]:
        return dict.fromkeys(*args)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    # Jinja's own filter sorts keys and escapes HTML.
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def make_sandbox(kind: type[Sandbox]) -> Sandbox:
    sandbox = kind(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTags, loopcontrols])
    sandbox.filters["tojson"] = _to_json
    sandbox.globals.update(raise_exception=_raise_exception, namespace=_Namespace, dict=DictMaker())
    return sandbox


PLAIN = make_sandbox(ImmutableSandboxedEnvironment)
FILTERS: dict[str, Any] = PLAIN.filters
TESTS: dict[str, Any] = PLAIN.tests
