"""Stands in for labelling in an export: each row's one sample is its JSON, and not its tokens.

The JSON is padded with spaces to fill whole ids, so blocks are stored, compared and planned as a
build's are.
"""

from functools import partial

import numpy as np

from tokenmill._base.chat import (
    Chat,
    Completion,
    Continuation,
    Pair,
    Rated,
    Record,
    Text,
    Tokenized,
    chats_of,
    sides_of,
    with_sides,
)
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._base.json_text import json_bytes
from tokenmill._base.tokens import Extras, Tokens, offsets_of
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.fit import Fitted
from tokenmill._labelling.labeller import check_trained_whole, with_system_prompt
from tokenmill._labelling.masks import with_masks
from tokenmill._labelling.preferences import check_margin
from tokenmill._labelling.samples import Samples
from tokenmill._output.chat_rows import is_partly_trained, row_of
from tokenmill._pipeline.encode.block_images import BlockImages
from tokenmill._pipeline.encode.labelling import Labelled
from tokenmill._pipeline.prepare.answers import Finding
from tokenmill._pipeline.prepare.rows import Prepared
from tokenmill._pipeline.storage.token_files import TOKEN_BYTES

_PARTLY_MASKED = Concern(
    "partly_masked",
    "an answer is only partly to be trained, which OpenAI's form cannot say, so it has a weight of "
    "0. tokenmill build trains the right parts of it, from this file too.",
)
_IS_TOKENS = RowError("the row is tokens, which an export cannot hold", "Use tokenmill build.")


def export_block(rows: Prepared, labelling: Labelling, images: BlockImages | None) -> Labelled:
    lines: dict[int, bytes] = {}
    answers, refused = [], {}

    def read_image(row: int, source: str | bytes) -> bytes:
        assert images is not None
        return images.read(row, source)[1]

    for row, given in rows.records.items():
        try:
            record = _as_trained(given, labelling)
            line = json_bytes(row_of(record, partial(read_image, row)))
        except RowError as error:
            refused[row] = error
            continue
        lines[row] = line + b" " * (-len(line) % TOKEN_BYTES)
        if type(record) is Chat and record.has_masks():
            _note_partial_answers(rows, row, record)
        answers.append([answer.number - 1 for answer in rows.answers.get(row, ())])
    ids = np.frombuffer(b"".join(lines.values()), np.uint32)
    offsets = offsets_of([len(line) // TOKEN_BYTES for line in lines.values()])
    tokens, none = Tokens(ids, np.zeros(len(ids), np.bool_), offsets), np.empty(0, np.int64)
    samples = Samples(tokens, np.array(list(lines), np.int64), answers, refused)
    rated = (record for row in lines if isinstance(record := rows.records[row], Rated))
    extras = [Extras(is_good=record.is_good) for record in rated]
    return Labelled(samples, samples, Fitted(samples, none, none), extras, {}, None)


def _as_trained(record: Record, labelling: Labelling) -> Record:
    """Apply the settings that a labeller would. Raise RowError for a row that it would refuse."""
    if isinstance(record, Tokenized):
        raise _IS_TOKENS
    if isinstance(record, Text):
        if not record.text:
            raise RowError("the text is empty", reason="nothing_to_train")
        return record
    if not isinstance(record, Chat | Completion):
        check_trained_whole(record, labelling)
        if isinstance(record, Pair):
            check_margin(record)
            if record.chosen == record.rejected:
                raise RowError(
                    "the chosen and rejected answers are the same", reason="identical_sides"
                )
        if not all(chat.messages[-1].train for chat in chats_of(record)):
            raise RowError("training is turned off for its answer", reason="nothing_to_train")
        if type(sides_of(record)[0]) is Continuation:
            return record
        return with_sides(
            record, [with_system_prompt(c, labelling.system) for c in chats_of(record)]
        )
    chat = with_masks(record if isinstance(record, Chat) else record.as_chat(), labelling)
    answers = [message for message in chat.messages if message.role == "assistant"]
    if labelling.train_on == "last":
        for answer in answers[:-1]:
            answer.train = False
    if not any(answer.train for answer in answers):
        why = "training is turned off for its answers" if answers else "the chat has no answer"
        raise RowError(why, reason="nothing_to_train")
    return with_system_prompt(chat, labelling.system)


def _note_partial_answers(rows: Prepared, row: int, chat: Chat) -> None:
    written = [message for message in chat.messages if message.role == "assistant"]
    for answer, message in zip(rows.answers[row], written, strict=True):
        if answer.is_trained and is_partly_trained(message):
            answer.reason = _PARTLY_MASKED.code
            answer.detail = f"only a part of message {answer.number} is to be trained"
            rows.faults.append(Finding(_PARTLY_MASKED, row, answer.detail, answer))
