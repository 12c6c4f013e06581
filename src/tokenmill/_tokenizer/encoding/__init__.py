"""Text to ids: the `tokenizers` library as the reference, and native encoders that match it."""

from tokenmill._tokenizer.encoding.encoders import Encoders, FastEncoder, Route
from tokenmill._tokenizer.encoding.reference import Reference

__all__ = ["Encoders", "FastEncoder", "Reference", "Route"]
