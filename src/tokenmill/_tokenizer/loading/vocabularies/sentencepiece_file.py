"""The few fields of a SentencePiece model that matter, read without a protobuf library."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple


class PieceType(IntEnum):
    NORMAL = 1
    CONTROL = 3
    USER_DEFINED = 4


class Piece(NamedTuple):
    text: str
    score: float
    type: int


@dataclass(frozen=True)
class SentencePieceFile:
    pieces: list[Piece]
    is_unigram: bool
    byte_fallback: bool
    unk_id: int
    named_tokens: dict[str, str]
    character_map: bytes
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    escape_whitespaces: bool


def parse_sentencepiece(content: bytes) -> SentencePieceFile:
    """Raises ValueError if it is not one. Numbers are those of sentencepiece_model.proto."""
    try:
        return _parse(content)
    except (LookupError, TypeError, AttributeError, struct.error) as error:
        raise ValueError("it is not a whole SentencePiece model") from error


def _parse(content: bytes) -> SentencePieceFile:
    fields = list(_fields(content))
    entries = (dict(_fields(value)) for number, value in fields if number == 1)
    pieces = [
        Piece(entry[1].decode(), entry.get(2, 0.0), entry.get(3, PieceType.NORMAL))
        for entry in entries
    ]
    sections = dict(fields)
    trainer, normalizer = dict(_fields(sections[2])), dict(_fields(sections[3]))
    if (model_type := trainer.get(3, 1)) not in (1, 2):
        raise ValueError("only BPE and Unigram SentencePiece models can be read")
    names = [
        ("unk_token", trainer.get(40, 0), trainer.get(45) or b"<unk>"),
        ("bos_token", trainer.get(41, 1), trainer.get(46) or b"<s>"),
        ("eos_token", trainer.get(42, 2), trainer.get(47) or b"</s>"),
    ]
    return SentencePieceFile(
        pieces,
        is_unigram=model_type == 1,
        byte_fallback=bool(trainer.get(35)),
        unk_id=trainer.get(40, 0),
        # An id of -1, for none, is written as a huge unsigned number.
        named_tokens={name: text.decode() for name, id_, text in names if id_ < len(pieces)},
        character_map=normalizer.get(2, b""),
        add_dummy_prefix=bool(normalizer.get(3, True)),
        remove_extra_whitespaces=bool(normalizer.get(4, True)),
        escape_whitespaces=bool(normalizer.get(5, True)),
    )


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        value: object
        match key & 7:
            case 0:
                value, at = _varint(message, at)
            case 1:
                value, at = struct.unpack_from("<d", message, at)[0], at + 8
            case 2:
                length, start = _varint(message, at)
                value, at = message[start : start + length], start + length
                if at > len(message):
                    raise IndexError(at)
            case 5:
                value, at = struct.unpack_from("<f", message, at)[0], at + 4
            case wire_type:
                raise KeyError(wire_type)
        yield key >> 3, value


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = message[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise IndexError(at)
