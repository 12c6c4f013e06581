"""Builds the report, and writes the small files that go beside the shards."""
