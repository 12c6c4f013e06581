"""Chats to text, with the spans to train, by any model's own chat template."""

from tokenmill._labelling.templates.choice import built_in_names, choose_templates
from tokenmill._labelling.templates.plain_text import render_plain
from tokenmill._labelling.templates.plans import Rendered
from tokenmill._labelling.templates.renderer import Renderer

__all__ = ["Rendered", "Renderer", "built_in_names", "choose_templates", "render_plain"]
