"""Both trainers are set up by running the lines that the build prints."""

import shutil
from functools import partial

import pytest
import transformers
import trl
from output.trainers.chats import ANSWERS, CHATS, PACKED, SINGLE_TURNS, write_chats
from output.trainers.tiny_llama import row_losses, tiny_llama

import tokenmill
from support.tiny import TINY_MODEL, turns
from tokenmill.torch import Collator, Dataset

LAYOUTS = {
    "unpacked": {},
    "padded": {"pad": "right", "max_length": 96},
    "packed": PACKED,
    "packed-padded": {**PACKED, "pad": "right"},
    "packed-padded-left": {**PACKED, "pad": "left"},
    "packed-by-8": {**PACKED, "sample_multiple": 8},
}
both_trainers = pytest.mark.parametrize("name", ["trl", "transformers"])
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@pytest.fixture
def trainer_for(monkeypatch, tmp_path):
    def trainer_for(settings, model, **arguments):
        arguments = {
            "output_dir": tmp_path / "run",
            "use_cpu": True,
            "bf16": False,
            "per_device_train_batch_size": len(CHATS),
            "max_steps": 1,
            "report_to": "none",
            "save_strategy": "no",
            "disable_tqdm": True,
            **arguments,
        }
        names = {"model": model, "args": transformers.TrainingArguments(**arguments)}
        with monkeypatch.context() as patch:
            patch.setattr(trl, "SFTConfig", partial(trl.SFTConfig, **arguments))
            exec(settings, names)
        return names["trainer"]

    return trainer_for


def losses_of_rows(trainer):
    """As the trainer's own loader, collator and loss give them, one row at a time."""
    trainer.args.per_device_eval_batch_size = 1
    trainer.model.eval()
    return [
        trainer.compute_loss(trainer.model, batch, num_items_in_batch=1).item()
        for batch in trainer.get_eval_dataloader(trainer.train_dataset)
    ]


@both_trainers
@every_layout
def test_a_row_has_the_loss_of_its_samples_run_alone(
    build, trainer_for, losses_alone, name, layout
):
    built = build(trainer=name, **layout)
    assert (max(map(len, built.chats_by_row())) > 2) == ("pack" in layout)
    losses = losses_of_rows(trainer_for(built.settings, tiny_llama()))
    assert losses == pytest.approx(built.sums_by_row(losses_alone), rel=1e-5)


@both_trainers
@every_layout
def test_training_starts_at_the_samples_mean_loss_and_lowers_it(
    build, trainer_for, mean_loss, name, layout
):
    settings = build(trainer=name, **layout).settings
    trainer = trainer_for(settings, tiny_llama(), max_steps=3, logging_steps=1, learning_rate=1e-2)
    trainer.train()
    first, second, third = (step["loss"] for step in trainer.state.log_history[:3])
    assert first == pytest.approx(mean_loss, rel=1e-5)
    assert first > second > third


@both_trainers
@pytest.mark.parametrize("format", ["arrow", "parquet", "jsonl"])
def test_the_validation_split_is_evaluated(build, trainer_for, samples, losses_alone, name, format):
    built = build(trainer=name, format=format, validation=3, **PACKED)
    held = [chat for row in built.chats_by_row("validation") for chat in row]
    trained = sum(label != -100 for chat in held for label in samples[chat]["labels"])
    loss = trainer_for(built.settings, tiny_llama()).evaluate()["eval_loss"]
    # Two of the chats have the same prompt, and are held out together.
    assert len(held) in ((3, 4) if {0, 8} <= set(held) else (3,))
    assert loss == pytest.approx(sum(losses_alone[chat] for chat in held) / trained, rel=1e-5)


def test_the_boundaries_reach_a_model_whose_forward_does_not_name_them(
    build, trainer_for, mean_loss
):
    model = tiny_llama()
    forward = model.forward
    model.forward = lambda input_ids, labels, **others: forward(input_ids, labels=labels, **others)
    settings = build(trainer="transformers", **PACKED).settings
    assert trainer_for(settings, model).train().training_loss == pytest.approx(mean_loss, rel=1e-5)

    careless = settings.replace("args.remove_unused_columns = False", "")
    with pytest.raises(tokenmill.TokenmillError, match="no position_ids"):
        trainer_for(careless, model).train()


def test_trl_keeps_samples_apart_without_padding_free_too(build, trainer_for, mean_loss):
    settings = build(**PACKED).settings.replace("padding_free=True", "padding_free=False")
    trainer = trainer_for(settings, tiny_llama())
    assert not trainer.padding_free
    assert trainer.train().training_loss == pytest.approx(mean_loss, rel=1e-5)


