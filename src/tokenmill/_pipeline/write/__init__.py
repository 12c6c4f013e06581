"""The last stage: each shard gathers its tokens from the encoded blocks, in parallel."""
