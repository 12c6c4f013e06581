"""--sample-multiple pads each sample of a packed row, and changes nothing that is trained."""

import json
import random
from itertools import pairwise

import pyarrow as pa
import pytest
from output.trainers.chats import PACKED
from pyarrow import parquet
from transformers import AutoTokenizer

import tokenmill
from support.tiny import write_jsonl


def spans_of(built):
    """Each row's spans as (ids, labels), read with pyarrow alone."""
    for path in sorted(built.folder.glob("train/data-*")):
        is_parquet = path.suffix == ".parquet"
        table = parquet.read_table(path) if is_parquet else pa.ipc.open_stream(path).read_all()
        for row in table.to_pylist():
            ids = row.get("input_ids") or row["tokens"]
            if is_parquet:
                starts, trained = row["seq_start_id"], [0, *row["loss_mask"][:-1]]
                labels = [id_ if flag else -100 for id_, flag in zip(ids, trained, strict=True)]
            elif lengths := row.get("seq_lengths"):
                starts, labels = [sum(lengths[:n]) for n in range(len(lengths))], row["labels"]
            else:
                positions, labels = row.get("position_ids") or row["input_pos"], row["labels"]
                starts = [at for at, position in enumerate(positions) if position == 0]
            yield [(ids[a:b], labels[a:b]) for a, b in pairwise([*starts, len(ids)])]


@pytest.mark.parametrize("multiple", [3, 16])
@pytest.mark.parametrize(
    "trainer", ["trl", "transformers", "llamafactory", "torchtune", "megatron-bridge"]
)
def test_each_span_is_its_sample_and_the_least_padding(build, samples, trainer, multiple):
    built = build(trainer=trainer, sample_multiple=multiple, **PACKED)
    eos, room = max(samples[0]["input_ids"]), 0
    for spans, chats in zip(spans_of(built), built.chats_by_row(), strict=True):
        for span, chat in zip(spans, chats, strict=False):
            ids, labels = (list(samples[chat][name]) for name in ("input_ids", "labels"))
            while (len(ids) - (trainer == "megatron-bridge")) % multiple:
                ids.append(eos)
                labels.append(-100)
            assert span == (ids, labels)
            room += len(ids)
        assert len(spans) >= len(chats)
        assert all(len(ids) % multiple == 0 for ids, _ in spans[len(chats) :])
        assert sum(len(ids) for ids, _ in spans) <= 96

    report, audit = built.report, tokenmill.check(built=built.folder)
    tokens = sum(len(sample["input_ids"]) for sample in samples)
    trained = sum(label != -100 for sample in samples for label in sample["labels"])
    assert (report.samples, report.tokens, report.trained_tokens) == (10, tokens, trained)
    assert report.fill == tokens / (96 * report.splits["train"].rows)
    assert report.splits["train"].fewest_rows == -(-room // 96)
    assert (audit.tokens, audit.trained_tokens, audit.warnings) == (tokens, trained, [])


@pytest.mark.parametrize("seed", range(12))
def test_any_texts_fit_their_rows_and_lose_no_token(build, base_model, tmp_path, seed):
    draw = random.Random(seed)
    trainer, overflow = [("trl", "split"), ("trl", "wrap"), ("megatron-bridge", "split")][seed % 3]
    multiple = draw.randint(2, 9)
    length = multiple * draw.randint(3, 6)
    texts = ["".join(draw.choices("0123456789", k=draw.randint(1, 90))) for _ in range(40)]
    built = build(
        write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in texts]),
        trainer=trainer,
        pack=True,
        max_length=length,
        sample_multiple=multiple,
        overflow=overflow,
    )
    tokenizer = AutoTokenizer.from_pretrained(built.folder / "tokenizer")
    found = [[] for _ in texts]
    for spans, lines in zip(spans_of(built), built.chats_by_row(), strict=True):
        assert sum(len(ids) for ids, _ in spans) <= length
        for (ids, labels), line in zip(spans, lines, strict=True):
            assert (len(ids) - (trainer == "megatron-bridge")) % multiple == 0
            found[line] += [ids[0], *(label for label in labels if label != -100)]
    for ids, text in zip(found, texts, strict=True):
        wanted = [*tokenizer.encode(text), tokenizer.eos_token_id]
        # A piece that would be only the EOS has nothing to train, and may be left out.
        assert sorted(ids) in (sorted(wanted), sorted(wanted[:-1]))
    assert built.report.tokens == sum(map(len, found))
    assert tokenmill.check(built=built.folder).warnings == []


def test_the_audit_does_not_take_padding_for_an_untrained_stop_token(build):
    built = build(train_on="all", sample_multiple=8, **PACKED)
    assert tokenmill.check(built=built.folder).warnings == []


def test_a_sample_that_its_padding_would_push_over_the_limit_is_too_long(build, samples):
    lengths = [len(sample["input_ids"]) for sample in samples]
    length = next(n for n in sorted(lengths, reverse=True) if n % 2 == 0 and n > min(lengths))
    limit = {"max_length": length, "overflow": "drop"}
    built = build(trainer="megatron-bridge", pack=True, sample_multiple=2, **limit)
    dropped = map(json.loads, (built.folder / "dropped.jsonl").read_text().splitlines())
    assert [(drop["line"], drop["reason"]) for drop in dropped] == [
        (line, "too_long") for line, own in enumerate(lengths, 1) if own >= length
    ]
