"""`--max-tool-result`: cuts the middle out of long tool results."""

from msgspec import structs

from tokenmill._base.chat import Chat, ImageMessage, Message, Pair, Rated, Record


def cut_tool_results(record: Record, most: int) -> tuple[Record, int]:
    """The record with at most `most` characters left of each result, and how many were cut."""
    if isinstance(record, Pair):
        # The two sides have the same results.
        (chosen, count), (rejected, _) = (
            cut_tool_results(side, most) for side in (record.chosen, record.rejected)
        )
        return structs.replace(record, chosen=chosen, rejected=rejected), count
    if isinstance(record, Rated):
        answered, count = cut_tool_results(record.answered, most)
        return structs.replace(record, answered=answered), count
    if not isinstance(record, Chat):
        return record, 0
    messages = [_cut(m, most) if m.role == "tool" else m for m in record.messages]
    count = sum(new is not old for new, old in zip(messages, record.messages, strict=True))
    return structs.replace(record, messages=messages), count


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
    content = tuple(kept) if isinstance(result, ImageMessage) else "".join(kept)
    return structs.replace(result, content=content)
