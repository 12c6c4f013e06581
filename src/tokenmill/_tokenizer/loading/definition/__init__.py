"""Builds and edits a tokenizer.json as transformers' tokenizer classes do."""
