"""The dataset and the collator of tokenmill.torch."""

import pickle
import subprocess
import sys

import datasets
import pytest
import torch
from output.trainers.chats import CHATML, CHATS, PACKED, write_chats
from output.trainers.tiny_llama import row_losses, tiny_llama
from torch.utils.data import DataLoader

from tokenmill import ChatTokenizer, TokenmillError
from tokenmill.torch import Collator, Dataset

OUTPUTS = [
    {"trainer": "trl"},
    {"trainer": "transformers", "pad": "left", "max_length": 96},
    {"trainer": "trl", **PACKED},
    {"trainer": "trl", "pad": "left", **PACKED},
    {"trainer": "transformers", **PACKED},
    {"trainer": "llamafactory", **PACKED},
    {"trainer": "llamafactory", "pad": "left", **PACKED},
    {"trainer": "axolotl", "pad": "right", "max_length": 96},
    {"trainer": "torchtune", "pad": "right", "max_length": 96},
    {"trainer": "torchtune", **PACKED},
]
FORMATS = {
    "arrow": {},
    "parquet": {"format": "parquet"},
    "jsonl": {"format": "jsonl"},
    "megatron": {"trainer": "megatron", "train_on": "all"},
}
every_format = pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)


def as_lists(columns):
    return {key: v.tolist() if torch.is_tensor(v) else v for key, v in columns.items()}


@pytest.mark.parametrize("settings", OUTPUTS, ids=lambda s: "-".join(map(str, s.values())))
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_any_output_gives_the_losses_of_its_samples_alone(build, losses_alone, settings, attention):
    built, model = build(**settings), tiny_llama(attention=attention)
    expected = built.sums_by_row(losses_alone)
    for rows in (Dataset(built.folder), datasets.load_from_disk(built.folder)["train"]):
        padded = Collator(pad_to_multiple_of=64)(list(rows))
        assert row_losses(model, padded) == pytest.approx(expected, rel=1e-5)
        flat = Collator(flatten=True)(list(rows))
        assert row_losses(model, flat) == pytest.approx([sum(expected)], rel=1e-5)


def test_unpacked_rows_are_padded_and_masked():
    rows = [{"input_ids": [5, 6, 7], "labels": [-100, 6, 7]}, {"input_ids": [8, 9]}]
    batch = Collator(pad_id=1, pad_to_multiple_of=4)(rows)
    assert as_lists(batch) == {
        "input_ids": [[5, 6, 7, 1], [8, 9, 1, 1]],
        "labels": [[-100, 6, 7, -100], [-100, 9, -100, -100]],
        "position_ids": [[0, 1, 2, 0], [0, 1, 0, 1]],
        "attention_mask": [[1, 1, 1, 0], [1, 1, 0, 0]],
    }
    assert {tensor.dtype for tensor in batch.values()} == {torch.int64}


def test_packed_rows_get_cumulative_lengths_and_no_mask():
    rows = [
        {"input_ids": [3, 4, 5, 6, 7], "seq_lengths": [2, 3]},
        {"input_ids": [8, 9, 2], "seq_lengths": [1, 2]},
    ]
    batch = Collator()(rows)
    assert as_lists(batch) == {
        "input_ids": [[3, 4, 5, 6, 7], [8, 9, 2, 0, 0]],
        "labels": [[-100, 4, -100, 6, 7], [-100, -100, 2, -100, -100]],
        "position_ids": [[0, 1, 0, 1, 2], [0, 0, 1, 0, 1]],
        "cu_seq_lens_q": [0, 2, 5, 6, 8, 10],
        "cu_seq_lens_k": [0, 2, 5, 6, 8, 10],
        "max_length_q": 3,
        "max_length_k": 3,
        "seq_idx": [[0, 0, 1, 1, 1], [2, 3, 3, 4, 4]],
        "use_cache": False,
    }
    assert batch["cu_seq_lens_q"].dtype == batch["seq_idx"].dtype == torch.int32


