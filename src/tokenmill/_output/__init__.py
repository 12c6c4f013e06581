"""Shard formats, each trainer's columns, and the output folder. May import `_base`, `_config`."""
