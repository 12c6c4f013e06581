"""Writes the commonest cases, in which no data is looked at, straight into a template's Python.

A chat is rendered twice for each answer, and calls to the hooks would be most of that time. Each
shortcut has the form `QUICK if CONDITION else USUAL`.
"""

from copy import copy
from string import Formatter

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame

from tokenmill._labelling.templates.sandbox import DICT_ATTRIBUTES, LOOP_VALUES
from tokenmill._labelling.templates.tracing import hooks

_SIGNS = {"eq": "==", "ne": "!=", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<="}
_MEMBERSHIP = {"in": "in", "notin": "not in"}
_BOTH_NUMBERS = "type({0}) is type({1}) is int"
_NO_SLOTS = "type({0}) is str and {0}.isascii()"


class ShortcutGenerator(CodeGenerator):
    def visit(self, node: nodes.Node, frame: Frame | None = None, **options: object) -> None:
        found = _shortcut(node)
        if found is None:
            super().visit(node, frame, **options)
            return
        quick, condition, operands = found
        names = [self.temporary_identifier() for _ in operands]
        self.write(f"({quick.format(*names)} if ")
        # An operand is worked out where the condition first names it.
        waiting = dict(enumerate(operands))
        for text, number, _, _ in Formatter().parse(condition):
            self.write(text)
            if number and int(number) in waiting:
                self.write(f"({names[int(number)]} := ")
                self.visit(waiting.pop(int(number)), frame)
                self.write(")")
            elif number:
                self.write(names[int(number)])
        self.write(" else ")
        kept = {id(operand): _named(name) for operand, name in zip(operands, names, strict=True)}
        usual = copy(node)
        for field, value in node.iter_fields():
            if isinstance(value, list):
                setattr(usual, field, [kept.get(id(item), item) for item in value])
            else:
                setattr(usual, field, kept.get(id(value), value))
        super().visit(usual, frame)
        self.write(")")


def _named(name: str) -> nodes.InternalName:
    # This is how Jinja's own parser makes one.
    node = object.__new__(nodes.InternalName)
    nodes.Node.__init__(node, name)
    return node


def _quoted(text: str) -> str:
    return repr(text).replace("{", "{{").replace("}", "}}")


def _shortcut(node: nodes.Node) -> tuple[str, str, list[nodes.Expr]] | None:
    """The quick expression, its condition, and the operands that their numbers stand for."""
    match node:
        case nodes.Getattr(node=nodes.Name(name="loop"), attr=name) if name in LOOP_VALUES:
            return f"{{0}}.{name}", "type({0}) is LoopContext", [node.node]
        case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=str(key))) if (
            key not in DICT_ATTRIBUTES
        ):
            condition = f"type({{0}}) is dict and {_quoted(key)} in {{0}}"
            return f"{{0}}[{_quoted(key)}]", condition, [node.node]
        case nodes.Sub() | nodes.Mod():
            return f"{{0}} {node.operator} {{1}}", _BOTH_NUMBERS, [node.left, node.right]
        case nodes.Filter(node=nodes.Expr() as value):
            return _instead_of_hook(hooks.AS_FILTERS.get(node.name), value, node.args)
    return None


def _instead_of_hook(
    hook: hooks.Hook | None, value: nodes.Expr, arguments: list[nodes.Expr]
) -> tuple[str, str, list[nodes.Expr]] | None:
    match hook, value, arguments:
        case hooks.decide, _, _:
            return "{0}", "not isinstance({0}, str)", [value]
        case hooks.write, _, _:
            return "{0}", f"type({{0}}) is str and len({{0}}) <= {hooks.SHORT}", [value]
        case hooks.remembered, _, [_, nodes.Const(value="length")]:
            return "len({0})", "type({0}) is list", [value]
        case hooks.compare, nodes.Const(value=str(key)), [nodes.Const(value=sign), items] if (
            sign in _MEMBERSHIP
        ):
            return f"{_quoted(key)} {_MEMBERSHIP[sign]} {{0}}", "type({0}) is dict", [items]
        case hooks.compare, _, [nodes.Const(value=sign), right] if sign in _SIGNS:
            if isinstance(right, nodes.Const) and isinstance(right.value, str):
                return f"{{0}} {_SIGNS[sign]} {_quoted(right.value)}", _NO_SLOTS, [value]
            return f"{{0}} {_SIGNS[sign]} {{1}}", _BOTH_NUMBERS, [value, right]
    return None
