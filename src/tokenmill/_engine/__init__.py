"""The order of a build: encode blocks, plan on their index, write shards, publish."""
