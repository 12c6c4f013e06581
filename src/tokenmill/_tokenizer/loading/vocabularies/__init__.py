"""Converts SentencePiece, tiktoken and word-list vocabularies to a tokenizer.json."""
