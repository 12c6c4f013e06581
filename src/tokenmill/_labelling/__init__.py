"""Chats to labelled samples that fit. May import `_tokenizer`, `_config` and `_base`.

A *page* is the template's rendering of a chat's first messages. A *marker* is a piece of its
format, such as <|im_end|> or [INST]. Probing finds a template's *dialect*, which is the form in
which it expects its data, and its *grammar*, which is how it opens and closes an answer.
"""
