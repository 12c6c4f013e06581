"""Text to ids: the `tokenizers` library as the reference, and native encoders that match it."""

from tokenmill._encoders.encoders import Encoders, FastEncoder, Route
from tokenmill._encoders.reference import Reference

__all__ = ["Encoders", "FastEncoder", "Reference", "Route"]
