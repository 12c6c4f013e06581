"""Counts what became of every row, and decides when that must stop the build."""
