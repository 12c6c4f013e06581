"""Rows with no chat template: the tokenizer's usual encoding of a text, and one EOS."""

from collections.abc import Callable, Mapping
from re import Pattern

import numpy as np

from tokenmill._base.chat import Completion, Text, Tokenized
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.model import Model
from tokenmill._base.tokens import Flags, Tokens
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.rendered import Note, Rendered, RenderedSample
from tokenmill._labelling.samples import Samples


def label_plain(
    records: Mapping[int, Text | Completion],
    model: Model,
    labelling: Labelling,
    guarded: Pattern[str],
    encode: Callable[[Mapping[int, Rendered]], Samples],
) -> Samples:
    eos = "" if labelling.no_eos else model.named_tokens.get("eos_token", "")
    suffix = [] if labelling.no_eos else _suffix(model, eos)
    prefix = [] if labelling.no_bos else list(model.prefix_ids)
    bos = model.named_tokens.get("bos_token", "")
    # Where the data may spell the BOS, a text that begins with it must not get a second one.
    bos = bos if prefix[:1] == [model.token_id(bos)] and not guarded.fullmatch(bos) else ""
    train_all = labelling.train_on == "all"
    rendered: dict[int, Rendered] = {}
    empty = {}
    for row, record in records.items():
        prompt, rest = (
            ("", record.text) if isinstance(record, Text) else (record.prompt, record.completion)
        )
        prompt, rest = (prompt.removeprefix(bos), rest) if prompt else ("", rest.removeprefix(bos))
        # A text that already ends in the EOS must not get a second one.
        if text := prompt + rest.removesuffix(eos):
            trained = [(-1, 0 if train_all else len(prompt), len(text))]
            control = [token.span() for token in guarded.finditer(text)]
            notes = [Note("control_text")] if control else []
            rendered[row] = [RenderedSample(0, text, trained, control, [])], notes
        else:
            empty[row] = RowError("the text is empty", reason="nothing_to_train")
    samples = Samples.merge([encode(rendered), Samples.none(empty)])
    starts_trained = [train_all or type(records[row]) is Text for row in samples.rows.tolist()]
    return samples.with_tokens(
        _wrapped(samples.tokens, prefix, np.array(starts_trained, np.bool_), suffix)
    )


def _suffix(model: Model, eos: str) -> list[int]:
    eos_id, suffix = model.token_id(eos), list(model.suffix_ids)
    if eos_id is not None and eos_id not in suffix:
        suffix.append(eos_id)
    if not suffix:
        raise TokenmillError(
            "the model has no EOS token to end each text with",
            "Name one with --eos-token, or go without with --no-eos.",
        )
    return suffix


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


def label_tokenized(
    records: Mapping[int, Tokenized], model: Model, labelling: Labelling
) -> Samples:
    """The ids are only checked against the vocabulary, and never encoded again."""
    kept, refused = {}, {}
    for row, record in records.items():
        trained = record.trained
        if len(record.ids) and (largest := int(record.ids.max())) >= model.vocabulary_size:
            refused[row] = RowError(
                f"it has the id {largest:,}, and the model has only {model.vocabulary_size:,} ids",
                "Give --model the model whose tokenizer made the row.",
            )
            continue
        if labelling.train_on == "last" and trained.any():
            start = np.flatnonzero(np.diff(trained.view(np.int8), prepend=0) == 1)[-1]
            trained = trained & (np.arange(len(trained)) >= start)
        kept[row] = Tokens(record.ids, trained, np.array([0, len(trained)]))
    rows = np.array(list(kept), np.int64)
    return Samples(Tokens.join(list(kept.values())), rows, [()] * len(rows), refused)
