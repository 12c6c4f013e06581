"""How a template opens an answer: its header, and what a generation prompt may prefill after it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from msgspec import Struct

from tokenmill._base.chat import Chat, Message
from tokenmill._base.errors import RowError
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.templates.probing import CALL, QUESTION, RESULT, probe
from tokenmill._tokenizer.decoder import Decoder

_THINK_TAG = re.compile(rb"</?think>")
_THINKING_SWITCH = re.compile("think|reason")


class AnswerOpening(Struct, frozen=True):
    """Under Qwen3.5, `header` is `<|im_start|>assistant\\n` and `prefill` is `<think>\\n`."""

    header: tuple[int, ...] = ()
    prefill: str = ""
    # This is what is prefilled after a tool's result, or with thinking turned on or off.
    other_prefills: frozenset[str] = frozenset()
    reasoning_ends: tuple[str, ...] = ()

    def may_be_untrained(self, lead: str) -> bool:
        """Say whether training may start after this text, which follows the header.

        Tools differ on whether they train a prefill, and none is wrong. Nor is it a slip to leave
        out exactly the reasoning.
        """
        # A prefill's last line break may be one token with the answer's first.
        solid = lead.rstrip() or lead
        return (
            self.prefill.startswith(solid)
            or solid in self.other_prefills
            or solid.endswith(self.reasoning_ends)
        )


def find_opening(labeller: Labeller, decoder: Decoder, lead: Sequence[int]) -> AnswerOpening:
    """`lead` is the untrained ids that always lie between a question and its answer."""
    template = labeller.templates["default"]
    pieces = [decoder.bytes_of(id_) for id_ in lead]
    text, ends = b"".join(pieces), list(accumulate(map(len, pieces)))
    # Leave out the question's closing, since a header may follow a tool's result too.
    named = _THINK_TAG.split(template.grammar.header.encode())[0].strip()
    start = max(text.find(named), 0) if named else len(text) - len(text.lstrip())
    stop = len(_THINK_TAG.split(text)[0])
    header = tuple(id_ for id_, end in zip(lead, ends, strict=True) if start < end <= stop)
    spelt = decoder.text_of(header)
    if not spelt.strip():
        return AnswerOpening()

    def prefill(chat: Chat) -> str:
        with suppress(RowError):
            _, found, after = decoder.text_of(labeller.prompt(chat)).rpartition(spelt)
            return after if found and "Zq" not in after else ""
        return ""

    answer = Message("assistant", "Zq2", reasoning="Zq8")
    reasoned = probe(template.jinja, template.dialect, QUESTION, answer)
    between = reasoned.partition("Zq8")[2].partition("Zq2")[0].strip()
    others = set(map(prefill, _other_chats(labeller)))
    return AnswerOpening(
        header=header,
        prefill=prefill(Chat([QUESTION])),
        other_prefills=frozenset(other.rstrip() or other for other in others),
        reasoning_ends=tuple(
            filter(None, ["</think>", between, template.markers.through_first(between)])
        ),
    )


def _other_chats(labeller: Labeller) -> Iterator[Chat]:
    switches = filter(_THINKING_SWITCH.search, labeller.variables)
    for arguments in (None, *({name: is_on} for name in switches for is_on in (False, True))):
        yield Chat([QUESTION], None, arguments)
        yield Chat([QUESTION, CALL, RESULT], None, arguments)
