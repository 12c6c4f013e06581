"""Carries our labels over to the processor's ids, in which each image has all its tokens."""

from collections.abc import Callable

import numpy as np

from tokenmill._errors import RowError
from tokenmill._tokens import Flags, Ids, Numbers, Tokens


def aligned(
    ours: Tokens, markers: Numbers, ids: Ids, spans: Numbers, decode: Callable[[list[int]], str]
) -> Flags:
    """Which of `ids` are trained. Our token at each marker became that span of them."""
    trained = np.zeros(len(ids), np.bool_)
    own_texts = map(slice, [0, *(markers + 1)], [*markers, None])
    texts = map(slice, [0, *spans[:, 1]], [*spans[:, 0], None])
    for own, at in zip(own_texts, texts, strict=True):
        a, b, flags = ours.ids[own], ids[at], ours.trained[own]
        head = _shared(a, b)
        tail = _shared(a[head:][::-1], b[head:][::-1])
        lost, gained = slice(head, len(a) - tail), slice(head, len(b) - tail)
        # Only whitespace beside an image may merge with what the processor put there.
        differing = decode(a[lost].tolist()) + decode(b[gained].tolist())
        if differing.strip() or (flags[lost].any() and not ours.trained.all()):
            raise RowError(
                f"the processor encodes its text differently, at {differing[:40]!r}, so its "
                "labels are not certain",
                "If the text spells a special token, take that out.",
            )
        trained[at][:head] = flags[:head]
        trained[at][len(b) - tail :] = flags[len(a) - tail :]
    return trained


def _shared(a: Ids, b: Ids) -> int:
    size = min(len(a), len(b))
    return int(np.append(a[:size] != b[:size], True).argmax())
