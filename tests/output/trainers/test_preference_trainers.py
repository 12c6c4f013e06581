"""TRL's preference trainers, set up by the printed lines, against their own tokenization."""

from functools import partial

import datasets
import pytest
import transformers
import trl
from output.trainers.tiny_llama import tiny_llama

from support.tiny import turns, write_jsonl

PROMPTS = [turns("Sky?"), turns("Hi", "Hello.", "Grass?", system="Be brief."), turns("Snow?")]
ANSWERS = [("Blue.", "It is red."), ("Green, mostly.", "Pink."), ("White.", "Black as coal.")]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>END{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def answer(text):
    return [{"role": "assistant", "content": text}]


PAIRS = [
    {"prompt": prompt, "chosen": answer(good), "rejected": answer(bad)}
    for prompt, (good, bad) in zip(PROMPTS, ANSWERS, strict=True)
]
RATED = [
    {"prompt": pair["prompt"], "completion": pair[side], "label": side == "chosen"}
    for pair in PAIRS
    for side in ("chosen", "rejected")
]


@pytest.fixture
def both_trainers(build, tmp_path, monkeypatch):
    """Ours and TRL's own. The reference model is another, so that the loss depends on the ids."""

    def make(method, rows, after_stop):
        template = tmp_path / "chatml.jinja"
        template.write_text(CHATML.replace("END", after_stop))
        built = build(write_jsonl(tmp_path / "rows.jsonl", rows), template=template)
        config = partial(
            getattr(trl, f"{method}Config"),
            output_dir=tmp_path / "run",
            use_cpu=True,
            bf16=False,
            per_device_train_batch_size=len(rows),
            max_steps=1,
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
        )
        tiny_llama(0.1).save_pretrained(tmp_path / "reference")

        def model():
            # TRL loads the reference model from the path that the model's config names.
            made = tiny_llama()
            made.config._name_or_path = str(tmp_path / "reference")
            return made

        names = {"model": model()}
        with monkeypatch.context() as patch:
            patch.setattr(trl, f"{method}Config", config)
            exec(built.settings, names)
        theirs = getattr(trl, f"{method}Trainer")(
            model(),
            args=config(),
            processing_class=transformers.AutoTokenizer.from_pretrained(built.folder / "tokenizer"),
            train_dataset=datasets.Dataset.from_list(rows),
        )
        return names["trainer"], theirs

    return make


@pytest.mark.parametrize(("method", "rows"), [("DPO", PAIRS), ("KTO", RATED)])
def test_a_step_has_the_loss_of_trls_own_tokenization(both_trainers, method, rows):
    ours, theirs = (t.train().training_loss for t in both_trainers(method, rows, after_stop=""))
    assert ours == pytest.approx(theirs, rel=1e-6)
    untrained = {"DPO": 0.6931, "KTO": 0.5}[method]
    assert abs(ours - untrained) > 0.01


def test_trl_differs_only_by_training_what_follows_the_stop_token(both_trainers):
    ours, theirs = both_trainers("DPO", PAIRS, after_stop="{{ '\\n' }}")
    newline = ours.processing_class.encode("\n", add_special_tokens=False)
    for own, other in zip(ours.train_dataset, theirs.train_dataset, strict=True):
        assert own["prompt_ids"] == other["prompt_ids"]
        assert own["chosen_ids"] + newline == other["chosen_ids"]
        assert own["rejected_ids"] + newline == other["rejected_ids"]


@pytest.mark.parametrize("margins", [None, [1.5, 0.5, 0.0]])
def test_a_reward_model_trains_as_on_trls_own_tokens(build, tmp_path, monkeypatch, margins):
    rows = (
        [pair | {"margin": m} for pair, m in zip(PAIRS, margins, strict=True)] if margins else PAIRS
    )
    (template := tmp_path / "chatml.jinja").write_text(CHATML.replace("END", "\n"))
    built = build(write_jsonl(tmp_path / "a.jsonl", rows), template=template, trainer="trl-reward")
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "bf16": False}
    config = partial(trl.RewardConfig, tmp_path / "run", use_cpu=True, max_steps=2, **quiet)

    def model():
        (settings := tiny_llama().config).num_labels = 1
        transformers.set_seed(0)
        return transformers.LlamaForSequenceClassification(settings)

    tokenizer = transformers.AutoTokenizer.from_pretrained(built.folder / "tokenizer")
    theirs = trl.RewardTrainer(
        model(),
        config(),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    monkeypatch.setattr(trl, "RewardConfig", config)
    exec(built.settings, names := {"model": model()})
    ours = names["trainer"].train_dataset
    assert ours.to_list() == theirs.train_dataset.select_columns(ours.column_names).to_list()
    assert ("margin" in ours.column_names) == bool(margins)
    assert names["trainer"].train().training_loss == pytest.approx(theirs.train().training_loss)
