"""Text to token ids, and spans of that text to trained tokens."""

from tokenmill._tokenizer.encoding.encoder import Encoder, as_lists

__all__ = ["Encoder", "as_lists"]
