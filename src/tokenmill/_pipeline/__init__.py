"""A build: encode blocks, plan rows, write shards. May import every stage below it."""
