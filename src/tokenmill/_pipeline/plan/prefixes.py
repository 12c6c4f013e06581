"""Finds the chats that are the opening of a longer chat.

A proxy logs every request with its whole history, so a chat of three answers is saved as three
rows, and its first answer would be trained three times. Chats are compared by their messages and
not their tokens, since many templates write the last answer differently from earlier ones.

Workers hash each chat and each of its openings. Planning then only looks hashes up.
"""

from collections.abc import Sequence
from itertools import chain

import msgspec
import numpy as np
from msgspec import structs
from xxhash import xxh3_64_intdigest

from tokenmill._base.chat import Chat, ImageMessage, Message, Record
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import ChatHashes, Counts, Hashes, Positions, positions_of
from tokenmill._base.tokens import Flags, offsets_of, ranges
from tokenmill._pipeline.plan.hashes import equal_to_any

# A shorter opening has no answer.
_FEWEST_MESSAGES = 2


def hash_chats(records: Sequence[Record]) -> ChatHashes:
    """Runs in the workers, on the rows of one block."""
    chats = [record if type(record) is Chat else _NO_CHAT for record in records]
    # Most messages need no tidying, and a call for each would double the time.
    messages = [
        message if message.content and not message.extra else _tidied(message)
        for message in chain.from_iterable([chat.messages for chat in chats])
    ]
    sizes = np.array([len(chat.messages) for chat in chats], np.int64)
    offsets, depths = offsets_of(sizes), ranges(np.zeros_like(sizes), sizes)
    is_compared = sizes >= _FEWEST_MESSAGES
    if ImageMessage in set(map(type, messages)):
        is_compared &= [not any(map(_is_path, chat.images())) for chat in chats]

    # An opening's hash is the sum of its messages' hashes, each mixed with its position.
    sums = np.zeros(len(messages) + 1, np.uint64)
    np.cumsum(_mixed(_hashes(messages) + depths.astype(np.uint64)), out=sums[1:])
    context = -sums[offsets[:-1]]
    having = [at for at, chat in enumerate(chats) if chat.tools or chat.template_args]
    context[having] += _hashes([(chats[at].tools, chats[at].template_args) for at in having])
    counts = np.where(is_compared, sizes - _FEWEST_MESSAGES, 0)
    return ChatHashes(
        whole=(sums[offsets[1:]] + context) * is_compared,
        counts=counts.astype(np.int32),
        openings=sums[ranges(offsets[:-1] + _FEWEST_MESSAGES, counts)] + context.repeat(counts),
    )


_NO_CHAT = Chat([])


def _tidied(message: Message) -> Message:
    """A response has empty fields, such as `"refusal": null`, that the next request leaves out."""
    extra = sorted((message.extra or {}).items(), key=lambda item: str(item[0]))
    filled = {key: value for key, value in extra if value not in (None, "", [], {})}
    return structs.replace(message, content=message.content or None, extra=filled or None)


def _is_path(image: str | bytes | None) -> bool:
    """The same path may name another picture in another folder, so such chats are not compared."""
    return isinstance(image, str) and not image.startswith(("data:", "http://", "https://"))


def _hashes(values: Sequence[object]) -> Hashes:
    try:
        encoded = map(msgspec.msgpack.Encoder(enc_hook=repr).encode, values)
        return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(values))
    except (OverflowError, TypeError, ValueError):
        return np.fromiter(map(xxh3_64_intdigest, map(_encoded, values)), np.uint64, len(values))


def _encoded(value: object) -> bytes:
    try:
        return msgspec.msgpack.encode(value, enc_hook=repr)
    except (OverflowError, TypeError, ValueError):
        # MessagePack has no whole numbers over 64 bits.
        return compact_json(value).encode()


def _mixed(values: Hashes) -> Hashes:
    """SplitMix64's finaliser. Without it, the sums would ignore the order of the messages."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def find_prefixes(
    chats: ChatHashes, groups: Counts, is_kept: Flags, is_whole: Flags
) -> tuple[Positions, Positions]:
    """The kept rows that are the opening of another, and for each a longer row that will stay.

    Rows are compared only within their group. The longer row must be kept and `is_whole`, because
    one that was shortened may have lost the very answers that the opening has.
    """
    salts = _mixed(groups.astype(np.uint64))
    owners = np.repeat(np.arange(len(groups), dtype=np.int32), chats.counts)
    usable = (is_kept & is_whole)[owners]
    owners = owners[usable]
    whole, openings = chats.whole ^ salts, chats.openings[usable] ^ salts[owners]
    is_prefix = equal_to_any(whole, openings) & is_kept & (chats.whole != 0)
    prefixes = positions_of(is_prefix)
    # If the longer row is itself an opening, the one that it opens has the same hash too.
    stays = ~is_prefix[owners] & equal_to_any(openings, whole[prefixes])
    hashes, firsts = np.unique(openings[stays], return_index=True)
    return prefixes, owners[stays][firsts[np.searchsorted(hashes, whole[prefixes])]]