@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.parametrize("boundaries", [{"position_ids": [0, 1, 0]}, {"seq_lengths": [2, 1]}])
def test_a_collator_for_packed_rows_refuses_one_without_boundaries(boundaries, flatten):
    bare, collator = {"input_ids": [3, 4, 5]}, Collator(packed=True, flatten=flatten)
    assert collator([bare | boundaries])["cu_seq_lens_q"].tolist() == [0, 2, 3]
    with pytest.raises(TokenmillError, match=r"(?s)no position_ids.*remove_unused_columns=False"):
        collator([bare | boundaries, bare])


def test_a_flat_batch_is_what_transformers_own_flattening_gives(samples):
    from transformers import DataCollatorWithFlattening

    theirs = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)(samples)
    assert as_lists(Collator(flatten=True)(samples)) == as_lists(theirs) | {"use_cache": False}


def test_the_collator_takes_the_samples_of_a_chat_tokenizer(base_model, losses_alone):
    encoded = list(map(ChatTokenizer(base_model, **CHATML).encode, CHATS))
    for rows in (encoded, [sample for [sample] in encoded]):
        assert row_losses(tiny_llama(), Collator()(rows)) == pytest.approx(losses_alone, rel=1e-5)


@pytest.mark.parametrize("settings", [{}, PACKED, {"pad": "right", "max_length": 96}])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_batch_counts_its_trained_tokens(build, samples, settings):
    expected = sum(label != -100 for sample in samples for label in sample["labels"])
    rows, collator = Dataset(build(**settings).folder), Collator(pad_to_multiple_of=64)
    batches = DataLoader(rows, 3, collate_fn=collator, num_workers=1)
    assert sum(batch.trained_tokens for batch in batches) == expected


def test_a_first_token_is_not_counted_and_the_model_is_not_given_the_count():
    def forward(input_ids, labels, position_ids, attention_mask):
        return labels.tolist()

    batch = Collator()([{"input_ids": [5, 6, 7]}, {"input_ids": [8, 9]}])
    assert forward(**batch) == [[-100, 6, 7], [-100, 9, -100]]
    assert batch.trained_tokens == 3


@pytest.mark.parametrize("accumulation", [1, 5])
@pytest.mark.parametrize("library", ["transformers", "trl"])
def test_trainers_give_the_mean_loss_with_our_batches(
    build, mean_loss, tmp_path, library, accumulation
):
    import transformers
    import trl

    folder = build().folder
    settings = {"per_device_train_batch_size": 10 // accumulation, "max_steps": 1}
    settings |= {"gradient_accumulation_steps": accumulation, "use_cpu": True, "bf16": False}
    settings |= {"output_dir": tmp_path / "run", "save_strategy": "no", "report_to": "none"}
    make, config = {
        "transformers": (transformers.Trainer, transformers.TrainingArguments),
        "trl": (trl.SFTTrainer, trl.SFTConfig),
    }[library]
    trainer = make(
        tiny_llama(),
        config(**settings),
        Collator(),
        datasets.load_from_disk(folder)["train"],
        processing_class=transformers.AutoTokenizer.from_pretrained(folder / "tokenizer"),
    )
    assert trainer.train().training_loss == pytest.approx(mean_loss, rel=1e-5)


def test_the_collator_leaves_its_rows_unchanged():
    row = {"input_ids": torch.tensor([5, 6]), "labels": torch.tensor([5, 6])}
    Collator()([row])
    assert as_lists(row) == {"input_ids": [5, 6], "labels": [5, 6]}


@every_format
def test_rows_are_found_across_shards_and_record_batches(build, samples, monkeypatch, format):
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 120)
    monkeypatch.setattr("tokenmill._pipeline.write.shard_file._BATCH_TOKENS", 50)
    rows = Dataset(build(**format).folder)
    labels = "input_ids" if "train_on" in format else "labels"
    expected = [{"input_ids": s["input_ids"], "labels": s[labels]} for s in samples]
    assert len(rows) == 10
    assert list(map(as_lists, rows)) == expected
    assert as_lists(rows[-10]) == expected[0]


