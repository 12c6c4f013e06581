"""Shard formats, trainers and the output folder. May import `_base` and `_config`."""
