"""Looks for faults in tokenized data that any tool has made."""

from tokenmill._inspect.audit.result import Audit
from tokenmill._inspect.audit.run import audit

__all__ = ["Audit", "audit"]
