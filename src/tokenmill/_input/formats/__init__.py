"""One module for each file type. Each cuts a file into blocks, and parses a block's rows."""
