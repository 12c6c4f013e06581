"""Looks for faults in tokenized data that any tool has made."""

from tokenmill._audit.result import Audit
from tokenmill._audit.run import audit

__all__ = ["Audit", "audit"]
