"""A model's tokenizer: loading, encoding, decoding, images. May import `_base`, `_config`."""