def test_megatron_files_are_read_in_the_order_of_their_sources(build, samples, tmp_path):
    order = [*range(10), 3, 1]
    files = [write_chats(tmp_path / f"s{n}.jsonl", [CHATS[c]]) for n, c in enumerate(order)]
    rows = Dataset(build(files, **FORMATS["megatron"]).folder)
    assert [row["input_ids"].tolist() for row in rows] == [samples[c]["input_ids"] for c in order]


@every_format
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_loader_worker_gives_the_same_batches(build, format):
    rows = Dataset(build(**format).folder)
    here, there = (
        list(map(as_lists, DataLoader(rows, 4, collate_fn=Collator(), num_workers=workers)))
        for workers in (0, 1)
    )
    assert len(here) == 3
    assert there == here


def test_a_pickled_dataset_holds_its_place_and_not_its_tokens(build, samples):
    pickled = pickle.dumps(Dataset(build().folder))
    assert len(pickled) < 600
    assert as_lists(pickle.loads(pickled)[9]) == samples[9]


def test_the_validation_split_is_read_by_name(build, samples):
    built = build(validation=2)
    expected = [samples[chat] for [chat] in built.chats_by_row("validation")]
    assert list(map(as_lists, Dataset(built.folder, "validation"))) == expected


def test_the_cache_files_of_datasets_are_not_taken_for_shards(build):
    folder = build().folder
    datasets.load_from_disk(folder).map(lambda row: {"length": len(row["labels"])})
    assert list(folder.glob("train/cache-*.arrow"))
    assert len(Dataset(folder)) == 10


def test_a_wrong_folder_or_split_is_named(build):
    folder = build().folder
    with pytest.raises(TokenmillError, match="train is not a tokenmill output"):
        Dataset(folder / "train")
    with pytest.raises(TokenmillError, match=r'no split "validation"\n  Known: train'):
        Dataset(folder, "validation")


def test_a_missing_shard_is_noticed(build, monkeypatch):
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 120)
    folder = build().folder
    next(folder.glob("train/data-00001-*")).unlink()
    with pytest.raises(TokenmillError, match="lacks some of its shards"):
        Dataset(folder)


@every_format
def test_a_shard_that_was_cut_short_is_noticed(build, format):
    folder = build(**format).folder
    [shard] = [*folder.glob("train/data-*"), *folder.glob("train/*.bin")]
    shard.write_bytes(shard.read_bytes()[:-30])
    with pytest.raises(TokenmillError, match=f"{shard.name} cannot be read"):
        Dataset(folder)


def test_the_collator_refuses_what_it_cannot_use():
    with pytest.raises(TokenmillError, match="no input_ids, only: messages"):
        Collator()([{"messages": []}])
    with pytest.raises(TokenmillError, match="a row is of type str"):
        Collator()({"input_ids": [5, 6]})
    with pytest.raises(TokenmillError, match="no rows"):
        Collator()([])
    with pytest.raises(TokenmillError, match="pad_id cannot be None"):
        Collator(pad_id=None)
    with pytest.raises(TokenmillError, match="pad_to_multiple_of cannot be 0"):
        Collator(pad_to_multiple_of=0)


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_without_torch_the_error_names_the_extra():
    done = python("import sys; sys.modules['torch'] = None; import tokenmill.torch")
    assert "pip install 'tokenmill[torch]'" in done.stderr


def test_it_needs_neither_transformers_nor_datasets(build):
    done = python(
        "import sys; sys.modules.update(transformers=None, datasets=None)\n"
        "from tokenmill.torch import Collator, Dataset\n"
        f"print(len(Collator()(list(Dataset({str(build().folder)!r})))['labels']))"
    )
    assert done.stdout == "10\n", done.stderr
