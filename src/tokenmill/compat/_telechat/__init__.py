"""The parts of `compat.telechat`."""
