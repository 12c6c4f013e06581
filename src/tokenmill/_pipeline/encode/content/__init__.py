"""Finds faults in what a block's rows say, such as an answer that loops. Runs in the workers.

Every build runs these checks, so each goes through a whole block with a test that costs little,
and looks closely only at what that leaves.
"""

from tokenmill._pipeline.encode.content.checks import find_faults
from tokenmill._pipeline.encode.content.subjects import Finding

__all__ = ["Finding", "find_faults"]
