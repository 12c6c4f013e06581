"""`tokenmill.ChatTokenizer`: chats to ids and labels, in memory."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from tokenmill._api.rollouts import Extender
from tokenmill._api.sample import Sample
from tokenmill._base.chat import Chat, Record
from tokenmill._base.core import say_if_missing
from tokenmill._base.errors import RowError, TokenmillError, UsageError
from tokenmill._base.tokens import Tokens
from tokenmill._config.labelling import Labelling, with_system_text
from tokenmill._config.option import names_of, refuse_unknown
from tokenmill._config.reading import Reading
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Limit
from tokenmill._input import cut, find, read, rows_of_batch
from tokenmill._input.shapes import detect, to_chat, to_records
from tokenmill._labelling.checking import CHECK_ONE_IN, spot_check
from tokenmill._labelling.fit import fit, useful_length
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.templates import choose_templates
from tokenmill._labelling.trimming import cut_tool_results, trimmed
from tokenmill._tokenizer.decoder import Decoder, ExactDecoder
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading import load_model

_SETTINGS = [
    *names_of(Labelling, Limit),
    *("add_token", "eos_token", "schema", "column", "role", "chosen_only"),
]
_MADE_WHEN_NEEDED = ("_labeller", "_decoder", "_exact_decoder", "_extender")


class ChatTokenizer:
    """A model's tokenizer and chat template, giving the ids and labels that a build would.

    `model` is a Hub id, a folder, a tokenizer file or a loaded transformers tokenizer. The settings
    are those of `build` that say how rows are understood, rendered, labelled and shortened.
    """

    def __init__(self, model: Any, *, trust_remote_code: bool = False, **settings: Any) -> None:
        refuse_unknown(settings, _SETTINGS)
        recipe = Recipe(**settings)
        if recipe.overflow == "wrap":
            raise UsageError(
                "overflow cannot be 'wrap' here", "It needs packing: use tokenmill.build."
            )
        self._model = load_model(
            model,
            add_token=recipe.add_token,
            eos_token=recipe.eos_token,
            trust_remote_code=trust_remote_code,
        )
        self._reading, self._limit = settings_of(recipe, Reading), settings_of(recipe, Limit)
        self._labelling = with_system_text(settings_of(recipe, Labelling))
        self._templates = choose_templates(self._model, recipe.template)
        self._rows_seen = 0
        say_if_missing()
        # A template that cannot be used is refused now, not at the first chat.
        _ = self._labeller

    def encode(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        template_arg: Mapping[str, Any] | None = None,
    ) -> list[Sample]:
        """The chat's samples: none if it is too long or has nothing to train, and several where
        the template rewrites earlier turns."""
        tokens = self._label({0: self._chat(messages, tools, template_arg)}, "").tokens
        return [
            Sample(ids, labels)._readable_by(lambda: self._decoder)
            for ids, labels in zip(*_lists(tokens), strict=True)
        ]

    def prompt(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        template_arg: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """The ids to give the model at inference, with the generation prompt on."""
        return self._labeller.prompt(self._trimmed(self._chat(messages, tools, template_arg)))

    def extend(
        self,
        ids: Iterable[int],
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        template_arg: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """The next prompt of a rollout, from the last prompt's ids followed by the sampled ones.

        It is a new list: `ids` as they are, the turn's closing if they lack it, the tool or user
        `messages`, and the generation prompt. `tools` is needed only if a refusal asks for it.
        """
        extended = _listed(ids)
        new = self._trimmed(self._chat(messages, None, template_arg))
        has_tools = None if tools is None else len(tools) > 0
        extended += self._extender.added_ids(extended, new, has_tools)
        return extended

    @property
    def stop_ids(self) -> list[int]:
        """The ids at which to stop sampling."""
        ids = map(self._model.token_id, (*self._labeller.stop_tokens, *self._model.stop_tokens))
        return [id_ for id_ in dict.fromkeys(ids) if id_ is not None]

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        """The text of the ids, as the model's tokenizer decodes them."""
        return self._exact_decoder.decode(_listed(ids), skip_special_tokens)

    def __call__(self, batch: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
        """For `dataset.map(chat, batched=True, remove_columns=dataset.column_names)`."""
        rows = _rows_of(batch, self._reading)
        schema = detect(rows, self._reading, "the batch")
        if schema.gives != "plain":
            raise UsageError(
                "the batch holds preference data, which input_ids and labels cannot express",
                "Use tokenmill.build. For the chosen or good answers alone, pass chosen_only=True.",
            )
        converted = to_records(
            rows, schema, self._labeller.variables, template_words=self._labeller.words
        )
        for row, detail in converted.invalid:
            raise RowError(f"row {row + 1} of the batch: {detail}")
        records = dict(zip(converted.positions, converted.records, strict=True))
        samples = self._label(records, "row {} of the batch: ")
        input_ids, labels = _lists(samples.tokens)
        others = _following(batch, samples.rows.tolist(), len(rows))
        return {**others, "input_ids": input_ids, "labels": labels}

    def __getstate__(self) -> dict[str, Any]:
        # `datasets` keys its cache by this, and sends it to its processes.
        state = {k: v for k, v in vars(self).items() if k not in _MADE_WHEN_NEEDED}
        return state | {"_rows_seen": 0}

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._model.tokenizer_json)

    @cached_property
    def _exact_decoder(self) -> ExactDecoder:
        return ExactDecoder(self._model)

    @cached_property
    def _extender(self) -> Extender:
        return Extender(self._model, self._labeller, self._decoder)

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self._model, Encoder(self._model), self._templates, self._labelling)

    def _chat(self, messages: Any, tools: Any, template_arg: Any) -> Chat:
        row = {"messages": messages, "tools": tools, "chat_template_kwargs": template_arg}
        return to_chat(row, self._reading.role, "the chat", template_words=self._labeller.words)

    def _trimmed(self, record: Any) -> Any:
        record, most = trimmed(record, self._labelling), self._labelling.max_tool_result
        if isinstance(record, Chat) and record.has_images():
            raise UsageError(
                "ChatTokenizer does not take images", "Use tokenmill.build, or no_images=True."
            )
        return record if most is None else cut_tool_results(record, most)[0]

    def _label(self, records: Mapping[int, Record], place: str) -> Samples:
        records = {row: self._trimmed(record) for row, record in records.items()}
        label = partial(self._labeller.label, limit=useful_length(self._limit))
        samples = label(records)
        self._spot_check(records, samples, place)
        fitted = fit(samples, records, self._limit, self._labelling, label, self._labeller.measure)
        for row, error in sorted(fitted.samples.refused.items()):
            if error.reason == "invalid":
                raise RowError(place.format(row + 1) + error.cause, error.remedy)
        if self._limit.overflow == "error" and (len(fitted.too_long) or len(fitted.shortened)):
            raise TokenmillError(
                f"a sample has more than {self._limit.max_length:,} tokens",
                "Raise max_length, or choose another overflow.",
            )
        return fitted.samples

    def _spot_check(self, records: Mapping[int, Record], samples: Samples, place: str) -> None:
        rows = list(records)[-(self._rows_seen + 1) % CHECK_ONE_IN :: CHECK_ONE_IN]
        self._rows_seen += len(records)
        if (row := spot_check(self._labeller, records, samples, rows, self._rows_seen)) is not None:
            raise TokenmillError(
                place.format(row + 1) + "the Rust core and the reference labeller disagree",
                "Please report it, with that row. tokenmill.build falls back on the reference.",
            )


