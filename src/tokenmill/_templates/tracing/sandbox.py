"""A sandbox in which nothing can look at data without the trace seeing it."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

from jinja2 import Template, TemplateError, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from tokenmill._templates.sandbox import FILTERS, PLAIN, TESTS, DictMaker, make_sandbox
from tokenmill._templates.tracing import operations, rewrite
from tokenmill._templates.tracing.budget import runaway
from tokenmill._templates.tracing.graph import Operation, Untraceable
from tokenmill._templates.tracing.trace import DICT, TO_TEXT, Opaque, Trace, holds_data

_TRACE: ContextVar[Trace] = ContextVar("trace")
_SAFE: dict[tuple[type, str], bool] = {}

_SIGNS = {
    "eq": "eq",
    "ne": "ne",
    "gt": "gt",
    "gteq": "ge",
    "lt": "lt",
    "lteq": "le",
    "in": "contains",
}
_COMPARISONS = {sign: Operation(getattr(operator, name), True) for sign, name in _SIGNS.items()}
_ARITHMETIC = {sign: Operation(run) for sign, run in PLAIN.binop_table.items()}
_CHARACTERS = Operation(list, typed=True)
_MERGE = Operation(operator.or_, typed=True)
_MAKE_DICT = Operation(dict, typed=True)

# These read only the type of a value, which is always guarded.
_TYPE_TESTS = {"boolean", "callable", "defined", "escaped", "false", "float", "integer"}
_TYPE_TESTS |= {"iterable", "mapping", "none", "number", "sameas", "sequence", "string", "true"}
_TYPE_TESTS |= {"undefined"}
# These move a list's items about, or look at them only through the sandbox.
_LIST_FILTERS = {"count", "first", "items", "last", "length", "list", "map", "reverse"}
_SELECTING_FILTERS = {"reject": 0, "rejectattr": 1, "select": 0, "selectattr": 1}
_TRUTH_TEST = "traced truth"


class _Method:
    """A method of data, looked up and not yet called."""

    def __init__(self, owner: Any, name: str) -> None:
        self._bound = owner, name

    def __call__(self) -> None:
        raise Untraceable("it calls a method of the data from outside the sandbox")


def _is_data(value: Any) -> bool:
    """Whether the value is itself data, and not a list or dict that merely holds some."""
    return type(value) is Opaque or (isinstance(value, str) and holds_data(value))


class _TracingSandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(_ARITHMETIC)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # The answer depends on the type alone, and working it out is a fifth of a trace's time.
        key = type(obj), attr
        if key not in _SAFE:
            _SAFE[key] = super().is_safe_attribute(obj, attr, value)
        return _SAFE[key]

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute in obj and not hasattr(dict, attribute):
            return obj[attribute]
        if _is_data(obj):
            return _look_up(operations.ATTRIBUTE, obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if _is_data(obj):
            return _look_up(operations.ITEM, obj, argument)
        return super().getitem(obj, _TRACE.get().pin(argument))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        trace = _TRACE.get()
        if operator == "+" and type(left) is type(right) and type(left) in (str, list, Markup):
            return trace.budget.allow(left + right)
        if holds_data(left) or holds_data(right):
            _allow_arithmetic(operator, trace.real(left), trace.real(right))
            return operations.apply(trace, _ARITHMETIC[operator], (left, right), {})
        _allow_arithmetic(operator, left, right)
        return trace.budget.allow(self.binop_table[operator](left, right))

    def call(self, context: Context, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        trace = _TRACE.get()
        trace.budget.step()
        unpacked = kwargs.pop(rewrite.UNPACKED, {})
        # Keys that are data cannot become Python's keywords without turning into literal text.
        if type(unpacked) is Opaque and isinstance(callee, DictMaker):
            return trace.apply(_MERGE, self.call(context, callee, *args, **kwargs), unpacked)
        kwargs |= {trace.pin(key): self.getitem(unpacked, key) for key in unpacked}
        # Jinja hands its own variables to every call.
        named = {key: kwargs[key] for key in kwargs if key not in ("_loop_vars", "_block_vars")}
        owner, name = _bound_to(callee)
        if isinstance(owner, str):
            trace.budget.allow_arguments((*args, *named.values()))
        if isinstance(owner, LoopContext) and name == "changed":
            args = tuple(map(trace.pin, args))
        elif type(owner) is dict and name in ("get", "items", "keys", "values"):
            args = (*map(trace.pin, args[:1]), *args[1:])
        elif isinstance(owner, Opaque | str | list | tuple | dict):
            args = tuple(map(_settled, args))
            if holds_data((owner, args, named)):
                return operations.call_method(trace, owner, name, args, named)
        elif isinstance(callee, DictMaker) and any(type(arg) is not dict for arg in args):
            return operations.apply(trace, _MAKE_DICT, tuple(map(_settled, args)), named)
        return trace.budget.allow(super().call(context, callee, *args, **kwargs))


def _bound_to(callee: Any) -> tuple[Any, str]:
    if type(callee) is _Method:
        return callee._bound
    # The sandbox wraps `str.format`.
    method = getattr(callee, "__wrapped__", callee)
    return getattr(method, "__self__", None), getattr(method, "__name__", "")


def _look_up(operation: Operation, owner: Any, key: Any) -> Any:
    if isinstance(owner, str) and isinstance(key, str) and not holds_data(key):
        found = PLAIN.getattr(owner, key)
        return _Method(owner, key) if operations.looked_up(found) is operations.METHOD else found
    trace = _TRACE.get()
    found = trace.apply(operation, owner, key)
    is_method = type(found) is Opaque and found.value is operations.METHOD
    return _Method(owner, trace.pin(key)) if is_method else found


def _allow_arithmetic(sign: str, left: Any, right: Any) -> None:
    budget = _TRACE.get().budget
    if sign == "**" and isinstance(left, int) and isinstance(right, int):
        budget.allow_size(left.bit_length() * right * 100)
    for items, times in ((left, right), (right, left)):
        if sign == "*" and isinstance(items, str | list | tuple) and isinstance(times, int):
            budget.allow_size(len(items) * times)


def _settled(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return str(_TRACE.get().apply(TO_TEXT, value) if holds_data(value) else value)


def _write(value: Any) -> str:
    text = _text(value)
    _TRACE.get().budget.write(len(text))
    return text


def _concat(*values: Any) -> Any:
    return _TRACE.get().budget.allow("".join(map(_text, values)))


def _decide(value: Any) -> Any:
    return _TRACE.get().decide(value)


def _compare(left: Any, sign: str, right: Any) -> Any:
    if sign == "notin":
        return not _compare(left, "in", right)
    if sign == "in":
        left, right = _settled(right), left
    looks_at_keys = sign == "in" and type(left) is dict
    if holds_data(right) or (not looks_at_keys and holds_data(left)):
        return _TRACE.get().observe(_COMPARISONS[sign], left, right)
    return _COMPARISONS[sign].run(left, right)


def _iterate(items: Any) -> Iterator[Any]:
    trace = _TRACE.get()
    if isinstance(items, str) and holds_data(items):
        items = trace.apply(_CHARACTERS, items)
    for item in items:
        trace.budget.step()
        yield item


def _slice(owner: Any, *ends: Any) -> Any:
    trace = _TRACE.get()
    if _is_data(owner):
        return operations.apply(trace, operations.SLICE, (owner, *ends), {})
    return owner[slice(*map(trace.pin, ends))]


def _dict(*items: Any) -> Any:
    return _TRACE.get().apply(DICT, *items) if holds_data(items[::2]) else DICT.run(*items)


def _filter(name: str, context: Context, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    trace = _TRACE.get()
    if name in ("d", "default"):
        if kwargs.get("boolean") or any(args[1:2]):
            value = trace.decide(value)
    elif name in _SELECTING_FILTERS and not _is_data(value):
        if len(args) == _SELECTING_FILTERS[name]:
            args = (*args, _TRUTH_TEST)
    elif name == "trim" and type(value) is str and holds_data(value) and not kwargs:
        return operations.call_method(trace, value, "strip", args, {})
    elif name not in _LIST_FILTERS or _is_data(value):
        value = _settled(value)
        trace.budget.allow_arguments((*args, *kwargs.values()))
        if name == "string" and isinstance(value, str):
            return value
        if holds_data((value, args, kwargs)):
            operation = operations.filter_operation(name)
            return operations.apply(trace, operation, (value, *args), kwargs)
    original = FILTERS[name]
    wants = getattr(getattr(original, "jinja_pass_arg", None), "name", None)
    given = {"context": context, "eval_context": context.eval_ctx, "environment": _SANDBOX}
    first = [given[wants]] if wants else []
    return trace.budget.allow(original(*first, value, *args, **kwargs))


def _test(name: str, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if name in _TYPE_TESTS:
        value = value.value if type(value) is Opaque else value
    elif holds_data((value, args, kwargs)):
        operation = operations.test_operation(name)
        return operations.apply(_TRACE.get(), operation, (value, *args), kwargs)
    return TESTS[name](value, *args, **kwargs)


def _raise_exception(message: Any) -> None:
    raise TemplateError(str(_TRACE.get().real(message)))


def _hook(run: Callable[..., Any]) -> Any:
    # Asking for the context keeps Jinja from running the hook while it compiles.
    return pass_context(lambda _, *args: run(*args))


def _make_tracing_sandbox() -> _TracingSandbox:
    sandbox = make_sandbox(_TracingSandbox)
    sandbox.optimized = False
    sandbox.filters = {name: pass_context(partial(_filter, name)) for name in FILTERS}
    hooks: dict[str, Callable[..., Any]] = {
        rewrite.DECIDE: _decide,
        rewrite.COMPARE: _compare,
        rewrite.WRITE: _write,
        rewrite.CONCAT: _concat,
        rewrite.ITERATE: _iterate,
        rewrite.SLICE: _slice,
        rewrite.DICT: _dict,
    }
    sandbox.filters |= {name: _hook(run) for name, run in hooks.items()}
    tests: dict[str, Any] = sandbox.tests
    tests |= {name: partial(_test, name) for name in TESTS.keys() - {"filter", "test"}}
    tests[_TRUTH_TEST] = lambda value: bool(_decide(value))
    sandbox.globals["raise_exception"] = _raise_exception
    return sandbox


_SANDBOX = _make_tracing_sandbox()


def compile_traced(source: str) -> Template:
    tree = rewrite.rewrite(_SANDBOX.parse(source))
    tree.set_environment(_SANDBOX)
    return _SANDBOX.from_string(tree)


def render_traced(template: Template, trace: Trace, variables: Mapping[str, Any]) -> str:
    """The template's output, with slots. What it decided is added to the trace's guards."""
    earlier = _TRACE.set(trace)
    try:
        return template.render(variables)
    except RecursionError:
        raise runaway("calls itself without end") from None
    finally:
        _TRACE.reset(earlier)
