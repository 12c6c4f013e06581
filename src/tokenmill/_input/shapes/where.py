"""`--where`: a Jinja expression that says which rows to keep."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, TemplateSyntaxError, nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokenmill._base.errors import RowError, UsageError
from tokenmill._input.shapes.columns import column_value
from tokenmill._input.shapes.values import is_missing, quoted, unpacked

_ABSENT = object()
# People type these into a table, and Excel saves its booleans in its own language.
_TRUE = "true yes y t on wahr vrai verdadero verdadeiro vero waar sant истина ja oui sí 是"
_FALSE = "false no n f off falsch faux falso onwaar falskt ложь nein non 否"
_SWITCHES = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_NULLS = frozenset(["", "none", "null", "nan", "n/a", "#n/a", "<na>"])


class _Null(ChainableUndefined):
    """A value that is null or absent. As in SQL, it is neither less nor more than anything."""

    __slots__ = ()

    def _false(self, other: object) -> bool:
        return False

    def _null(self, *args: object, **kwargs: object) -> "_Null":
        return self

    def __eq__(self, other: object) -> bool:
        return other is None or isinstance(other, _Null)

    __hash__ = ChainableUndefined.__hash__
    __lt__ = __le__ = __gt__ = __ge__ = _false  # type: ignore[assignment]
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _null  # type: ignore[assignment]
    __truediv__ = __rtruediv__ = __mod__ = __call__ = _null  # type: ignore[assignment]


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[["_Cell", object], bool]:
    def method(cell: "_Cell", other: object) -> bool:
        return compare(str(cell) if isinstance(other, str) else cell.value, other)

    return method


class _Cell(str):
    """Text that spells a number or a boolean, as CSV's cells do. It equals both "1" and 1."""

    __slots__ = ("value",)
    value: object

    def __bool__(self) -> bool:
        return bool(self.value)

    __hash__ = str.__hash__
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


class _Objects(list[Any]):
    """A list of objects, such as messages. No text is ever one of them."""

    def __contains__(self, item: object) -> bool:
        if isinstance(item, str):
            raise UsageError(
                f"--where looks for {quoted(item)} among a list's objects, and not in their text",
                """Put `| text` after the list, as in: --where '"sorry" not in messages | text'""",
            )
        return super().__contains__(item)


def _text(value: object) -> str:
    """Join all the text inside a value, with a line for each piece."""
    if isinstance(value, Mapping | list | tuple):
        return "\n".join(map(_text, value.values() if isinstance(value, Mapping) else value))
    return str(value) if isinstance(value, str) else ""


def _operand(value: object) -> object:
    if value is _ABSENT or is_missing(value):
        return _Null()
    if type(value) is list and value and isinstance(value[0], Mapping):
        return _Objects(value)
    if not isinstance(value, str):
        return value
    if value.startswith(("[", "{")):
        with suppress(RowError):
            return _operand(unpacked(value, "a cell"))
    cell, word = _Cell(value), value.strip().lower()
    try:
        cell.value = _Null() if word in _NULLS else _SWITCHES.get(word, _ABSENT)
        if cell.value is _ABSENT:
            cell.value = int(word) if word.isdigit() else float(word)
    except ValueError:
        return value
    return cell


class _Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(undefined=_Null)
        self.globals.clear()
        self.filters["text"] = _text
        self.tests["none"] = lambda value: value is None or isinstance(value, _Null)
        self.tests["true"] = lambda value: getattr(value, "value", value) is True
        self.tests["false"] = lambda value: getattr(value, "value", value) is False

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja would take `info.items` for the dict's method, even where it has such a key.
        if isinstance(obj, Mapping) and attribute in obj:
            return _operand(obj[attribute])
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return _operand(super().getitem(obj, argument))


class Where:
    def __init__(self, expression: str) -> None:
        sandbox = _Sandbox()
        try:
            self._evaluate = sandbox.compile_expression(expression)
            tree = Parser(sandbox, expression, state="variable").parse_expression()
        except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
            raise UsageError(
                f"--where is not a Jinja expression: {error}",
                """Write it as in --where 'reward == 1 and source != "web"'.""",
            ) from None
        paths = sorted(set(_paths_in(tree)))
        self._variables = {path.partition(".")[0] for path in paths}
        # The columns and dotted paths that it reads. `row["a b"]` reads the column "a b".
        self.names = [path.removeprefix("row.") for path in paths if path != "row"]

    def keeps(self, row: Mapping[Any, Any]) -> bool:
        try:
            values = {
                name: _operand(column_value(row, name, row if name == "row" else _ABSENT))
                for name in self._variables
            }
            return bool(self._evaluate(values))
        except UsageError:
            raise
        # The expression is the user's own code, and can raise anything.
        except Exception as error:
            raise RowError(
                f"--where fails on this row: {error}", "Correct the expression or the row."
            ) from None

    def names_in(self, row: Mapping[Any, Any], names: list[str]) -> list[str]:
        """Those of the names that the row has, even as null."""
        return [
            name
            for name in names
            if column_value(row, name, _ABSENT) is not _ABSENT
            or column_value(row, f"row.{name}", _ABSENT) is not _ABSENT
        ]


compiled_where = lru_cache(maxsize=16)(Where)


def _paths_in(node: nodes.Node) -> Iterator[str]:
    if path := _path(node):
        yield path
        return
    for child in node.iter_child_nodes():
        # In `name.lower()`, `lower` is a method and no part of the path.
        is_called = isinstance(node, nodes.Call) and child is node.node
        yield from _paths_in(
            child.node if is_called and isinstance(child, nodes.Getattr) else child
        )


def _path(node: nodes.Node) -> str | None:
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=str(key))):
            return (parent := _path(node.node)) and f"{parent}.{key}"
    return None
