"""Labels one block's chats and pairs that have images."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tokenmill._base.chat import Chat, Pair, Record
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Extras, Flags, Ids, Numbers, Tokens, offsets_of
from tokenmill._config.settings import Limit
from tokenmill._labelling.labeller import Labeller, check_trained_whole
from tokenmill._labelling.preferences import label_preferences
from tokenmill._labelling.reference import label_chat
from tokenmill._labelling.samples import Samples
from tokenmill._tokenizer.images.files import decode_image
from tokenmill._tokenizer.images.processor import TOKEN_TYPES, Processor


def chats_with_images(records: Mapping[int, Record]) -> dict[int, Chat]:
    """Find the rows with images. A pair has them in its prompt, so one side stands for both."""
    return {
        row: chat
        for row, record in records.items()
        if type(chat := record.chosen if type(record) is Pair else record) is Chat
        and chat.has_images()
    }


def _aligned(
    ours: Tokens, markers: Numbers, ids: Ids, spans: Numbers, decode: Callable[[list[int]], str]
) -> Flags:
    """Carry our labels over to the processor's `ids`.

    Our ids have one token for each image, at `markers`. The processor's have all of an image's
    tokens, at `spans`. The text between images must be the same in both.
    """
    trained = np.zeros(len(ids), np.bool_)
    own_texts = map(slice, [0, *(markers + 1)], [*markers, None])
    texts = map(slice, [0, *spans[:, 1]], [*spans[:, 0], None])
    for own, at in zip(own_texts, texts, strict=True):
        a, b, flags = ours.ids[own], ids[at], ours.trained[own]
        head = _shared(a, b)
        tail = _shared(a[head:][::-1], b[head:][::-1])
        lost, gained = slice(head, len(a) - tail), slice(head, len(b) - tail)
        # Only whitespace beside an image may merge with what the processor put there.
        differing = decode(a[lost].tolist()) + decode(b[gained].tolist())
        if differing.strip() or (flags[lost].any() and not ours.trained.all()):
            raise RowError(
                f"the processor encodes its text differently, at {differing[:40]!r}, so its "
                "labels are not certain",
                "If the text spells a special token, take that out.",
            )
        trained[at][:head] = flags[:head]
        trained[at][len(b) - tail :] = flags[len(a) - tail :]
    return trained


def _shared(a: Ids, b: Ids) -> int:
    size = min(len(a), len(b))
    return int(np.append(a[:size] != b[:size], True).argmax())


class _ImageSample(NamedTuple):
    tokens: Tokens
    images: list[str]
    # Each line has an image's first token, and the one after its last.
    spans: Numbers
    token_types: dict[str, list[int]]


class ImageLabeller:
    """`read` takes a row and an image's path, URL or bytes, and gives its hash and its bytes."""

    def __init__(
        self,
        labeller: Labeller,
        processor: Callable[[], Processor],
        read: Callable[[int, str | bytes], tuple[str, bytes]],
        limit: Limit,
    ) -> None:
        self._labeller, self._processor = labeller, processor
        self._read, self._limit = read, limit
        self._made: dict[int, list[_ImageSample]] = {}

    def label(self, records: Mapping[int, Record]) -> Samples:
        chats = chats_with_images(records)
        plain = {row: record for row, record in records.items() if row not in chats}
        parts = [self._labeller.label(plain)]
        for row, chat in chats.items():
            try:
                if isinstance(record := records[row], Pair):
                    parts.append(self._label_pair(row, record))
                else:
                    parts.append(self._label_one(row, chat))
            except RowError as error:
                parts.append(Samples.none({row: error}))
        return Samples.merge(parts)

    def extras(self, samples: Samples) -> list[Extras]:
        """List the images that each sample still shows, now that it may have been cut."""
        found = []
        for number, row in enumerate(samples.rows.tolist()):
            ids = samples.tokens.sample(number).ids
            own = (
                s for s in self._made.get(row, ()) if np.array_equal(s.tokens.ids[: len(ids)], ids)
            )
            if (sample := next(own, None)) is None:
                found.append(Extras())
                continue
            images = sample.images[: int((sample.spans[:, 1] <= len(ids)).sum())]
            types = {name: values[: len(ids)] for name, values in sample.token_types.items()}
            found.append(Extras(images=tuple(images), token_types=types))
        return found

    def _label_pair(self, row: int, pair: Pair) -> Samples:
        check_trained_whole(pair, self._labeller.labelling)
        # Sides have numbers of their own, which must not be mixed up with this block's rows.
        of_sides = ImageLabeller(
            self._labeller, self._processor, lambda _, source: self._read(row, source), self._limit
        )
        labelled = label_preferences(
            {row: pair}, of_sides.label, self._labeller.has_chat_format, False
        )
        if not labelled.refused:
            [chosen], [rejected] = of_sides._made.values()
            ends = labelled.tokens.sides().lengths.tolist()
            types = {
                name: values[: ends[0]] + rejected.token_types[name][: ends[1]]
                for name, values in chosen.token_types.items()
            }
            self._made[row] = [chosen._replace(tokens=labelled.tokens, token_types=types)]
        return labelled

    def _label_one(self, row: int, chat: Chat) -> Samples:
        processor = self._processor()
        images = [self._load(row, source) for source in chat.images()]
        if processor.takes_suffix and not self._labeller.templates:
            samples = [self._as_prefix_and_suffix(chat, images)]
            ours = Samples(samples[0].tokens, np.array([row]), [(1,)])
        else:
            # `--verify` passes over these rows, so they take the reference labeller in any case.
            adapted = self._labeller.prepare(chat)
            rendered = label_chat(adapted.template, adapted.chat, self._labeller.labelling)
            ours = self._labeller.as_given(self._labeller.encode({row: rendered}), {row: adapted})
            if ours.refused:
                return ours
            texts = [sample.text for sample in rendered[0]]
            samples = [
                self._expanded(ours.tokens.sample(n), t, images) for n, t in enumerate(texts)
            ]
            if len(samples[-1].images) < len(images):
                raise RowError(
                    "the chat template leaves out an image", "Use the model's own template."
                )
        for sample in samples:
            self._check_not_cut(sample)
        self._made.setdefault(row, []).extend(samples)
        return ours.with_tokens(Tokens.join([sample.tokens for sample in samples]))

    def _load(self, row: int, source: str | bytes | None) -> tuple[str, Any]:
        if source is None:
            raise RowError("an image part has no image", 'Give it one, or add an "images" column.')
        digest, content = self._read(row, source)
        picture, suffix = decode_image(content)
        return f"{digest}.{suffix}", picture

    def _expanded(self, ours: Tokens, text: str, images: list[tuple[str, Any]]) -> _ImageSample:
        processor = self._processor()
        tokenizer = processor.loaded.tokenizer
        markers = np.flatnonzero(ours.ids == tokenizer.convert_tokens_to_ids(processor.image_token))
        if not len(markers):
            return _ImageSample(ours, [], np.empty((0, 2), np.int64), {})
        if len(markers) > len(images) or len(markers) != text.count(processor.image_token):
            raise RowError(
                f"the text has {processor.image_token} where there is no image", "Take it out."
            )
        sample = self._process(text, images[: len(markers)])
        trained = _aligned(ours, markers, sample.tokens.ids, sample.spans, tokenizer.decode)
        return sample._replace(tokens=Tokens(sample.tokens.ids, trained, sample.tokens.offsets))

    def _as_prefix_and_suffix(self, chat: Chat, images: list[tuple[str, Any]]) -> _ImageSample:
        if [m.role for m in chat.messages] != ["user", "assistant"] or chat.tools:
            raise RowError(
                "a model with no chat template takes one question and its answer", "Split the chat."
            )
        question, answer = ("".join(m.content or "") for m in chat.messages)
        if self._labeller.spells_special_token(f"{question} {answer}"):
            raise RowError("the text beside an image spells a special token", "Take it out.")
        if not (answer and chat.messages[1].train):
            raise RowError("no token of it is trained", reason="nothing_to_train")
        prefix = self._processor().image_token * len(images) + question
        sample = self._process(prefix, images, suffix=answer)
        trained = np.array(sample.token_types["token_type_ids"]) == 1
        return sample._replace(tokens=Tokens(sample.tokens.ids, trained, sample.tokens.offsets))

    def _process(self, text: str, images: list[tuple[str, Any]], **options: Any) -> _ImageSample:
        made = self._processor()(
            text,
            [picture for _, picture in images],
            add_special_tokens=False,
            return_offsets_mapping=True,
            return_text_replacement_offsets=True,
            **options,
        )
        replaced = made.get("text_replacement_offsets", [[]])[0]
        if len(replaced) != len(images) or "offset_mapping" not in made:
            raise RowError("the processor does not say where each image's tokens are")
        ids = np.array(made["input_ids"][0], np.uint32)
        starts, ends = np.array(made["offset_mapping"][0]).T
        spans = []
        for start, end in (entry["new_span"] for entry in replaced):
            inside = np.flatnonzero((starts < end) & (ends > start))
            # A suffix's offsets restart at 0, so later matches are its tokens and not the image's.
            spans.append(
                (inside[0], inside[0] + (inside - inside[0] == np.arange(len(inside))).sum())
            )
        tokens = Tokens(ids, np.zeros(len(ids), np.bool_), offsets_of([len(ids)]))
        types = {name: list(map(int, made[name][0])) for name in TOKEN_TYPES if name in made}
        return _ImageSample(tokens, [name for name, _ in images], np.array(spans), types)

    def _check_not_cut(self, sample: _ImageSample) -> None:
        limit, length = self._limit.max_length, len(sample.tokens.ids)
        if limit is None or length <= limit or not sample.images:
            return
        is_inside = ((sample.spans[:, 0] < limit) & (limit < sample.spans[:, 1])).any()
        if self._limit.overflow == "split" or (self._limit.overflow == "cut" and is_inside):
            raise RowError(
                f"it has {length:,} tokens, and the limit of {limit:,} would part an image from "
                "its text or cut through it",
                reason="too_long",
            )
