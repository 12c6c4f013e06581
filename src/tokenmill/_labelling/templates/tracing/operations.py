"""Filters, tests and methods, applied to values that hold data."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jinja2 import Undefined

from tokenmill._labelling.templates.sandbox import PLAIN, TESTS
from tokenmill._labelling.templates.tracing.graph import SLOT, Operation
from tokenmill._labelling.templates.tracing.quick_json import to_json
from tokenmill._labelling.templates.tracing.trace import Opaque, Trace, holds_data, with_keywords

_STRIPS = ("strip", "lstrip", "rstrip")
_KEEPS_TEXT = {*_STRIPS, "capitalize", "e", "escape", "indent", "lower", "replace", "safe"}
_KEEPS_TEXT |= {"string", "title", "tojson", "trim", "upper"}
_FIRST_ONLY = {*_STRIPS, "removeprefix", "removesuffix", "rsplit", "split", "splitlines", "trim"}
_TYPED_FILTERS: dict[str, Callable[..., Any]] = {"count": len, "length": len, "tojson": to_json}
_CONTEXT = PLAIN.from_string("").new_context()

# Looking up a method must not be recorded as its own step, since its result is not a value.
METHOD = object()


class _Generated(list[Any]):
    """What a generator gave."""


def read_out(value: Any, kind: type[list[Any]] = list) -> Any:
    """A generator as a list, since it could be read only once."""
    return kind(value) if isinstance(value, Iterator) else value


def looked_up(value: Any) -> Any:
    return METHOD if callable(value) and not isinstance(value, Undefined) else value


ATTRIBUTE = Operation(lambda owner, name: looked_up(PLAIN.getattr(owner, name)), first_only=True)
ITEM = Operation(lambda owner, key: looked_up(PLAIN.getitem(owner, key)), first_only=True)
SLICE = Operation(lambda owner, *ends: owner[slice(*ends)], typed=True, first_only=True)


def _dump_each(items: list[Any], between: str, /, **options: Any) -> str:
    return between.join([to_json(item, **options) for item in items])


DUMP_EACH = Operation(_dump_each, typed=True, keeps_text=True)


@cache
def filter_operation(name: str) -> Operation:
    def run(value: Any, *args: Any, **kwargs: Any) -> Any:
        return read_out(PLAIN.call_filter(name, value, args, kwargs, _CONTEXT), _Generated)

    return Operation(
        _TYPED_FILTERS.get(name, run),
        name in _TYPED_FILTERS,
        name in _KEEPS_TEXT,
        name in _FIRST_ONLY,
    )


@cache
def test_operation(name: str) -> Operation:
    return Operation(TESTS[name], typed=True)


@cache
def method_operation(of_plain_text: bool, name: str) -> Operation:
    def run(owner: Any, *args: Any, **kwargs: Any) -> Any:
        return PLAIN.getattr(owner, name)(*args, **kwargs)

    # The sandbox has its own `format`; every other method of a string is harmless.
    plain = of_plain_text and not name.startswith("format")
    direct = getattr(str, name) if plain else run
    return Operation(direct, plain, name in _KEEPS_TEXT, name in _FIRST_ONLY)


def apply(trace: Trace, operation: Operation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Record an operation, and keep the template's own text out of the slots where it can be."""
    arguments = (*args, *kwargs.values())
    operation = with_keywords(operation, tuple(kwargs))
    result = trace.apply(operation, *arguments)
    if type(result) is Opaque and type(result.value) is _Generated:
        return iter(result)
    if isinstance(result, str) and not _is_one_value(args[0]):
        return _spread(trace, operation, arguments, result)
    return result


def _is_one_value(value: Any) -> bool:
    return type(value) is Opaque or (isinstance(value, str) and bool(SLOT.fullmatch(value)))


def _spread(trace: Trace, operation: Operation, arguments: tuple[Any, ...], result: str) -> Any:
    """Operations such as `format` and `replace` mostly work on slots as they do on the text."""
    try:
        attempt = operation.run(*arguments)
    except Exception:
        return result
    if type(attempt) is type(result) and holds_data(attempt) and trace.equal(attempt, result):
        return attempt
    return result


def call_method(
    trace: Trace, owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if type(owner) is str and name in _STRIPS and len(owner) > 1 and not holds_data(args):
        for side in ("lstrip", "rstrip") if name == "strip" else (name,):
            owner = _strip_side(trace, owner, side, args)
        return owner
    return apply(trace, method_operation(type(owner) is str, name), (owner, *args), kwargs)


def _strip_side(trace: Trace, text: str, side: str, args: tuple[Any, ...]) -> str:
    """Strip piece by piece, inwards, until one piece has something left."""
    pieces = [piece for piece in SLOT.split(text) if piece]
    end = 0 if side == "lstrip" else -1
    while pieces:
        if holds_data(pieces[end]):
            pieces[end] = trace.decide(
                trace.apply(method_operation(True, side), pieces[end], *args)
            )
        else:
            pieces[end] = getattr(pieces[end], side)(*args)
        if pieces[end]:
            break
        del pieces[end]
    return "".join(pieces)
