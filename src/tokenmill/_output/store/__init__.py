"""Keeps a build's unfinished work, and publishes its output whole or not at all."""

from tokenmill._output.store.checksums import Checksum, checksummed, faults, read_checksums
from tokenmill._output.store.contents import named_files
from tokenmill._output.store.folders import Folders, Workplace, building, checking, disk_errors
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
    "disk_errors",
    "faults",
    "named_files",
    "place",
    "read_checksums",
]
