"""Adapts a chat to a template that would refuse it or lose part of it.

`changes` has the edits, none of which loses or invents text. `steps` pairs each edit with a small
chat that calls for it. `adapter` labels that chat with and without the edit, to learn whether the
template needs it.
"""

from tokenmill._labelling.adapting.adapter import Adapted, Adapter
from tokenmill._labelling.adapting.changes import NAMED_ID, numbered

__all__ = ["NAMED_ID", "Adapted", "Adapter", "numbered"]
