"""Rows that are already tokens."""

import datasets
import numpy as np
import pytest

from support.tiny import TINY_MODEL, chat, read_dropped, read_origins, read_rows
from tokenmill import ChatTokenizer, TokenmillError

IDS, LABELS = [5, 6, 7, 8], [-100, -100, 7, 8]


@pytest.mark.parametrize(
    "row",
    [
        {"input_ids": IDS, "labels": LABELS},
        {"input_ids": IDS, "loss_mask": [0, 0, 1, 1], "logprobs": [-0.1], "reward": 1},
        {"token_ids": str(IDS), "completion_mask": [False, 0.0, 1.0, True]},
        {"input_ids": IDS, "labels": [-100, 6, 7, 8], "loss_mask": [1, 0, 1, 1], "text": "Shown"},
        {"input_ids": [0, *IDS], "labels": [0, *LABELS], "attention_mask": [0, 1, 1, 1, 1]},
    ],
)
def test_ids_are_written_as_they_were_given(built, row):
    assert read_rows(built([row])[1]) == [{"input_ids": IDS, "labels": LABELS}]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({}, "--train-on all"),
        ({"labels": [-100, 7, 8, -100]}, "not shifted"),
        ({"loss_mask": [1, 1]}, "2 values for 4 tokens"),
        ({"loss_mask": [0, 0, 2, 1]}, "other than 0 and 1"),
        ({"input_ids": [5, 10**6], "loss_mask": [0, 1]}, "the model has only"),
        ({"input_ids": [5, -1], "loss_mask": [0, 1]}, "-1 is not a token's id"),
        ({"input_ids": [5, 2**70], "loss_mask": [0, 1]}, "whole numbers"),
        ({"input_ids": [[5], [6, 7]], "loss_mask": [0, 1]}, "whole numbers"),
        ({"labels": LABELS, "position_ids": [0, 1, 0, 1]}, "several packed samples"),
        ({"labels": LABELS, "seq_lengths": [2, 2]}, "several packed samples"),
    ],
)
def test_a_row_that_might_train_wrongly_is_refused(built, row, words):
    with pytest.raises(TokenmillError, match=words):
        built([{"input_ids": IDS} | row])


def test_train_on_all_needs_no_mask(built):
    assert read_rows(built([{"input_ids": IDS}], train_on="all")[1])[0]["labels"] == IDS


def test_tokens_are_mixed_and_packed_as_their_chats_would_be(built):
    chats = [chat(f"Question {n}?", "An answer. " * (n % 4 + 1)) for n in range(30)]
    tokens, options = (
        datasets.load_from_disk(built(chats)[1])["train"],
        {"max_length": 128, "pack": True},
    )
    other = {"path": [chat("Other?", "Yes.")], "repeat": 3}
    outputs = [built(None, sources=[{"path": own}, other], **options)[1] for own in (chats, tokens)]
    assert read_rows(outputs[0]) == read_rows(outputs[1])


def test_rollouts_of_one_prompt_are_held_out_together(built):
    rows = [
        {"input_ids": np.array([9, 10 + n // 4, 50 + n]), "loss_mask": [0, 0, 1]} for n in range(40)
    ]
    _, output = built(iter(rows), validation=0.3)
    prompts = [
        {row["input_ids"][1] for row in read_rows(output, s)} for s in ("train", "validation")
    ]
    assert prompts[1] and prompts[0].isdisjoint(prompts[1])


def test_exclude_reads_the_text_of_tokens(built):
    question = "Which port on the west coast has the highest tide of all in the spring of the year?"
    samples = [
        ChatTokenizer(TINY_MODEL).encode(chat(q, "Oban.")["messages"])[0] for q in (question, "Hi")
    ]
    rows = [{"input_ids": list(s.input_ids), "labels": list(s.labels)} for s in samples]
    _, output = built(rows, exclude=[[{"question": question}]])
    assert [(row["line"], row["reason"]) for row in read_dropped(output)] == [(1, "excluded")]


def test_a_long_row_is_dropped_and_listed(built):
    rows = [{"input_ids": IDS * n, "labels": LABELS * n} for n in (1, 9)]
    report, output = built(rows, max_length=8)
    assert (report.dropped, [o["line"] for o in read_origins(output)]) == ({"too_long": 1}, [1])


def test_a_chats_own_columns_win_over_tokens_beside_them(built):
    report, _ = built([chat("Q", "A") | {"input_ids": IDS, "labels": LABELS}])
    assert report.sources[0].schemas == ["messages"]
