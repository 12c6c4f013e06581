"""From a model's files to a `Model`, and back. The rules are those of transformers 5."""

from tokenmill._tokenizer.loading.load import load_model
from tokenmill._tokenizer.loading.save import save_tokenizer

__all__ = ["load_model", "save_tokenizer"]
