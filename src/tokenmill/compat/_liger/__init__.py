"""The parts of `compat.liger`."""
