"""Replacements for five other tools, with those tools' names and arguments.

Nothing is imported here, so that importing one replacement does not load the others.
"""

__all__ = ["liger", "llamafactory", "raft", "telechat", "torchtune"]
