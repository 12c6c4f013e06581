"""All that is done to a block's rows before they become tokens. None of it needs a tokenizer."""
