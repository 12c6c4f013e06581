"""The replacement for TeleChat's script, checked with sentencepiece and torch."""

import json
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import sentencepiece
import torch
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from sentencepiece import sentencepiece_model_pb2

from support.real_models import maxtext_file
from tokenmill._base import core
from tokenmill._tokenizer.encoding import Encoder
from tokenmill.compat import telechat
from tokenmill.compat._telechat.cycle import fill_rows
from tokenmill.compat._telechat.tokenizer import load_tokenizer
from tokenmill.compat._telechat.torch_file import write_torch_rows

END, PAD, USER, BOT = 2, 3, 4, 5


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Laid out as TeleChat's is: SentencePiece with role pieces, and code that must not run."""
    folder = tmp_path_factory.mktemp("telechat")
    text = folder / "text.txt"
    text.write_text("".join(f"one two three four row {n} 你好\n" for n in range(300)))
    sentencepiece.SentencePieceTrainer.train(
        input=text,
        model_prefix=folder / "tokenizer",
        model_type="bpe",
        vocab_size=330,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        eos_piece="<_end>",
        pad_piece="<_pad>",
        pad_id=PAD,
        user_defined_symbols=["<_user>", "<_bot>"],
        minloglevel=2,
    )
    config = {
        "auto_map": {"AutoTokenizer": ["own_code.OwnTokenizer", None]},
        "tokenizer_class": "OwnTokenizer",
        "eos_token": "<_end>",
        "pad_token": "<_pad>",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "own_code.py").write_text("raise SystemExit('the code ran')")
    return folder


@pytest.fixture(scope="module")
def pieces(model):
    return sentencepiece.SentencePieceProcessor(str(model / "tokenizer.model"))


