"""Loads a model's files into a `Model` by transformers 5's rules, and saves one as a folder."""

from tokenmill._tokenizer.loading.load import load_model
from tokenmill._tokenizer.loading.save import save_tokenizer

__all__ = ["load_model", "save_tokenizer"]
