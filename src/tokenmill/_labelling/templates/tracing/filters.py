"""Jinja's filters and tests, as a traced template gets them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context

from tokenmill._labelling.templates.sandbox import FILTERS, TESTS
from tokenmill._labelling.templates.tracing import operations
from tokenmill._labelling.templates.tracing.trace import TRACE, Opaque, holds_data, is_data

# These read only the type of a value, which is always guarded. For the first few, a stand-in
# gives the same answer as its value.
_STAND_IN_TESTS = {"boolean", "defined", "escaped", "false", "none", "string", "true", "undefined"}
_TYPE_TESTS = {"callable", "float", "integer", "iterable", "mapping", "number", "sameas"}
_TYPE_TESTS |= {"sequence"}
# These move a list's items about, or look at them only through the sandbox.
_LIST_FILTERS = {"count", "first", "items", "last", "length", "list", "map", "reverse"}
_SELECTING_FILTERS = {"reject": 0, "rejectattr": 1, "select": 0, "selectattr": 1}
_TRUTH_TEST = "traced truth"
_FIRST_ARGUMENTS = {
    name: run.jinja_pass_arg.name for name, run in FILTERS.items() if hasattr(run, "jinja_pass_arg")
}


def _filter(name: str, context: Context, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    trace = TRACE.get()
    if name in ("d", "default"):
        if kwargs.get("boolean") or any(args[1:2]):
            value = trace.decide(value)
    elif name in _SELECTING_FILTERS and not is_data(value):
        if len(args) == _SELECTING_FILTERS[name]:
            args = (*args, _TRUTH_TEST)
    elif name == "trim" and type(value) is str and holds_data(value) and not kwargs:
        return operations.call_method(trace, value, "strip", args, {})
    elif name not in _LIST_FILTERS or is_data(value):
        value = operations.read_out(value)
        trace.budget.allow_arguments((*args, *kwargs.values()))
        if name == "string" and isinstance(value, str):
            return value
        if holds_data((value, args, kwargs)):
            operation = operations.filter_operation(name)
            return operations.apply(trace, operation, (value, *args), kwargs)
    original, wants = FILTERS[name], _FIRST_ARGUMENTS.get(name)
    if not wants:
        return trace.budget.allow(original(value, *args, **kwargs))
    given = {
        "context": context,
        "eval_context": context.eval_ctx,
        "environment": context.environment,
    }
    return trace.budget.allow(original(given[wants], value, *args, **kwargs))


def _test(name: str, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if holds_data((value, args, kwargs)):
        operation = operations.test_operation(name)
        return operations.apply(TRACE.get(), operation, (value, *args), kwargs)
    return TESTS[name](value, *args, **kwargs)


def _type_test(test: Callable[..., bool]) -> Callable[..., bool]:
    def run(value: Any, /, *args: Any, **kwargs: Any) -> bool:
        return test(value.value if type(value) is Opaque else value, *args, **kwargs)

    return run


TRACED_FILTERS = {name: pass_context(partial(_filter, name)) for name in FILTERS}
# The tests that are not here need no change.
TRACED_TESTS: dict[str, Any] = {
    name: _type_test(TESTS[name]) if name in _TYPE_TESTS else partial(_test, name)
    for name in TESTS.keys() - {"filter", "test", *_STAND_IN_TESTS}
} | {_TRUTH_TEST: lambda value: bool(TRACE.get().decide(value))}
