"""File types. Each cuts a file into blocks, and parses a block into rows."""
