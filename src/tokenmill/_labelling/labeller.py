"""Records to labelled samples, under one model and one source's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tokenmill._base.chat import Chat, Completion, Message, Pair, Rated, Record, Text
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.model import Model
from tokenmill._base.texts import Texts
from tokenmill._base.tokens import Flags, Tokens
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.encoding import TextEncoder
from tokenmill._labelling.preferences import label_preferences
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.templates import Rendered, Renderer, render_plain
from tokenmill._tokenizer.encoding import Encoders, Route


@dataclass(frozen=True, slots=True)
class Draft:
    """Records with their chats rendered, which is as far as they get with no encoder."""

    chats: Rendered
    plain: dict[int, Text | Completion]
    judged: dict[int, Pair | Rated]
    route: Route


class Labeller:
    def __init__(
        self, model: Model, encoders: Encoders, templates: Mapping[str, str], labelling: Labelling
    ) -> None:
        self.renderer = Renderer(model, templates, labelling)
        self.encoders = encoders
        self.concerns, self.templates = self.renderer.concerns, self.renderer.templates
        self.stop_tokens = self.renderer.stop_tokens
        self._model = model
        self._labelling = labelling
        self._encoder = TextEncoder(model, encoders, self.renderer.guarded_tokens)

    def label(self, records: Mapping[int, Record], route: Route) -> Samples:
        return self.complete(self.draft(records, route))

    def draft(self, records: Mapping[int, Record], route: Route) -> Draft:
        chats: dict[int, Chat] = {}
        plain: dict[int, Text | Completion] = {}
        judged: dict[int, Pair | Rated] = {}
        for row, record in records.items():
            if type(record) is Chat:
                chats[row] = record
            elif type(record) is Completion and self.renderer.templates:
                turns = [Message("user", record.prompt), Message("assistant", record.completion)]
                chats[row] = Chat(turns)
            elif isinstance(record, Pair | Rated):
                judged[row] = record
            else:
                plain[row] = record  # type: ignore[assignment]
        rendered = Rendered()
        self.renderer.render(chats, rendered, reference=route == "reference")
        return Draft(rendered, plain, judged, route)

    def complete(self, draft: Draft) -> Samples:
        plain, judged, route = draft.plain, draft.judged, draft.route
        samples = self._encode(draft.chats, route)
        if judged:
            preferences = label_preferences(judged, lambda sides: self.label(sides, route))
            samples = Samples.merge([samples, preferences])
        return Samples.merge([samples, self._label_plain(plain, route)]) if plain else samples

    def prompt(self, chat: Chat) -> Samples:
        rendered = Rendered()
        self.renderer.render_prompt(chat, rendered)
        return self._encode(rendered, "reference")

    def encoder_name(self, route: Route) -> str:
        fast = self.encoders.fast() if route == "native" else None
        return fast.name if fast else "tokenizers"

    def _encode(self, rendered: Rendered, route: Route) -> Samples:
        texts = Texts.in_row_order(rendered.parts)
        samples = self._encoder.encode(texts, self.encoders.fast() if route == "native" else None)
        refused, concerns = (
            rendered.refused | samples.refused,
            rendered.concerns + samples.concerns,
        )
        return replace(samples, refused=refused, concerns=concerns)

    def _label_plain(self, records: Mapping[int, Text | Completion], route: Route) -> Samples:
        model, labelling = self._model, self._labelling
        eos = "" if labelling.no_eos else model.named_tokens.get("eos_token", "")
        eos_id, suffix = model.token_id(eos), list(model.suffix_ids)
        if labelling.no_eos:
            suffix = []
        elif eos_id is not None and eos_id not in suffix:
            suffix.append(eos_id)
        elif not suffix:
            raise TokenmillError(
                "the model has no EOS token to end each text with",
                "Name one with --eos-token, or go without with --no-eos.",
            )
        prefix = [] if labelling.no_bos else list(model.prefix_ids)
        train_all = labelling.train_on == "all"
        texts = render_plain(records, eos, self.renderer.control, train_all)
        empty = {
            row: RowError("the text is empty", reason="nothing_to_train")
            for row, text in zip(records, texts.texts, strict=True)
            if not text
        }
        samples = self._encode(Rendered([texts], empty), route).without(list(empty))
        starts_trained = [train_all or type(records[row]) is Text for row in samples.rows.tolist()]
        tokens = _wrapped(samples.tokens, prefix, np.array(starts_trained, np.bool_), suffix)
        return replace(samples, tokens=tokens)


def _wrapped(tokens: Tokens, prefix: list[int], prefix_trained: Flags, suffix: list[int]) -> Tokens:
    """Each sample between a prefix and a trained suffix."""
    count, added = len(tokens), len(prefix) + len(suffix)
    places = np.column_stack(
        [np.empty((count, 0), np.int64)]
        + [tokens.offsets[:-1]] * len(prefix)
        + [tokens.offsets[1:]] * len(suffix)
    ).ravel()
    trained = np.ones((count, added), np.bool_)
    trained[:, : len(prefix)] = prefix_trained[:, None]
    return Tokens(
        np.insert(tokens.ids, places, np.tile(np.array(prefix + suffix, np.uint32), count)),
        np.insert(tokens.trained, places, trained.ravel()),
        tokens.offsets + added * np.arange(count + 1),
    )
