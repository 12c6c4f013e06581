"""Terminal and HTML views. May import `_inspect` and `_base`."""
