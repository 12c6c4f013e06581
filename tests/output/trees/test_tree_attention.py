"""A tree gives the loss and gradients of its samples, one at a time, under stock attention."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from output.trainers.packing.tiny_models import tiny_model
from output.trainers.tiny_llama import tiny_llama
from output.trees.oracle import error, loss_and_gradient, one_at_a_time, random_tree, samples_of
from output.trees.train import new_model, step

from support.tiny import chat, read_rows
from tokenmill import TokenmillError
from tokenmill._output import tree_attention
from tokenmill._output.tree_rows import PROVED_TYPES
from tokenmill.torch import Collator, Dataset, TreeCollator, use_tree_attention

EXACT, WRONG = 2e-4, 2e-2
ROWS = [random_tree(random.Random(seed)) for seed in range(2)]
SAMPLES = [sample for row in ROWS for sample in samples_of(row)]
EVERY_DAY = {"llama", "qwen3", "qwen3_moe", "gemma3_text", "mistral"}


def tree_error(model, rows=ROWS, samples=SAMPLES):
    loss, gradient = one_at_a_time(model, samples)
    use_tree_attention(model)
    ours = loss_and_gradient(model, [TreeCollator()(rows)])
    return max(abs(ours[0] / loss - 1), error(ours[1], gradient))


@pytest.mark.parametrize(
    "model_type",
    [
        pytest.param(n, marks=() if n in EVERY_DAY else pytest.mark.sweep)
        for n in sorted(PROVED_TYPES)
    ],
)
def test_every_type_that_is_allowed_is_exact_with_a_short_window(model_type):
    assert tree_error(tiny_model(model_type, window=5)) < EXACT


@pytest.mark.parametrize("seed", range(10))
def test_generated_trees_are_exact(seed, monkeypatch):
    monkeypatch.setattr(tree_attention, "_QUERIES_IN_A_WINDOW", 3)
    draw = random.Random(seed)
    rows = [random_tree(draw, draw.randint(1, 9)) for _ in range(draw.randint(1, 3))]
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
    config = transformers.MistralConfig(**sizes, **heads, sliding_window=draw.choice([None, 2, 7]))
    torch.manual_seed(seed)
    samples = [sample for row in rows for sample in samples_of(row)]
    assert tree_error(transformers.MistralForCausalLM(config), rows, samples) < EXACT


def test_flash_attention_is_given_what_its_documentation_asks_for(monkeypatch):
    """This stands in for the kernel, which needs a GPU. It checks our arguments, and no more."""

    def by_the_docs(q, k, v, q_ends, k_ends, most_q, most_k, *, causal, window_size, **options):
        assert (causal, most_q, most_k) == (True, q_ends.diff().max(), k_ends.diff().max())
        outputs = []
        for own in zip(
            q.split(q_ends.diff().tolist()),
            *(s.split(k_ends.diff().tolist()) for s in (k, v)),
            strict=True,
        ):
            back = torch.arange(-len(own[0]), 0)[:, None] - torch.arange(-len(own[1]), 0)
            seen = (back >= 0) & ((back <= window_size[0]) | (window_size[0] < 0))
            heads = (states.transpose(0, 1) for states in own)
            attend = torch.nn.functional.scaled_dot_product_attention
            outputs.append(attend(*heads, seen, scale=options["softmax_scale"]).transpose(0, 1))
        calls.append(window_size)
        return torch.cat(outputs)

    calls = []
    monkeypatch.setattr(tree_attention, "_flash_attention_for", lambda *_: by_the_docs)
    assert tree_error(tiny_model("gemma3_text", window=5)) < EXACT
    assert set(calls) == {(4, 0), (-1, -1)}


def test_a_model_with_tree_attention_still_takes_a_padded_batch():
    model, ids = tiny_llama(), torch.tensor([[5, 6, 7, 8]])
    batch = {"input_ids": ids, "attention_mask": torch.tensor([[0, 1, 1, 1]])}
    before = model(**batch).logits[0, 1:]
    use_tree_attention(model)
    assert torch.allclose(model(**batch).logits[0, 1:], before, atol=1e-5)


@pytest.mark.parametrize("model_type", sorted(EVERY_DAY))
def test_a_tree_batch_in_a_stock_model_is_an_error(model_type):
    with pytest.raises(TokenmillError, match="use_tree_attention"):
        tiny_model(model_type)(**TreeCollator()(ROWS))


def test_stock_collators_fail_on_trees_because_stock_attention_would_be_wrong():
    with pytest.raises(TokenmillError, match="TreeCollator"):
        Collator()(ROWS)
    model = tiny_llama()
    with pytest.raises(ValueError, match="input_ids"):
        model(**transformers.default_data_collator(ROWS[:1]))
    batch = TreeCollator()(ROWS)
    stock = {"input_ids": batch.pop("tree_ids"), **batch, "inputs_embeds": None}
    assert error(loss_and_gradient(model, [stock])[1], one_at_a_time(model, SAMPLES)[1]) > WRONG


def test_a_branch_that_does_not_repeat_a_token_is_refused():
    row = {"tree_ids": [5, 6, 7], "tree_labels": [-100, 6, 7], "depths": [0, 1, 1]}
    with pytest.raises(TokenmillError, match="not a tree"):
        TreeCollator()([row])


def test_a_target_that_two_samples_train_is_not_shared(built):
    rows = [chat("Q", "The same long answer. " * 9, system="A long rule. " * 9)] * 2
    [row] = read_rows(built(rows, max_length=512, row_length=1024, pack=True, tree=True)[1])
    assert row["depths"].count(0) == 1
    assert samples_of(row) == read_rows(built(rows)[1])


def test_a_window_that_counted_by_place_in_the_row_would_be_wrong(monkeypatch):
    def by_place(self, window):
        keys, counts = [], []
        for run, path in tree_attention.paths_of(self._depths):
            for place in run:
                keys.append(path[(path <= place) & (path > place - (window or 10**9))])
                counts.append(1)
        places = torch.cat(list(map(torch.from_numpy, keys)))
        return tree_attention._Blocks(places, counts, list(map(len, keys)))

    monkeypatch.setattr(tree_attention._Tree, "blocks", by_place)
    assert tree_error(tiny_model("mistral", window=5)) > WRONG


@pytest.mark.parametrize(
    ("model_type", "words"),
    [("lfm2", "convolutional"), ("gpt_oss", "sinks"), ("gemma2", "caps its")],
)
def test_a_model_that_would_not_be_exact_is_refused(model_type, words):
    with pytest.raises(TokenmillError, match=words):
        use_tree_attention(tiny_model(model_type))


def test_a_hybrid_would_be_wrong(monkeypatch):
    monkeypatch.setattr(tree_attention, "why_no_trees", lambda _: None)
    assert tree_error(tiny_model("lfm2")) > WRONG


@pytest.mark.parametrize("options", [{}, {"fused_lm_head": True}])
def test_a_loss_that_balances_experts_is_refused(options):
    use_tree_attention(model := tiny_model("qwen3_moe"))
    with pytest.raises(TokenmillError, match="balances experts"):
        model(**TreeCollator()(ROWS), output_router_logits=True, **options)


@pytest.fixture
def trees(built, monkeypatch):
    """Four rows of trees, and their samples as a build without --tree gives them."""
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    rows = [
        chat(f"Q{n}", "Yes. " * (n + 1), "More?", "No.", system="A long rule. " * 9)
        for n in range(8)
    ]
    sources = [{"path": rows}, {"path": [chat("Held?", "Out.")], "split": "validation"}]
    samples = read_rows(built(rows)[1])

    def build(trainer):
        longest = max(len(sample["labels"]) for sample in samples)
        for size in range(longest, 4 * longest, 8):
            options = {"max_length": longest, "row_length": size, "pack": True, "tree": True}
            report, output = built(None, sources=sources, trainer=trainer, **options)
            if len(Dataset(output)) == 4:
                assert report.tokens_saved
                return "\n".join(report.trainer_settings)
        raise AssertionError("no size gives four rows")

    return build, samples


@pytest.mark.parametrize("name", ["trl", "transformers"])
@pytest.mark.parametrize(("lora", "checkpointing"), [(False, False), (False, True), (True, True)])
def test_the_printed_lines_train_exactly(trees, tmp_path, name, lora, checkpointing):
    build, samples = trees
    batches = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    loss, gradient, trainer = step(
        build(name), tmp_path, lora, gradient_checkpointing=checkpointing, **batches
    )
    expected = one_at_a_time(new_model(lora), samples)
    assert loss == pytest.approx(expected[0], rel=EXACT)
    assert error(gradient, expected[1]) < EXACT
    assert trainer.evaluate()["eval_loss"] > 0
    trainer.save_model(tmp_path / "saved")
    assert not any("tokenmill" in file.read_text() for file in tmp_path.glob("saved/config.json"))


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["trl", "transformers"])
def test_two_ranks_train_exactly(trees, tmp_path, name):
    build, samples = trees
    batches = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 2}
    options = {"lines": build(name), "lora": True, "gradient_checkpointing": True, **batches}
    (tmp_path / "step.json").write_text(
        json.dumps(options | {"ddp_backend": "gloo", "ddp_find_unused_parameters": False})
    )
    tests = Path(__file__).parents[2]
    paths = os.pathsep.join([str(tests), *sys.path])
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run(
        [*launch, "-m", "output.trees.train", tmp_path],
        check=True,
        env=os.environ | {"PYTHONPATH": paths},
    )
    expected = one_at_a_time(new_model(lora=True), samples)
    losses, gradients = zip(*(torch.load(tmp_path / f"rank-{n}.pt") for n in (0, 1)), strict=True)
    # Each rank returns the loss of its own rows, scaled so that their mean is the step's.
    assert sum(losses) / 2 == pytest.approx(expected[0], rel=EXACT)
    for gradient in gradients:
        assert error(gradient, expected[1]) < EXACT
