"""Writes shards in each file format, and reads them back."""
