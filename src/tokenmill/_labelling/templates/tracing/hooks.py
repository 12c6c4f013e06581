"""What a rewritten template calls where Jinja would use bare Python."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context

from tokenmill._labelling.templates.tracing import operations
from tokenmill._labelling.templates.tracing.graph import Operation
from tokenmill._labelling.templates.tracing.trace import (
    DICT,
    TO_TEXT,
    TRACE,
    Opaque,
    holds_data,
    is_data,
)

Hook = Callable[..., Any]

# Texts up to this long are not counted, since the limit on steps bounds them well enough.
SHORT = 200

_COMPARISONS = {
    "eq": Operation(operator.eq, typed=True),
    "ne": Operation(operator.ne, typed=True),
    "gt": Operation(operator.gt, typed=True),
    "gteq": Operation(operator.ge, typed=True),
    "lt": Operation(operator.lt, typed=True),
    "lteq": Operation(operator.le, typed=True),
    "in": Operation(lambda item, items: item in items, typed=True),
    "notin": Operation(lambda item, items: item not in items, typed=True),
}
_CHARACTERS = Operation(list, typed=True)

AS_FILTERS: dict[str, Hook] = {}


def name_of(hook: Hook) -> str:
    """A filter's name that no template can spell."""
    return f"traced {hook.__name__}"


def _hook(hook: Hook) -> Hook:
    # Asking for the context keeps Jinja from running the hook while it compiles.
    AS_FILTERS[name_of(hook)] = pass_context(hook)
    return hook


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return str(TRACE.get().apply(TO_TEXT, value) if holds_data(value) else value)


@_hook
def write(_: Context, value: Any) -> str:
    text = _text(value)
    if len(text) > SHORT:
        TRACE.get().budget.write(len(text))
    return text


@_hook
def concat(_: Context, *values: Any) -> Any:
    return TRACE.get().budget.allow("".join(map(_text, values)))


@_hook
def add(context: Context, total: Any, *terms: Any) -> Any:
    sandbox: Any = context.environment
    for term in terms:
        if type(total) is type(term) is str and len(total) + len(term) <= SHORT:
            total += term
        else:
            total = sandbox.call_binop(context, "+", total, term)
    return total


@_hook
def decide(_: Context, value: Any) -> Any:
    return TRACE.get().decide(value)


@_hook
def compare(_: Context, left: Any, sign: str, right: Any) -> Any:
    comparison = _COMPARISONS[sign]
    if type(left) is type(right) is str and len(left) + len(right) <= SHORT:
        results, use = TRACE.get().results, (comparison, left, right)
        if use not in results:
            results[use] = _compare(comparison, left, right)
        return results[use]
    if sign in ("in", "notin"):
        right = operations.read_out(right)
        if type(right) is dict and not holds_data(left):
            # Only its keys are looked at, and those are never data.
            return comparison.run(left, right)
    return _compare(comparison, left, right)


def _compare(comparison: Operation, left: Any, right: Any) -> Any:
    if holds_data(left) or holds_data(right):
        return TRACE.get().observe(comparison, left, right)
    return comparison.run(left, right)


@_hook
def iterate(_: Context, items: Any) -> Iterable[Any]:
    trace = TRACE.get()
    if type(items) is list:
        trace.budget.step(len(items))
        return items
    if isinstance(items, str) and holds_data(items):
        items = trace.apply(_CHARACTERS, items)
    return trace.budget.counted(items)


@_hook
def cut(_: Context, owner: Any, *ends: Any) -> Any:
    trace = TRACE.get()
    if is_data(owner):
        return operations.apply(trace, operations.SLICE, (owner, *ends), {})
    return owner[slice(*map(trace.pin, ends))]


@_hook
def make_dict(_: Context, *items: Any) -> Any:
    return TRACE.get().apply(DICT, *items) if holds_data(items[::2]) else DICT.run(*items)


@_hook
def call_method(context: Context, owner: Any, name: str, *args: Any) -> Any:
    sandbox: Any = context.environment
    return sandbox.call(context, sandbox.getattr(owner, name), *args)


@_hook
def remembered(context: Context, value: Any, site: int, name: str, /, *args: Any, **kw: Any) -> Any:
    """A filter whose arguments are fixed at this site, run once for each value in a chat."""
    if type(value) is str:
        key: tuple[int, object] = site, value
    elif type(value) is Opaque:
        key = site, value.node
    else:
        return context.environment.filters[name](context, value, *args, **kw)
    results = TRACE.get().results
    if key in results:
        return results[key]
    result = context.environment.filters[name](context, value, *args, **kw)
    is_small = type(result) in (Opaque, bool) or (type(result) is str and len(result) <= SHORT)
    if is_small and len(value if type(value) is str else "") <= SHORT:
        results[key] = result
    return result


@_hook
def is_list_of_data(_: Context, items: Any) -> bool:
    return type(items) is Opaque and type(items.value) is list and bool(items)


@_hook
def dump_each(_: Context, items: Opaque, between: str, /, **options: Any) -> Any:
    trace = TRACE.get()
    trace.budget.allow_arguments(options.values())
    return operations.apply(trace, operations.DUMP_EACH, (items, between), options)
