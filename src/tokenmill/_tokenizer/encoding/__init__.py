"""Text to token ids, and spans of that text to trained tokens."""

from tokenmill._tokenizer.encoding.encoder import Encoder, as_lists
from tokenmill._tokenizer.encoding.encoders import Encoders, FastEncoder, Route
from tokenmill._tokenizer.encoding.reference import Reference

__all__ = ["Encoder", "Encoders", "FastEncoder", "Reference", "Route", "as_lists"]