def _listed(ids: Any) -> list[int]:
    """A new list, from any sequence, NumPy array or tensor."""
    listed = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(listed, str | bytes | Mapping) or not isinstance(listed, Iterable):
        raise UsageError(
            f"ids must be a sequence of token ids, not {type(listed).__name__}",
            "Pass a list, an array or a tensor of one dimension.",
        )
    return list(listed)


def _rows_of(batch: Mapping[str, Sequence[Any]], reading: Reading) -> list[object]:
    if any(isinstance(column, str | Mapping) for column in batch.values()):
        raise UsageError("this is one row, not a batch", "Call dataset.map with batched=True.")
    rows: list[object] = []
    for part in map(read, cut(find(rows_of_batch(batch), reading)[0])):
        for line, detail in part.invalid:
            raise RowError(f"row {len(rows) + line} of the batch: {detail}")
        rows += part.values
    return rows


def _following(batch: Any, rows: list[int], count: int) -> dict[str, list[Any]]:
    """Make the batch's other columns follow their rows, where some were split or dropped.

    `Dataset.map` takes the columns that it keeps from its own batch, and would not remove any that
    we returned. A plain dict may be the caller's, and is misread only if the lengths still agree.
    """
    is_the_datasets = hasattr(batch, "keys_to_format")
    if rows == list(range(count)) or not (is_the_datasets or len(rows) == count):
        return {}
    columns = {name: [values[row] for row in rows] for name, values in batch.items()}
    if not is_the_datasets:
        return columns
    batch.update(columns)
    return {}


def _lists(tokens: Tokens) -> tuple[list[list[int]], list[list[int]]]:
    bounds, labels = list(pairwise(tokens.offsets.tolist())), tokens.labels()
    return [tokens.ids[a:b].tolist() for a, b in bounds], [labels[a:b].tolist() for a, b in bounds]
