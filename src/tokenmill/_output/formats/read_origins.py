"""The earlier home of these names, which are now in `origins`."""

from tokenmill._output.formats.origins import Origin, SplitOrigins

__all__ = ["Origin", "SplitOrigins"]
