"""Reads and sets a tokenizer's frame: the tokens, such as BOS, that go before and after a text.

A tokenizer.json holds the frame in its post-processor, which `add_special_tokens=True` applies.
"""

from collections.abc import Sequence

from tokenmill._tokenizer.loading.definition.document import Document
from tokenmill._tokenizer.loading.files import Json


def set_frame(document: Document, before: Sequence[str], after: Sequence[str]) -> None:
    """Replaces the post-processor. Each text of a pair gets a frame of its own."""
    if not before and not after and frame_ids(document.post_processor) == ((), ()):
        return

    def framed(sequence: str, type_id: int) -> list[Json]:
        def tokens(names: Sequence[str]) -> list[Json]:
            return [{"SpecialToken": {"id": name, "type_id": type_id}} for name in names]

        return [*tokens(before), {"Sequence": {"id": sequence, "type_id": type_id}}, *tokens(after)]

    document.post_processor = {
        "type": "TemplateProcessing",
        "single": framed("A", 0),
        "pair": framed("A", 0) + framed("B", 1),
        "special_tokens": {
            name: {"id": name, "ids": [document.id_of(name)], "tokens": [name]}
            for name in (*before, *after)
        },
    }


def frame_ids(processor: Json | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids before and after one text. Raises ValueError for a malformed processor."""
    match processor:
        case None | {"type": "ByteLevel"}:
            return (), ()
        case {"cls": [_, int(first)], "sep": [_, int(last)]}:
            return (first,), (last,)
        case {"processors": list(processors)}:
            prefix: tuple[int, ...] = ()
            suffix: tuple[int, ...] = ()
            for before, after in map(frame_ids, processors):
                prefix, suffix = before + prefix, suffix + after
            return prefix, suffix
        case {"single": list(pieces), "special_tokens": dict(tokens)}:
            return _template_ids(pieces, tokens)
    raise ValueError("its post-processor is of an unknown kind")


def _template_ids(pieces: list[Json], tokens: Json) -> tuple[tuple[int, ...], tuple[int, ...]]:
    sides: list[tuple[int, ...]] = [()]
    for piece in pieces:
        match piece:
            case {"Sequence": _}:
                sides.append(())
            case {"SpecialToken": {"id": str(name)}} if "ids" in tokens.get(name, ()):
                sides[-1] += tuple(tokens[name]["ids"])
            case _:
                raise ValueError("its post-processor uses a token that it does not define")
    if len(sides) != 2:
        raise ValueError("its post-processor does not hold the text exactly once")
    return sides[0], sides[1]