def test_trl_does_not_cut_a_long_row(build, trainer_for, tmp_path):
    chat = [CHATS[0][0], {"role": "assistant", "content": "7" * 1500}]
    built = build(write_chats(tmp_path / "long.jsonl", [chat]), allow="looping_answer")
    [batch] = trainer_for(built.settings, tiny_llama()).get_train_dataloader()
    assert (batch["labels"] != -100).sum() == 1501


def test_left_padding_is_refused_for_trl_which_would_attend_to_it(build, trainer_for, losses_alone):
    with pytest.raises(tokenmill.TokenmillError, match="would attend to --pad left"):
        build(pad="left", max_length=96)
    padded = build(trainer="transformers", pad="left", max_length=96)
    plain = build()
    settings = plain.settings.replace(str(plain.folder), str(padded.folder))
    losses = losses_of_rows(trainer_for(settings, tiny_llama()))
    assert losses != pytest.approx(losses_alone, rel=1e-2)


def test_transformers_does_not_attend_to_left_padding(build, trainer_for, losses_alone):
    built = build(trainer="transformers", pad="left", max_length=96)
    losses = losses_of_rows(trainer_for(built.settings, tiny_llama()))
    assert losses == pytest.approx(losses_alone, rel=1e-5)


def test_transformers_own_collator_reads_unpacked_rows(build, trainer_for, mean_loss):
    trainer = trainer_for(build(trainer="transformers").settings, tiny_llama())
    trainer.processing_class.pad_token = "<eos>"
    trainer.data_collator = transformers.DataCollatorForSeq2Seq(trainer.processing_class)
    assert trainer.train().training_loss == pytest.approx(mean_loss, rel=1e-5)


def test_our_dataset_keeps_the_boundaries_of_trl_rows_in_the_plain_trainer(
    build, trainer_for, mean_loss
):
    trainer = trainer_for(build(trainer="transformers").settings, tiny_llama())
    trainer.train_dataset = Dataset(build(trainer="trl", **PACKED).folder)
    assert trainer.train().training_loss == pytest.approx(mean_loss, rel=1e-5)


def test_the_loss_does_change_when_samples_see_each_other(build, losses_alone):
    built = build(**PACKED)
    batch = Collator()(list(Dataset(built.folder)))
    batch["attention_mask"] = batch["input_ids"].new_ones(batch["input_ids"].shape)
    losses = row_losses(tiny_llama(), batch)
    assert losses != pytest.approx(built.sums_by_row(losses_alone), rel=1e-2)


@pytest.mark.parametrize(("name", "layout"), [("trl", PACKED), ("transformers", {})])
def test_a_saved_model_gives_back_its_answers_and_stops(build, trainer_for, tmp_path, name, layout):
    # As in a base model, the EOS is not the token with which the template ends an answer.
    built = build(trainer=name, eos_token=None, **layout)
    model = tiny_llama(initializer_range=0.02)
    trainer = trainer_for(built.settings, model, max_steps=120, learning_rate=1e-2, warmup_steps=5)
    trainer.train()
    trainer.save_model(tmp_path / "saved")

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    assert tokenizer.eos_token == "<eos>"
    replies = []
    for chat in SINGLE_TURNS:
        prompt = tokenizer.apply_chat_template(
            chat[:1], add_generation_prompt=True, return_tensors="pt"
        )
        [ids] = model.eval().generate(**prompt, max_new_tokens=40)
        replies.append(tokenizer.decode(ids[prompt["input_ids"].shape[1] :]))
    assert replies == [f"{answer}<|im_end|>" for answer in ANSWERS.values()]


PAIRS = [{"prompt": f"Why {n}?", "chosen": "Yes.", "rejected": "No."} for n in range(4)]


@pytest.mark.parametrize(
    "settings",
    [
        {"add_token": ["<new>"], "validation": 0.3},
        {**PACKED, "tree": True},
        {**PACKED, "trainer": "transformers"},
        {"trainer": "transformers"},
        {"data": PAIRS},
        {"data": PAIRS, "trainer": "trl-reward"},
    ],
    ids=["new-token", "trees", "packed", "transformers", "dpo", "reward"],
)
def test_the_printed_script_trains_as_it_stands(tmp_path, monkeypatch, settings):
    monkeypatch.chdir(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(shutil.copytree(TINY_MODEL, "model"))
    (model := tiny_llama()).resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained("model")
    rows = [{"messages": turns(f"Question {n}?", "Yes.", "And?", "No.")} for n in range(4)]
    settings = dict(settings)
    report = tokenmill.build(settings.pop("data", rows), model="model", output="out", **settings)
    exec("\n".join(report.trainer_script), {})
    trained = transformers.AutoModel.from_pretrained("trained")
    assert not trained.norm.weight.equal(model.model.norm.weight)
