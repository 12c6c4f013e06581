"""The parts of `compat.torchtune`."""
