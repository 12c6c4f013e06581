"""Derives BPE merges for SentencePiece and tiktoken files, which only rank their tokens."""

from collections.abc import Container


def splits(token: str, known: Container[str]) -> list[tuple[str, str]]:
    """Every way to make a token from two known ones, the shortest left half first."""
    return [
        (token[:cut], token[cut:])
        for cut in range(1, len(token))
        if token[:cut] in known and token[cut:] in known
    ]
