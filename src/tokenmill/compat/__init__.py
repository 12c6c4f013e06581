"""Stand-ins for five other tools, under their own names and arguments. See docs/switching.md.

Nothing is imported here, so that each module costs only what it needs.
"""

__all__ = ["liger", "llamafactory", "raft", "telechat", "torchtune"]
