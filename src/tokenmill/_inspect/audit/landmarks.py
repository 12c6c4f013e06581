"""The tokens that mark turns in a model's chats, learnt by labelling a few small chats."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile, zip_longest

import numpy as np
from msgspec import Struct, field, structs

from tokenmill._base.chat import Chat, Message, Role
from tokenmill._base.model import Model
from tokenmill._base.tokens import Tokens
from tokenmill._config.labelling import Labelling
from tokenmill._inspect.audit.answer_opening import AnswerOpening, find_opening
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.templates.probing import CALL, RESULT
from tokenmill._tokenizer.decoder import Decoder
from tokenmill._tokenizer.encoding import Encoder

Marker = tuple[int, ...]

# Their first and last words all differ, so any tokens that their chats share are the template's.
_QUESTIONS = ("What colour is the sky?", "name a prime", "7 times 8 is 56.")
_LONGEST_MARKER = 6


class Landmarks(Struct, frozen=True):
    vocabulary_size: int
    bos: int | None
    pad: int | None
    special: list[int]
    stops: list[int]
    # These are the stop tokens that never stand between two turns.
    text_ends: list[int]
    # False where answers end in ordinary text, which has no one id to look for.
    stops_are_tokens: bool
    # These markers begin a prompt, and end one.
    openers: Sequence[Marker] = ()
    closer: Marker = ()
    # This is what ends an answer that more turns follow, where that is a special token.
    middle_stops: Sequence[int] = ()
    # This is what begins a chat that has a system message, where that differs from every other
    # turn.
    system_opener: Marker = ()
    # This says whether the template writes a BOS for each turn.
    repeats_bos: bool = False
    # These are the first token, past any whitespace, of each kind of turn that may follow an
    # answer.
    turn_starts: Sequence[int] = ()
    opening: AnswerOpening = field(default_factory=AnswerOpening)


def find_landmarks(
    model: Model, templates: Mapping[str, str], labelling: Labelling, decoder: Decoder
) -> Landmarks:
    plain = replace(labelling, train_on="assistant", history="keep", system=None)
    labeller = Labeller(model, Encoder(model), templates, plain)
    stops = [model.token_id(t) for t in (*labeller.stop_tokens, *model.stop_tokens)]
    stop_ids = [id_ for id_ in (*stops, *model.suffix_ids) if id_ is not None]
    found = Landmarks(
        vocabulary_size=model.vocabulary_size,
        bos=model.token_id(model.named_tokens.get("bos_token")),
        pad=model.token_id(model.named_tokens.get("pad_token")),
        special=[token.id for token in model.added_tokens if token.special],
        stops=stop_ids,
        text_ends=stop_ids,
        stops_are_tokens=bool(stops) and None not in stops,
    )
    return _with_turns(found, labeller, templates, decoder) if templates else found


def _with_turns(
    found: Landmarks, labeller: Labeller, templates: Mapping[str, str], decoder: Decoder
) -> Landmarks:
    def label(*roles: Role) -> list[Tokens]:
        chats = {at: Chat(_messages(roles, text)) for at, text in enumerate(_QUESTIONS)}
        tokens = labeller.label(chats).tokens
        is_whole = len(tokens) == len(chats) and tokens.trained_counts().all()
        return [tokens.sample(at) for at in range(len(tokens))] if is_whole else []

    def marker(ids: Sequence[int]) -> Marker:
        # Whitespace at either end may merge with the text beside it.
        solid = [at for at, id_ in enumerate(ids) if decoder.bytes_of(id_).strip()]
        solid = [at for at in solid if at < solid[0] + _LONGEST_MARKER]
        return tuple(ids[solid[0] : solid[-1] + 1]) if solid else ()

    def opening(samples: Sequence[Tokens]) -> Marker:
        shared = _shared_start([sample.ids.tolist() for sample in samples])
        return marker([id_ for id_ in shared if id_ != found.bos])

    def following(samples: Sequence[Tokens], back: int = 0) -> Marker:
        rests = [sample.ids[_end_of_first_answer(sample) - back :].tolist() for sample in samples]
        return marker(_shared_start(rests))

    single, double = label("user", "assistant"), label("user", "assistant", "user", "assistant")
    lead = _before_first_answer(single)
    closer = marker(lead)
    if double:
        # An earlier answer may lack what the prompt prefills for the last.
        lead = _shared_start([lead, _before_first_answer(double)])
    next_user = following(double)
    # Where only the next turn's header stops an answer, that header is trained.
    later = next_user or following(double, back=1)
    next_tool = following(label("user", "assistant", "tool", "assistant"))
    last_trained = [int(sample.ids[_end_of_first_answer(sample) - 1]) for sample in double]
    system, user = opening(label("system", "user", "assistant")), opening(single)
    is_distinct = bool(later) and system[: len(later)] != later
    return structs.replace(
        found,
        openers=[opener for opener in dict.fromkeys([user, later, system]) if opener],
        closer=closer[:1] if closer and closer[0] in found.special else closer,
        system_opener=system if is_distinct and set(system) & set(found.special) else (),
        text_ends=[
            id_ for id_ in found.stops if not _is_in_format(id_, templates, decoder, double)
        ],
        middle_stops=[id_ for id_ in last_trained if id_ in found.special],
        repeats_bos=any(found.bos in sample.ids[1:] for sample in double),
        turn_starts=[*next_user[:1], *next_tool[:1]],
        opening=find_opening(labeller, decoder, lead),
    )


def _messages(roles: Sequence[Role], text: str) -> list[Message]:
    """Every message but the answers has this text. An answer before a tool's result is its call."""
    messages = []
    for role, following in zip_longest(roles, roles[1:]):
        if role == "assistant":
            messages.append(CALL if following == "tool" else Message(role, "Yes"))
        else:
            messages.append(Message(role, text, extra=RESULT.extra if role == "tool" else None))
    return messages


def _is_in_format(
    id_: int, templates: Mapping[str, str], decoder: Decoder, chats: list[Tokens]
) -> bool:
    text = decoder.text_of([id_])
    in_chats = not chats or any(id_ in chat.ids[:-2] for chat in chats)
    return in_chats or any(text in template for template in templates.values())


def _shared_start(lists: list[list[int]]) -> list[int]:
    alike = takewhile(lambda ids: len(set(ids)) == 1, zip(*lists, strict=False))
    return [ids[0] for ids in alike]


def _before_first_answer(samples: Sequence[Tokens]) -> list[int]:
    """Return the template's ids between the first question and the start of training."""
    prompts = [sample.ids[: sample.trained.argmax()].tolist() for sample in samples]
    return _shared_start([prompt[::-1] for prompt in prompts])[::-1]


def _end_of_first_answer(sample: Tokens) -> int:
    return int(np.argmax(sample.trained[:-1] & ~sample.trained[1:])) + 1
