"""Chats to labelled samples that fit. May import `_tokenizer`, `_config` and `_base`."""
