"""Settings and recipes. May import `_base`."""
