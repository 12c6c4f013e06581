"""Runs a template in the core and in transformers' Jinja, and compares them world by world."""

from functools import cache

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from tokenmill._base import core


class _GenerationAsScope(NodeTransformer):
    def visit_CallBlock(self, node):
        self.generic_visit(node)
        is_generation = isinstance(node.call.node, nodes.ExtensionAttribute)
        return nodes.Scope(node.body) if is_generation else node


def in_jinja(source):
    from transformers.utils.chat_template_utils import _compile_jinja_template

    return _compile_jinja_template(source)


@cache
def in_core(source):
    tree = in_jinja("").environment.parse(source)
    return core.native.Template(_GenerationAsScope().visit(tree))


def every_world(messages):
    return [(count, prompt) for prompt in (False, True) for count in range(len(messages) + 1)]


def jinja_gives(template, variables, messages, prompt):
    try:
        return template.render(**variables, messages=messages, add_generation_prompt=prompt)
    except Exception as error:
        raised = type(error) is jinja2.TemplateError
        return ("raised", str(error)) if raised else ("error", "")


def core_gives(source, variables, messages, worlds):
    """Each world's text, or its failure as (kind, words)."""
    return [
        outcome if isinstance(outcome, tuple) else "".join(text for text, _ in outcome)
        for outcome in in_core(source).render(variables, messages, worlds)
    ]


def compare(source, variables, messages, worlds=None, *, may_decline=False):
    """Returns what the core gave in each world."""
    worlds = worlds or every_world(messages)
    template = in_jinja(source)
    together = core_gives(source, variables, messages, worlds)
    # More than 64 worlds are held in another form, and one world alone needs no lockstep.
    many = sorted(worlds * (64 // len(worlds) + 1), key=lambda world: world[::-1])
    among_many = dict(zip(many, core_gives(source, variables, messages, many), strict=True))
    for world, given in zip(worlds, together, strict=True):
        outcomes = {given, among_many[world], *core_gives(source, variables, messages, [world])}
        if may_decline:
            outcomes = {x for x in outcomes if x[:1] not in [("unsupported",), ("runaway",)]}
        # Jinja has no budget, so it is not asked about what the core stopped.
        if outcomes:
            expected = jinja_gives(template, variables, messages[: world[0]], world[1])
            assert outcomes == {expected}, (source, world)
    return together
