"""What a template does with each kind of chat, found by labelling a small example of it."""

from itertools import pairwise
from typing import Any

from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Message, ToolCall
from tokenmill._base.errors import RowError, UsageError
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._labelling.checking import verify
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.rendered import INEXACT, concern_of
from tokenmill._labelling.templates import choose_templates
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading import load_model

_LAMP = {
    "name": "lamp",
    "description": "Switch a lamp on.",
    "parameters": {
        "type": "object",
        "properties": {"id": {"type": "integer", "description": "Which lamp."}},
        "required": ["id"],
    },
}
_SKY, _GRASS = Message("user", "What colour is the sky?"), Message("user", "And grass?")
_BLUE, _GREEN = Message("assistant", "Blue."), Message("assistant", "Green.")
CHATS = {
    "plain": Chat([_SKY, _BLUE]),
    "multi-turn": Chat([_SKY, _BLUE, _GRASS, _GREEN]),
    "system": Chat([Message("system", "Be brief."), _SKY, _BLUE]),
    "tools": Chat(
        [
            Message("user", "Light, please."),
            Message("assistant", None, tool_calls=(ToolCall("lamp", {"id": 2}, "call00001"),)),
            Message("tool", "It is on.", extra={"tool_call_id": "call00001"}),
            Message("assistant", "Done."),
        ],
        [{"type": "function", "function": _LAMP}],
    ),
    "reasoning": Chat(
        [
            _SKY,
            Message("assistant", "Blue.", reasoning="Air scatters short waves."),
            _GRASS,
            Message("assistant", "Green.", reasoning="Leaves reflect it."),
        ]
    ),
}


class Stretch(Struct):
    text: str
    trained: bool


class Finding(Struct):
    samples: list[list[Stretch]]
    # Why the chat cannot be built, if it cannot.
    refusal: str | None
    # Each concern's message, by its code. It is empty for a concern that is not a warning.
    quirks: dict[str, str]


class Survey(Struct):
    model: str
    stop_tokens: list[str]
    # Whether the Rust core takes this template, and matched the reference on every chat here.
    fast_path: bool
    encoder: str
    warnings: list[str]
    # These are the keys of `departures` for the ways in which a chat may be adapted.
    adaptations: list[str]
    # These variables are set for a chat that has reasoning, unless the user sets them.
    thinking_switch: dict[str, Any]
    chats: dict[str, Finding]


def survey(trust_remote_code: bool = False, **settings: Any) -> Survey:
    recipe = Recipe(**settings)
    if recipe.model is None:
        raise UsageError("there is no model", "Give --model a Hub id or a model folder.")
    model = load_model(
        recipe.model,
        add_token=recipe.add_token,
        eos_token=recipe.eos_token,
        trust_remote_code=trust_remote_code,
    )
    templates = choose_templates(model, recipe.template)
    labeller = Labeller(model, Encoder(model), templates, settings_of(recipe, Labelling))
    records = dict(enumerate(CHATS.values()))
    differing = verify(labeller, records, labeller.label(records))
    adapter, _ = labeller.adapter_for(CHATS["tools"])
    thinking, turns_on = labeller.adapter_for(
        structs.replace(CHATS["tools"], is_part_of_reasoned=True)
    )
    return Survey(
        model=model.name,
        stop_tokens=labeller.stop_tokens,
        fast_path=bool(labeller.native) and differing is None,
        encoder=labeller.encoder.name,
        warnings=[concern.message for concern in (*model.concerns, *labeller.concerns)],
        adaptations=list(dict.fromkeys(adapter.needed() + thinking.needed())),
        thinking_switch=adapter.template.switch.setting(on=True) if turns_on else {},
        chats={name: _finding(labeller, chat) for name, chat in CHATS.items()},
    )


def _finding(labeller: Labeller, chat: Chat) -> Finding:
    try:
        rendered, notes = labeller.render(chat)
    except RowError as error:
        return Finding([], error.cause, {})
    samples = []
    for sample in rendered:
        text, edges = sample.text, (edge for _, *span in sample.trained for edge in span)
        bounds = enumerate(pairwise([0, *edges, len(text)]))
        samples.append([Stretch(text[a:b], at % 2 == 1) for at, (a, b) in bounds if a < b])
    quirks: dict[str, str] = {}
    for concern in (concern_of(note.kind) for note in notes if note.kind != INEXACT):
        message = concern.message.replace("{cost}", "more tokens")
        quirks[concern.code] = f"{quirks.get(concern.code, '')} {message}".strip()
    return Finding(samples, None, quirks)
