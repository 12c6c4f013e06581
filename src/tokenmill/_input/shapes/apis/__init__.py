"""Rewrites the messages and tools of each vendor's API in OpenAI's chat form, from dicts to dicts.

A module's `messages(items, aside)` never guesses. It refuses a block that it does not know, or
notes in the `Aside` that something is missing, and no later answer is then trained.
"""
