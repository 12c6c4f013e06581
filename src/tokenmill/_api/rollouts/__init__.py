"""Adds messages to the ids that a model sampled, without rendering the chat that led to them.

A template renders only whole chats. So the new messages are rendered after short stand-in
`histories`, and `next_turn` takes the text that follows the last answer, if all of them give the
same. The `seam` at its start shows how much of that text the ids already have, and `extender`
encodes the rest.
"""

from tokenmill._api.rollouts.extender import Extender

__all__ = ["Extender"]
