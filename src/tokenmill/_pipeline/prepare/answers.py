"""The answers of a block's rows. Each step that finds a reason not to train one notes it here."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from tokenmill._base.chat import Chat, Message, Pair, Rated, Record, chats_of
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.masks import with_masks


class Answer(Struct, gc=False, eq=False):
    row: int
    # This is its message's place in the chat, from 1.
    number: int
    message: Message
    # These are the trained parts of its content and of its reasoning.
    text: str
    reasoning: str | None
    # The reason is empty as long as the answer is to be trained.
    reason: str = ""
    detail: str = ""
    # A copy is accounted for in another row.
    is_copy: bool = False
    # Other rows hold results which say that this many of its calls failed.
    failed_elsewhere: int = 0
    # Its own row does not train it, but shows this fault, which counts in any row that would.
    bad_elsewhere: str = ""

    @property
    def is_trained(self) -> bool:
        return not (self.reason or self.is_copy)


class Finding(Struct, frozen=True):
    concern: Concern
    row: int
    # This says what is wrong and where in the row, as in "message 2 is empty".
    detail: str
    # Some faults are in the row's context, and not in one answer.
    answer: Answer | None = None


def chats_to_learn(records: Mapping[int, Record]) -> dict[int, Chat]:
    """Return each record as a chat. A pair gives its chosen side, and plain text nothing."""
    return {
        row: chat
        for row, record in records.items()
        for chat in ((record,) if type(record) is Chat else chats_of(record)[:1])
    }


def answers_of(row: int, record: Record, chat: Chat, labelling: Labelling) -> list[Answer]:
    """List a chat's answers, with the reason for each one that the user has turned off."""
    given, trains_all = chat.messages, labelling.train_on == "all"
    if labelling.untrained:
        # The labeller meets the same error, and refuses the row.
        with suppress(RowError):
            chat = with_masks(chat, labelling)
    answers = []
    for number, message in enumerate(chat.messages, 1):
        if message.role != "assistant":
            continue
        if type(message.content) is str and message.mask is None:
            answer = Answer(row, number, message, message.content, message.reasoning)
        elif trains_all or message.mask is None:
            answer = Answer(row, number, message, "".join(message.texts()), message.reasoning)
        else:
            reasoning = None if message.mask.reasoning else message.reasoning
            answer = Answer(row, number, message, message.trained_text(), reasoning)
        if not (message.train or trains_all):
            answer.reason = "masked" if given[number - 1].train else "flagged"
        answers.append(answer)
    if labelling.train_on == "last":
        for answer in answers[:-1]:
            answer.reason = "not_last"
    # In preference data only the last answer is judged, and the others are its prompt.
    return answers[-1:] if isinstance(record, Pair | Rated) else answers
