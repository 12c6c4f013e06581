import json

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from support.tiny import TINY_MODEL
from tokenmill._tokenizer.decoder import Decoder

TINY = Tokenizer.from_file(str(TINY_MODEL / "tokenizer.json"))


def read(tokenizer, ids, trained=None, **options):
    flags = np.zeros(len(ids), bool) if trained is None else np.array(trained)
    return Decoder(tokenizer.to_str().encode()).passage(np.array(ids), flags, **options).stretches


def test_byte_level_tokens_spell_every_byte():
    text = "".join(map(chr, range(0x900))) + "自転車🚲"
    ids = TINY.encode(text, add_special_tokens=False).ids
    assert [stretch.text for stretch in read(TINY, ids)] == [text]


def test_sentencepiece_spaces_and_bytes_are_read():
    pieces = ["<unk>", "▁Hi", "▁", "<0xE8>", "<0x87>", "<0xAA>"]
    tokenizer = Tokenizer(models.Unigram([(piece, 0.0) for piece in pieces], 0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    assert read(tokenizer, [1, 2, 3, 4, 5])[0].text == " Hi 自"


def test_a_vocabulary_out_of_order_and_full_of_quotes_is_read():
    vocabulary = {'"': 0, "\\": 1, '\\":': 7, "b": 2}
    decoder = Decoder(json.dumps({"model": {"vocab": vocabulary}}).encode())
    assert [decoder.bytes_of(id_).decode() for id_ in vocabulary.values()] == list(vocabulary)


def test_word_pieces_are_joined():
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "bi": 1, "##ke": 2}, unk_token="[UNK]"))
    assert read(tokenizer, [1, 2, 1, 77])[0].text == " bike bi<no token 77>"


def test_a_character_that_straddles_the_start_of_training_is_trained_whole():
    ids = TINY.encode("a🚲", add_special_tokens=False).ids
    stretches = read(TINY, ids, np.arange(len(ids)) >= 2)
    assert [(stretch.text, stretch.trained) for stretch in stretches] == [("a", 0), ("🚲", 1)]


@pytest.mark.parametrize("turns", [1, 500])
def test_an_abridged_passage_keeps_both_ends_and_no_half_character(turns):
    text = "First" + ("🚲" * (5000 // turns) + "<|im_end|>") * turns + "last"
    stretches = read(TINY, TINY.encode(text, add_special_tokens=False).ids, longest=101)
    shown = "".join(stretch.text for stretch in stretches)
    assert (shown[:5], shown[-14:]) == ("First", "<|im_end|>last")
    assert [stretch.kind for stretch in stretches].count("gap") == 1
    assert len(shown) < 1000
    assert "\ufffd" not in shown
