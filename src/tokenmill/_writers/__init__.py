"""Rows of tokens to files, in the columns and format that a trainer reads."""