@pytest.fixture
def process(model, tmp_path, monkeypatch):
    """Each keyword is a flag. Returns each file's rows."""
    monkeypatch.chdir(tmp_path)

    def run(files, weights=None, **flags):
        for name, rows in files.items():
            (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        (tmp_path / "mix.json").write_text(json.dumps(weights or dict.fromkeys(files, 1.0)))
        usual = {"data_path": "mix.json", "data_output_path": "out", "tokenizer_path": model}
        usual |= {"num_samples": 1, "process_method": "single", "max_seq_len": 64}
        telechat.main([f"--{name}={value}" for name, value in (usual | flags).items()])
        return [torch.load(f, weights_only=True) for f in sorted((tmp_path / "out").iterdir())]

    return run


def numbered(word, count):
    return [{"input": word, "output": f"row {number}"} for number in range(count)]


def samples_in(rows):
    """Assumes that each sample has one turn."""
    for row in rows:
        ids = row["input_ids"].tolist()
        starts = [place for place, id_ in enumerate(ids) if id_ == USER]
        yield from (tuple(ids[a:b]) for a, b in pairwise([*starts, len(ids)]))


@pytest.mark.parametrize(
    ("row", "texts"),
    [
        ({"input": "one", "output": "two"}, ["one", "two"]),
        ({"input": "<_user>one", "output": "<_bot>two"}, ["one", "two"]),
        ({"input": "<_user>one<_bot>two<_user>你好", "output": 4}, ["one", "two", "你好", "4"]),
        ({"input": " one\n\n🙂 ", "output": "", "id": 7}, [" one\n\n🙂 ", ""]),
    ],
)
def test_a_turn_is_role_ids_around_texts_as_sentencepiece_encodes_them(process, pieces, row, texts):
    sample = []
    for question, answer in zip(texts[::2], texts[1::2], strict=True):
        sample += [USER, *pieces.encode(question), BOT, *pieces.encode(answer), END]
    [[made]] = process({"a.jsonl": [row]})
    padding = 64 - len(sample)
    assert made["input_ids"].tolist() == [PAD] * padding + sample
    assert made["attention_mask"].tolist() == [0] * padding + [1] * (64 - padding)
    assert made["labels"].tolist() == [-100] * padding + sample


def test_any_text_is_encoded_as_sentencepiece_does_and_by_a_native_encoder(model, pieces):
    loaded, spaces = load_tokenizer(str(model), trust_remote_code=False)
    encoder = Encoder(loaded)
    assert encoder.native() or not core.native
    fragments = st.text(max_size=5) | st.sampled_from([" ", "▁", "one", "<_user>", "\n"])

    @seed(1)
    @settings(max_examples=200, deadline=None, database=None)
    @given(st.lists(fragments, max_size=5).map("".join))
    def check(text):
        assert encoder.lists([spaces(text)]) == [pieces.encode(text)]

    check()
    assert encoder.lists([spaces("<_pad>one")]) == [[PAD, *pieces.encode("one")]]


def test_workers_share_exactly_num_samples_and_older_shards_go(process):
    files = {"a.jsonl": numbered("one", 20)}
    shards = process(files, num_samples=13, process_method="multiple")
    assert list(map(len, shards)) == [3, 3, 3, 2, 2]
    joined = torch.utils.data.ConcatDataset(shards)
    assert next(iter(torch.utils.data.DataLoader(joined, 13)))["labels"].shape == (13, 64)
    [single] = process(files, num_samples=13)
    assert list(samples_in(single)) == list(samples_in(joined))
    [reseeded] = process(files, num_samples=13, seed=1)
    assert list(samples_in(reseeded)) != list(samples_in(single))


def test_a_weight_gives_whole_copies_and_a_random_part(process, pieces):
    files = {f"{word}.jsonl": numbered(word, 200) for word in ("one", "two", "three")}
    [rows] = process(
        files, {"one.jsonl": 2.5, "two.jsonl": 0.25, "three.jsonl": 0}, num_samples=400
    )
    samples = list(samples_in(rows))
    seen = {
        word: {s for s in samples if s[1] == pieces.encode(word)[0]}
        for word in ("one", "two", "three")
    }
    assert (len(seen["one"]), len(seen["three"])) == (200, 0)
    assert 30 < len(seen["two"]) < 70
    first_pass = Counter(samples[:470])
    assert max(first_pass[sample] for sample in seen["one"]) == 3
    assert max(first_pass[sample] for sample in seen["two"]) == 1


def test_samples_within_ten_tokens_of_the_row_are_left_out(process, capsys):
    rows = [{"input": "one", "output": " ".join(["two"] * count)} for count in (49, 50)]
    [made] = process({"a.jsonl": rows}, num_samples=4)
    assert {len(sample) for sample in samples_in(made)} == {53}
    assert "2 samples, 1 left out" in capsys.readouterr().err


def test_role_and_pad_ids_come_from_the_tokenizer(process, folder_of):
    roles = {"user_token": "<unk>", "bot_token": "<s>", "end_token": "</s>"}
    files = {"a.jsonl": [{"input": "<unk>Hello", "output": "one two</s>"}]}
    [[row]] = process(files, tokenizer_path=folder_of("llama2"), max_seq_len=17, **roles)
    assert row["input_ids"].tolist() == [2] * 11 + [0, 15043, 1, 697, 1023, 2]


@pytest.mark.peers
@pytest.mark.parametrize("whole", [["\n", "f(x"], ["▁#▁"]])
def test_a_real_sentencepiece_file_behind_custom_code_gives_its_own_ids(
    process, model, tmp_path, whole
):
    folder = shutil.copytree(model, tmp_path / "real")
    proto = sentencepiece_model_pb2.ModelProto.FromString(
        maxtext_file("tokenizer.llama2").read_bytes()
    )
    for piece in ("<_user>", "<_bot>", "<_end>", "<_pad>", *whole):
        proto.pieces.add(piece=piece, type=4)
    (folder / "tokenizer.model").write_bytes(proto.SerializeToString())
    encode = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model")).encode
    texts = [
        f"{' ' * (n % 4)}def f(x):\n{' ' * (n % 19)}return {n}  # 你好 🙂 " * 9 for n in range(3000)
    ]
    files = {"a.jsonl": [{"input": text, "output": text[::-1]} for text in texts]}
    expected = {(32000, *encode(t), 32001, *encode(t[::-1]), 32002) for t in texts}
    [rows] = process(files, tokenizer_path=folder, max_seq_len=600, num_samples=3000)
    assert {
        tuple(row["input_ids"][row["attention_mask"] == 1].tolist()) for row in rows
    } == expected


GOOD = {"input": "one", "output": "two"}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([GOOD], {"weights": {"gone.jsonl": 1}}, "gone.jsonl: no such file"),
        ([GOOD], {"weights": {"a.jsonl": -1}}, 'mix.json: the weight of "a.jsonl" is -1'),
        ([GOOD], {"weights": {"a.jsonl": "1"}}, "A weight is a number"),
        ([GOOD], {"weights": {"a.jsonl": 0}}, "every weight is 0"),
        ([GOOD], {"weights": {"a.jsonl": 1e-12}}, "no row was drawn"),
        ([GOOD], {"weights": {"a.jsonl": 1e12}}, "over a billion"),
        ([GOOD], {"weights": ["a.jsonl"]}, "Write a JSON object"),
        ([GOOD], {"data_path": "gone.json"}, "gone.json: no such file"),
        ([GOOD], {"bot_token": "<_robot>"}, "--bot_token <_robot> is not in the vocabulary"),
        ([GOOD], {"num_samples": 0}, "--num_samples cannot be 0"),
        ([GOOD], {"data_output_path": "a.jsonl"}, "a.jsonl cannot be written"),
        ([], {}, "a.jsonl: the file is empty"),
        ([GOOD | {"input": "one " * 99}], {}, "a.jsonl: no row can be used"),
        ([GOOD, {"input": "one"}], {}, 'a.jsonl:2: the row has no "output"'),
        ([GOOD, GOOD | {"output": None}], {}, 'a.jsonl:2: "output" is missing'),
        ([GOOD | {"input": "a<_user>b"}], {}, "a.jsonl:1: the <_user> and <_bot> markers do not"),
        ([GOOD | {"input": "a<_end>b"}], {}, "a.jsonl:1: <_end> stands in the middle"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(
    process, refusal, tmp_path, rows, options, message
):
    assert message in refusal(process, {"a.jsonl": rows}, **options)
    assert not (tmp_path / "out").exists()


def test_the_command_takes_the_originals_flags(command, model, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(GOOD))
    (tmp_path / "mix.json").write_text(json.dumps({str(tmp_path / "a.jsonl"): 1}))
    flags = ["--data_path", tmp_path / "mix.json", "--tokenizer_path", model, "--num_samples", 2]
    flags += ["--process_method", "multiple", "--data_output_path", tmp_path / "out"]
    done = command("telechat", *flags, "--gradient_checkpointing_use_reentrant")
    assert done.returncode == 0, done.stderr
    shards = [torch.load(tmp_path / "out" / f"train_data_{number}.pt") for number in range(5)]
    assert [len(row["labels"]) for shard in shards for row in shard] == [512, 512]
    refused = command("telechat", *flags, "--max_seq_len", 5)
    assert (refused.returncode, refused.stderr) == (
        2,
        "error: --max_seq_len cannot be 5\n  Give 14 or more.\n",
    )


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(st.integers(1, 20), min_size=1, max_size=12), st.integers(1, 30))
def test_rows_keep_to_their_size_and_each_pass_uses_every_sample_once(lengths, rows):
    count = len(lengths)
    layout = fill_rows(
        np.arange(count), np.array(lengths, np.int32), 20, rows, np.random.default_rng(0)
    )
    assert len(layout) == rows
    assert (layout.row_lengths() <= 20).all()
    assert (layout.row_lengths() > 0).all()
    for start in range(0, len(layout.samples), count):
        one_pass = layout.samples[start : start + count].tolist()
        assert len(set(one_pass)) == len(one_pass)


def test_rows_are_nearly_full_and_copies_rarely_share_one():
    random = np.random.default_rng(0)
    examples = np.tile(np.arange(1000), 3)
    lengths = random.integers(10, 400, 1000, np.int32)[examples]
    layout = fill_rows(examples, lengths, 512, 1000, random)
    assert layout.row_lengths().mean() > 0.95 * 512
    rows = np.split(layout.samples, layout.offsets[1:-1])
    assert sum(len(set(row)) < len(row) for row in rows) < 20


@pytest.mark.parametrize(
    "options", [{"weights_only": True}, {"weights_only": False}, {"mmap": True}]
)
def test_torch_loads_the_file_that_we_write_without_it(tmp_path, options):
    first, second = np.arange(6).reshape(2, 3), np.array([[1 << 40, -100, 0]])
    write_torch_rows(tmp_path / "a.pt", [{"a": matrix, "b": -matrix} for matrix in (first, second)])
    rows = torch.load(tmp_path / "a.pt", **options)
    assert [row["a"].tolist() for row in rows] == [[0, 1, 2], [3, 4, 5], [1 << 40, -100, 0]]
    assert [row["b"].tolist() for row in rows] == [[0, -1, -2], [-3, -4, -5], [-1 << 40, 100, 0]]
