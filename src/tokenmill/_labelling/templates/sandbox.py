"""Jinja as transformers sets it up for chat templates."""

import json
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

DICT_ATTRIBUTES = frozenset(dir(dict))
LOOP_VALUES = frozenset(("first", "last", "index", "index0", "length", "previtem", "nextitem"))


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
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    # Jinja's own is written in Python, and is slow.
    __getattribute__ = object.__getattribute__

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot hold the private name {name!r}")
        vars(self)[name] = value

    def __repr__(self) -> str:
        return f"<Namespace {vars(self)!r}>"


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


class Sandbox(ImmutableSandboxedEnvironment):
    """Looks values up as Jinja's does, but sooner."""

    def __init__(self) -> None:
        extensions = [_GenerationTags, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.filters["tojson"] = _to_json
        self.globals.update(
            raise_exception=_raise_exception, namespace=_Namespace, dict=DictMaker()
        )
        self._is_safe: dict[tuple[type, str], bool] = {}

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else Undefined(None, obj, attribute)
        if kind is _Namespace and attribute in obj.__dict__:
            return obj.__dict__[attribute]
        if kind is LoopContext and attribute in LOOP_VALUES:
            return getattr(obj, attribute)
        return self.look_up(obj, attribute)

    def look_up(self, obj: Any, attribute: str) -> Any:
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # The answer depends on the type alone.
        key = type(obj), attr
        if key not in self._is_safe:
            self._is_safe[key] = super().is_safe_attribute(obj, attr, value)
        return self._is_safe[key]


def render(template: Template, variables: dict[str, Any]) -> str:
    """As `Template.render`, without its slow merging of globals and its rewritten tracebacks."""
    context = template.new_context(template.environment.globals | variables, shared=True)
    return "".join(template.root_render_func(context))


PLAIN = Sandbox()
FILTERS: dict[str, Any] = PLAIN.filters
TESTS: dict[str, Any] = PLAIN.tests
