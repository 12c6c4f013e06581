"""Stock Jinja, set up as transformers sets it up for chat templates, with a budget added."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from datetime import datetime
from functools import wraps
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._labelling.templates.budget import Budget, runaway

_BUDGET: ContextVar[Budget] = ContextVar("budget")
# The filters whose result can be far larger than what they are given.
_GROWING_FILTERS = ("batch", "center", "format", "indent", "join", "replace", "slice", "tojson")


class Jinja:
    """One compiled template, with the variables that every rendering gets."""

    def __init__(self, source: str, variables: Mapping[str, Any], today: datetime) -> None:
        self.source = source
        # What to suggest when the template refuses a chat.
        self.remedy = ""
        self.variables = {"tools": None, "documents": None, **variables}
        self.strftime: Callable[[str], str] = lambda format: today.strftime(format)
        try:
            metered = _Metering().visit(self.parse()).set_environment(_SANDBOX)
            self._template = _SANDBOX.from_string(metered, {"strftime_now": self.strftime})
        except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
            line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
            raise TokenmillError(
                f"the chat template is not valid Jinja{line}: {error}",
                "Mend the template, or choose another with --template.",
            ) from None

    def parse(self) -> nodes.Template:
        return _SANDBOX.parse(self.source)

    def names_read(self) -> set[str]:
        """The variables that the template may take from its caller."""
        return meta.find_undeclared_variables(self.parse())

    def render(self, variables: Mapping[str, Any], size: int = 0) -> str:
        """`size` is the number of characters in the chat, which sets the budget."""
        budget = _BUDGET.set(Budget(len(variables["messages"]), size + len(self.source)))
        try:
            return self._template.render(self.variables | dict(variables))
        except TokenmillError:
            raise
        except RecursionError:
            raise runaway("calls itself without end") from None
        except Exception as error:
            # A template is a program, so it can fail in any way that Python can.
            raise self.refusal(str(error)) from None
        finally:
            _BUDGET.reset(budget)

    def refusal(self, why: str) -> RowError:
        return RowError(f"the chat template refused it: {why}", self.remedy)


def to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """transformers' `tojson`. Jinja's own filter sorts keys and escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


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


class _DictMaker:
    """Stands for `dict`, without handing the type itself to the template."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)

    def fromkeys(self, *args: Any) -> dict[Any, Any]:
        return dict.fromkeys(*args)


class _Metering(NodeTransformer):
    """Passes each loop's items and each `~` through the budget. The sandbox cannot hook them."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = nodes.Filter(node.iter, "_counted", [], [], None, None, lineno=node.lineno)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return nodes.Filter(node, "_checked", [], [], None, None, lineno=node.lineno)


def _metered(name: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters take Jinja's environment or context before their value.
    first = int(hasattr(apply, "jinja_pass_arg"))

    @wraps(apply)
    def metered(*args: Any, **kwargs: Any) -> Any:
        budget = _BUDGET.get()
        budget.check_call(name, args[first], [*args[first + 1 :], *kwargs.values()])
        return budget.checked(apply(*args, **kwargs))

    return metered


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self) -> None:
        extensions = [_GenerationTags, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.globals.update(
            raise_exception=_raise_exception, namespace=_Namespace, dict=_DictMaker()
        )
        self.filters["tojson"] = to_json
        self.filters.update({name: _metered(name, self.filters[name]) for name in _GROWING_FILTERS})
        self.filters["_counted"] = lambda items: _BUDGET.get().counted(items)
        self.filters["_checked"] = lambda text: _BUDGET.get().checked(text)

    def concat(self, pieces: Iterable[str]) -> str:
        budget, kept, size = _BUDGET.get(), [], 0
        for piece in pieces:
            size += len(piece)
            budget.check_size(size)
            kept.append(piece)
        return "".join(kept)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        budget = _BUDGET.get()
        if operator != "+":
            budget.check_arithmetic(operator, left, right)
        return budget.checked(self.binop_table[operator](left, right))

    def call(self, context: Context, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        budget = _BUDGET.get()
        budget.step()
        if isinstance(subject := getattr(callee, "__self__", None), str):
            budget.check_call(callee.__name__, subject, [*args, *kwargs.values()])
        return budget.checked(super().call(context, callee, *args, **kwargs))


_SANDBOX = _Sandbox()
