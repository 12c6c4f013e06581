"""Routes the parts of a template that Jinja compiles to bare Python through the hooks."""

from itertools import count

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from tokenmill._labelling.templates.sandbox import FILTERS
from tokenmill._labelling.templates.tracing import hooks

# The keyword under which a call's ** argument is passed whole.
UNPACKED = "traced_keywords_"


def rewrite(template: nodes.Template) -> nodes.Template:
    _Rewriter(template).visit(template)
    template.set_lineno(1)
    return template


class _Rewriter(NodeTransformer):
    def __init__(self, template: nodes.Template) -> None:
        self._sites = count()
        self._must_stay_calls = {id(block.call) for block in template.find_all(nodes.CallBlock)}

    def visit(self, node: nodes.Node, *args: object, **kwargs: object) -> nodes.Node:
        at_once = _dumped_at_once(node)
        self.generic_visit(node)
        match node:
            case nodes.If() | nodes.CondExpr():
                node.test = _decided(node.test)  # type: ignore[arg-type]
            case nodes.Not():
                node.node = _decided(node.node)
            case nodes.And() | nodes.Or():
                node.left = _decided(node.left)
            case nodes.For(iter=nodes.Expr() as items):
                node.iter = _hook(hooks.iterate, items)
                node.test = node.test and _decided(node.test)  # type: ignore[arg-type]
                if at_once:
                    return nodes.If(_hook(hooks.is_list_of_data, items), [at_once], [], [node])
            case nodes.Compare():
                return _comparison(node)
            case nodes.Concat():
                return _hook(hooks.concat, *node.nodes)
            case nodes.Add(left=nodes.Filter() as so_far) if _is(hooks.add, so_far):
                so_far.args.append(node.right)
                return so_far
            case nodes.Add():
                return _hook(hooks.add, node.left, node.right)
            case nodes.Neg(node=nodes.Const(value=int(number))):
                return nodes.Const(-number)
            case nodes.Call(dyn_kwargs=nodes.Expr() as unpacked):
                node.kwargs.append(nodes.Keyword(UNPACKED, unpacked))
                node.dyn_kwargs = None
            case nodes.Call(node=nodes.Getattr() as method, kwargs=[]) if (
                _has_fixed_arguments(node) and id(node) not in self._must_stay_calls
            ):
                call = _hook(hooks.call_method, method.node, nodes.Const(method.attr), *node.args)
                return self._remembered(call)
            case nodes.Filter(node=nodes.Expr()) if node.name in FILTERS and _has_fixed_arguments(
                node
            ):
                return self._remembered(node)
            case nodes.Output():
                node.nodes = [_written(part) for part in node.nodes]
            case nodes.Getitem(arg=nodes.Slice() as ends):
                given = (ends.start, ends.stop, ends.step)
                return _hook(hooks.cut, node.node, *(end or nodes.Const(None) for end in given))
            case nodes.Dict(items=[_, *_]):
                parts = (part for pair in node.items for part in (pair.key, pair.value))
                return _hook(hooks.make_dict, *parts)
        return node

    def _remembered(self, node: nodes.Filter) -> nodes.Filter:
        node.args = [nodes.Const(next(self._sites)), nodes.Const(node.name), *node.args]
        node.name = hooks.name_of(hooks.remembered)
        return node


def _hook(hook: hooks.Hook, value: nodes.Expr, *arguments: nodes.Expr) -> nodes.Filter:
    name = hooks.name_of(hook)
    return nodes.Filter(value, name, list(arguments), [], None, None, lineno=value.lineno)


def _is(hook: hooks.Hook, node: nodes.Expr) -> bool:
    return isinstance(node, nodes.Filter) and node.name == hooks.name_of(hook)


def _has_fixed_arguments(node: nodes.Call | nodes.Filter) -> bool:
    given = [*node.args, *(keyword.value for keyword in node.kwargs)]
    unpacks = node.dyn_args or node.dyn_kwargs
    return not unpacks and all(isinstance(argument, nodes.Const) for argument in given)


def _is_yes_or_no(test: nodes.Expr) -> bool:
    if isinstance(test, nodes.And | nodes.Or):
        return _is_yes_or_no(test.left) and _is_yes_or_no(test.right)
    return _is(hooks.compare, test) or isinstance(test, nodes.Test | nodes.Not)


def _decided(test: nodes.Expr) -> nodes.Expr:
    return test if _is_yes_or_no(test) else _hook(hooks.decide, test)


def _literal(part: nodes.Node) -> str | None:
    match part:
        case nodes.TemplateData(data=text) | nodes.Const(value=str(text)):
            return text
    return None


def _written(part: nodes.Expr) -> nodes.Expr:
    text = _literal(part)
    if text is None:
        return _hook(hooks.write, part)
    constant = nodes.Const(text, lineno=part.lineno)
    return constant if len(text) <= hooks.SHORT else _hook(hooks.write, constant)


def _comparison(node: nodes.Compare) -> nodes.Expr:
    lefts = [node.expr, *(operand.expr for operand in node.ops)]
    first: nodes.Expr
    first, *others = (
        _hook(hooks.compare, left, nodes.Const(operand.op), operand.expr)
        for left, operand in zip(lefts, node.ops, strict=False)
    )
    for other in others:
        first = nodes.And(first, other)
    return first


def _dumped_at_once(loop: nodes.Node) -> nodes.Output | None:
    """One slot for a loop that only writes each item as JSON, between whitespace.

    Chats then share a trace however many tools they have.
    """
    match loop:
        case nodes.For(
            target=nodes.Name(name=item), iter=nodes.Name() as items, test=None, recursive=False
        ) if all(isinstance(statement, nodes.Output) for statement in loop.body):
            parts = [part for output in loop.body for part in output.iter_child_nodes()]
        case _:
            return None
    texts = list(map(_literal, parts))
    if texts.count(None) != 1:
        return None
    at = texts.index(None)
    before, after = ("".join(filter(None, side)) for side in (texts[:at], texts[at:]))
    match parts[at]:
        case nodes.Filter(node=nodes.Name(name=name), name="tojson", args=[]) as dump if (
            name == item and _has_fixed_arguments(dump) and not (before + after).strip()
        ):
            whole = _hook(hooks.dump_each, items, nodes.Const(after + before))
            whole.kwargs = dump.kwargs
            return nodes.Output([nodes.Const(before), whole, nodes.Const(after)])
    return None
