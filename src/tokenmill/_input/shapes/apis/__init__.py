"""Rewrites the messages and tools of each vendor's API in OpenAI's chat form, from dicts to dicts.

Every module has `messages(items, left_out)`. It adds to `left_out` a few words for each thing that
has no place in a chat, and the user is warned of those.
"""
