"""Where a build keeps its work, and how its output appears: whole or not at all."""

from tokenmill._output.store.checksums import Checksum, checksummed, faults, read_checksums
from tokenmill._output.store.folders import Folders, Workplace, building, checking
from tokenmill._output.store.places import Disk, Place, place

__all__ = [
    "Checksum",
    "Disk",
    "Folders",
    "Place",
    "Workplace",
    "building",
    "checking",
    "checksummed",
    "faults",
    "place",
    "read_checksums",
]
