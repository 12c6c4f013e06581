"""A sandbox in which nothing can look at data without the trace seeing it."""

import operator
from typing import Any

from jinja2 import Template, TemplateError
from jinja2.runtime import Context, LoopContext
from markupsafe import Markup

from tokenmill._labelling.templates.sandbox import PLAIN, DictMaker, Sandbox, render
from tokenmill._labelling.templates.tracing import hooks, operations, rewrite
from tokenmill._labelling.templates.tracing.budget import runaway
from tokenmill._labelling.templates.tracing.filters import TRACED_FILTERS, TRACED_TESTS
from tokenmill._labelling.templates.tracing.graph import Operation, Untraceable
from tokenmill._labelling.templates.tracing.shortcuts import ShortcutGenerator
from tokenmill._labelling.templates.tracing.trace import TRACE, Opaque, Trace, holds_data, is_data

_ARITHMETIC = {sign: Operation(run) for sign, run in PLAIN.binop_table.items()}
_MERGE = Operation(operator.or_, typed=True)
_MAKE_DICT = Operation(dict, typed=True)


class _Method:
    """A method of data, looked up and not yet called."""

    def __init__(self, owner: Any, name: str) -> None:
        self._bound = owner, name

    def __call__(self) -> None:
        raise Untraceable("it calls a method of the data from outside the sandbox")


class _TracingSandbox(Sandbox):
    code_generator_class = ShortcutGenerator
    intercepted_binops = frozenset(_ARITHMETIC)

    def look_up(self, obj: Any, attribute: str) -> Any:
        if is_data(obj):
            return _look_up(operations.ATTRIBUTE, obj, attribute)
        return super().look_up(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is list and type(argument) is int and -len(obj) <= argument < len(obj):
            return obj[argument]
        if is_data(obj):
            return _look_up(operations.ITEM, obj, argument)
        return super().getitem(obj, TRACE.get().pin(argument))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if type(left) is type(right) is int and operator == "+":
            return left + right
        trace = TRACE.get()
        if operator == "+" and type(left) is type(right) and type(left) in (str, list, Markup):
            return trace.budget.allow(left + right)
        if holds_data(left) or holds_data(right):
            _allow_arithmetic(operator, trace.real(left), trace.real(right))
            return operations.apply(trace, _ARITHMETIC[operator], (left, right), {})
        _allow_arithmetic(operator, left, right)
        return trace.budget.allow(self.binop_table[operator](left, right))

    def call(self, context: Context, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        trace = TRACE.get()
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
            args = tuple(map(operations.read_out, args))
            if holds_data((owner, args, named)):
                return operations.call_method(trace, owner, name, args, named)
        elif isinstance(callee, DictMaker) and any(type(arg) is not dict for arg in args):
            return operations.apply(trace, _MAKE_DICT, tuple(map(operations.read_out, args)), named)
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
    trace = TRACE.get()
    if type(owner) is Opaque and type(key) is str:
        use = operation, owner.node, key
        if use not in trace.results:
            trace.results[use] = trace.apply(operation, owner, key)
        found = trace.results[use]
    else:
        found = trace.apply(operation, owner, key)
    is_method = type(found) is Opaque and found.value is operations.METHOD
    return _Method(owner, trace.pin(key)) if is_method else found


def _allow_arithmetic(sign: str, left: Any, right: Any) -> None:
    budget = TRACE.get().budget
    if sign == "**" and isinstance(left, int) and isinstance(right, int):
        budget.allow_size(left.bit_length() * right * 100)
    for items, times in ((left, right), (right, left)):
        if sign == "*" and isinstance(items, str | list | tuple) and isinstance(times, int):
            budget.allow_size(len(items) * times)


def _raise_exception(message: Any) -> None:
    raise TemplateError(str(TRACE.get().real(message)))


def _make_tracing_sandbox() -> _TracingSandbox:
    sandbox = _TracingSandbox()
    sandbox.optimized = False
    sandbox.filters = TRACED_FILTERS | hooks.AS_FILTERS
    sandbox.tests.update(TRACED_TESTS)
    sandbox.globals["raise_exception"] = _raise_exception
    return sandbox


_SANDBOX = _make_tracing_sandbox()


def compile_traced(source: str) -> Template:
    tree = rewrite.rewrite(_SANDBOX.parse(source))
    tree.set_environment(_SANDBOX)
    return _SANDBOX.from_string(tree)


def render_traced(template: Template, trace: Trace, variables: dict[str, Any]) -> str:
    """The template's output, with slots. What it decided is added to the trace's guards."""
    earlier = TRACE.set(trace)
    try:
        return render(template, variables)
    except RecursionError:
        raise runaway("calls itself without end") from None
    finally:
        TRACE.reset(earlier)
