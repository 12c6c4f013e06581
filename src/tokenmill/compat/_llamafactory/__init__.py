"""The parts of `compat.llamafactory`."""
