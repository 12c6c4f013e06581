"""Routes the parts of a template that Jinja compiles to bare Python through the sandbox's hooks."""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

# No template can spell these filters' names.
DECIDE, COMPARE, WRITE, CONCAT, ITERATE, SLICE, DICT = (
    f"traced {name}"
    for name in ("decide", "compare", "write", "concat", "iterate", "slice", "dict")
)
# The keyword under which a call's ** argument is passed whole.
UNPACKED = "traced_keywords_"


def _hook(name: str, value: nodes.Expr, *arguments: nodes.Expr) -> nodes.Expr:
    return nodes.Filter(value, name, list(arguments), [], None, None, lineno=value.lineno)


def _decided(test: nodes.Expr) -> nodes.Expr:
    return test if isinstance(test, nodes.Compare | nodes.Test | nodes.Not) else _hook(DECIDE, test)


class _Rewriter(NodeTransformer):
    def visit(self, node: nodes.Node, *args: object, **kwargs: object) -> nodes.Node:
        self.generic_visit(node)
        match node:
            case nodes.If() | nodes.CondExpr():
                node.test = _decided(node.test)  # type: ignore[arg-type]
            case nodes.Not():
                node.node = _decided(node.node)
            case nodes.And() | nodes.Or():
                node.left = _decided(node.left)
            case nodes.For():
                node.iter = _hook(ITERATE, node.iter)  # type: ignore[arg-type]
                node.test = node.test and _decided(node.test)  # type: ignore[arg-type]
            case nodes.Compare():
                return _comparison(node)
            case nodes.Concat():
                return _hook(CONCAT, *node.nodes)
            case nodes.Call(dyn_kwargs=nodes.Expr() as unpacked):
                node.kwargs.append(nodes.Keyword(UNPACKED, unpacked))
                node.dyn_kwargs = None
            case nodes.Output():
                node.nodes = [_written(part) for part in node.nodes]
            case nodes.Getitem(arg=nodes.Slice() as ends):
                given = (ends.start, ends.stop, ends.step)
                return _hook(SLICE, node.node, *(end or nodes.Const(None) for end in given))
            case nodes.Dict(items=[_, *_]):
                return _hook(
                    DICT, *(part for pair in node.items for part in (pair.key, pair.value))
                )
        return node


def _written(part: nodes.Expr) -> nodes.Expr:
    if isinstance(part, nodes.TemplateData):
        part = nodes.Const(part.data, lineno=part.lineno)
    return _hook(WRITE, part)


def _comparison(node: nodes.Compare) -> nodes.Expr:
    lefts = [node.expr, *(operand.expr for operand in node.ops)]
    first, *others = (
        _hook(COMPARE, left, nodes.Const(operand.op), operand.expr)
        for left, operand in zip(lefts, node.ops, strict=False)
    )
    for other in others:
        first = nodes.And(first, other)
    return first


def rewrite(template: nodes.Template) -> nodes.Template:
    _Rewriter().visit(template)
    template.set_lineno(1)
    return template
