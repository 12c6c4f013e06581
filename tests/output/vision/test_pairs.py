"""Preference pairs with images, against TRL's own processing of the same pairs."""

import pytest
import torch
import transformers as hf
import trl
from datasets import Dataset
from PIL import Image

from support.tiny import read_dropped, read_rows, turns
from support.vision import tiny_vision_model
from tokenmill import TokenmillError
from tokenmill._inspect.show import BuiltFolder
from tokenmill.torch import PairCollator

PAIR = {"prompt": "<image>Colour?", "images": ["a.png"], "chosen": "Teal.", "rejected": "Red."}
PAIRS = [
    PAIR,
    {"prompt": "Sky?", "images": [], "chosen": "Blue, as a rule.", "rejected": "No."},
    {
        "prompt": "<image><image>Which is taller?",
        "images": ["b.png", "a.png"],
        "chosen": "The first.",
        "rejected": "They are of one height.",
    },
]


def answer(text):
    return [{"role": "assistant", "content": text}]


def for_trl(pair, folder):
    """TRL puts a row's images before the text of its first question."""
    return {
        "prompt": turns(pair["prompt"].replace("<image>", "")),
        "images": [Image.open(folder / name) for name in pair["images"]],
        **{side: answer(pair[side]) for side in ("chosen", "rejected")},
    }


@pytest.mark.parametrize("name", ["llava", "qwen2_5_vl", "qwen3_vl"])
def test_a_step_is_that_of_trls_own_processing(
    built, model, printed_trainer, one_step, tmp_path, name
):
    folder = model(name)
    # TRL would also train the newline after the stop token.
    processor = hf.AutoProcessor.from_pretrained(folder)
    for ending in ("<|im_end|>\n", "<|im_end|>\\n"):
        processor.chat_template = processor.chat_template.replace(ending, "<|im_end|>")
    processor.save_pretrained(folder)
    # The reference model is another, so that the loss depends on the inputs.
    tiny_vision_model(folder, seed=1).save_pretrained(tmp_path / "reference")

    def policy():
        made = tiny_vision_model(folder)
        made.config._name_or_path = str(tmp_path / "reference")
        return made

    ours = printed_trainer(built(PAIRS, model=folder)[0], policy())
    theirs = trl.DPOTrainer(
        policy(),
        args=trl.DPOConfig(**one_step),
        processing_class=processor,
        train_dataset=Dataset.from_list([for_trl(pair, tmp_path) for pair in PAIRS]),
    )
    loss = ours.train().training_loss
    assert loss == pytest.approx(theirs.train().training_loss, rel=1e-5)
    assert abs(loss - 0.6931) > 0.01
    for own, other in zip(ours.model.parameters(), theirs.model.parameters(), strict=True):
        torch.testing.assert_close(own, other, rtol=1e-3, atol=1e-4)


def test_a_prefix_model_is_told_where_each_answer_starts(built, model, tmp_path):
    folder = model("prefix")
    _, out = built([PAIR | {"rejected": "It is red."}], model=folder)
    theirs = hf.AutoProcessor.from_pretrained(folder)(
        text=["<image>Colour?"] * 2,
        images=[[Image.open(tmp_path / "a.png")]] * 2,
        suffix=["Teal.", "It is red."],
        padding=True,
        return_tensors="pt",
    )
    ours = PairCollator(folder=out)(read_rows(out))
    assert torch.equal(ours["input_ids"], theirs["input_ids"] * theirs["attention_mask"])
    assert torch.equal(ours["completion_mask"].bool(), theirs["labels"] != -100)
    for key in ("token_type_ids", "attention_mask", "pixel_values"):
        assert torch.equal(ours[key], theirs[key])


def test_every_shape_gives_the_same_pair(built, model):
    folder, text = model("qwen2_5_vl"), {"type": "text", "text": "Colour?"}
    asked = [{"role": "user", "content": [{"type": "image", "image": "a.png"}, text]}]
    shapes = [
        PAIR | {"prompt": [{"role": "user", "content": [{"type": "image"}, text]}]},
        {"chosen": asked + answer("Teal."), "rejected": asked + answer("Red.")},
        {
            "conversations": [{"from": "human", "value": "<image>Colour?"}],
            "chosen": {"from": "gpt", "value": "Teal."},
            "rejected": {"from": "gpt", "value": "Red."},
            "images": ["a.png"],
        },
        {"messages": turns("<image>Colour?", "Teal."), "rejected_response": "Red."}
        | {"images": ["a.png"]},
    ]
    _, out = built([PAIR], model=folder)
    assert [read_rows(built([row], model=folder)[1]) for row in shapes] == [read_rows(out)] * 4
    shown = BuiltFolder(str(out)).row("train", 0)
    assert [segment.answer for segment in shown.segments] == ["chosen", "rejected"]


def test_pairs_are_dropped_for_the_usual_reasons_and_told_apart_by_their_images(built, model):
    folder = model("qwen2_5_vl")
    [row] = read_rows(built([PAIR], model=folder)[1])
    longer = len(row["prompt_ids"]) + max(len(row["chosen_ids"]), len(row["rejected_ids"]))
    # As many tokens as a.png has, and other pixels.
    Image.new("RGB", (24, 16)).save(folder.parent / "c.png")
    changes = [{"rejected": "Teal."}, {"images": ["gone.png"]}, {"images": ["b.png"]}]
    rows = [PAIR | change for change in [*changes, {}, {}, {"images": ["c.png"]}]]
    report, out = built(rows, model=folder, max_length=longer, max_invalid=1, dedupe=True)
    reasons = ["identical_sides", "invalid", "too_long", "duplicate"]
    assert [dropped["reason"] for dropped in read_dropped(out)] == reasons
    assert report.rows_kept == len(list((out / "images").iterdir())) == 2


def test_an_image_that_the_sides_do_not_repeat_is_not_lost(built, model):
    parts = [{"type": "image", "image": "a.png"}, {"type": "text", "text": "Colour?"}]
    row = {"chosen": turns("Colour?", "Teal."), "rejected": turns("Colour?", "Red.")}
    with pytest.raises(TokenmillError, match="hold a prompt of their own"):
        built([row | {"prompt": turns(parts)}], model=model("llava"))


def test_what_cannot_take_images_is_refused(built, model):
    folder = model("llava")
    with pytest.raises(TokenmillError, match=r"Use --trainer trl\."):
        built([PAIR], model=folder, trainer="llamafactory")
    rated = {"messages": turns("<image>Colour?", "Teal."), "images": ["a.png"], "label": True}
    with pytest.raises(TokenmillError, match="not with answers labelled good or bad"):
        built([rated], model=folder)
    _, out = built([PAIR], model=folder)
    with pytest.raises(TokenmillError, match="remove_unused_columns=False"):
        PairCollator(folder=out)([{"images": []}])
