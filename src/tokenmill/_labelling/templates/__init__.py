"""A chat template, and what probing it shows. Both labellers start from this."""

from tokenmill._labelling.templates.chat_template import ChatTemplate, check_markers
from tokenmill._labelling.templates.choice import built_in_names, choose_templates

__all__ = ["ChatTemplate", "built_in_names", "check_markers", "choose_templates"]
