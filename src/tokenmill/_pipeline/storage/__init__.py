"""Encoded blocks on disk, and the index of their samples."""
