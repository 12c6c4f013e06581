"""Finds a source's files, and reads their bytes as UTF-8."""
