"""`--max-tool-result`: cuts the middle out of long tool results."""

from msgspec import structs

from tokenmill._base.chat import Chat, Message, Record, with_chats


def cut_tool_results(record: Record, most: int) -> tuple[Record, int]:
    """Leave at most `most` characters of each result. Also return how many results were cut."""
    count = 0

    def cut_chat(chat: Chat) -> Chat:
        nonlocal count
        messages = [_cut(m, most) if m.role == "tool" else m for m in chat.messages]
        # The two sides of a pair have the same results, so only one side's are counted.
        count = sum(new is not old for new, old in zip(messages, chat.messages, strict=True))
        return structs.replace(chat, messages=messages)

    return with_chats(record, cut_chat), count


def _cut(result: Message, most: int) -> Message:
    parts = result.texts()
    length = sum(map(len, parts))
    if length <= most:
        return result
    start, end = most - most // 2, length - most // 2
    marker, kept, at = f"\n[... {length - most} characters cut ...]\n", [], 0
    for part in parts:
        is_marked = at <= start < at + len(part)
        kept.append(part[: max(start - at, 0)] + marker * is_marked + part[max(end - at, 0) :])
        at += len(part)
    # An image's place is counted in parts, so there the parts must stay.
    content = tuple(kept) if result.images else "".join(kept)
    return structs.replace(result, content=content)
