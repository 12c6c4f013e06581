"""The first stage: each block of input becomes a file of tokens, in parallel."""
