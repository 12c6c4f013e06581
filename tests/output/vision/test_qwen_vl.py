"""Qwen-VL's processors, templates and models, against what the processor makes by itself."""

import pytest
import torch
import transformers as hf
from PIL import Image

from support.real_models import model_folder, template_text
from support.tiny import chat, read_dropped, read_rows
from support.vision import ONE, QWEN, TWO, tiny_vision_model
from tokenmill import TokenmillError
from tokenmill.torch import Collator, Dataset

ADJACENT = chat("<image><image>Which is taller?", "The first.") | {"images": ["b.png", "a.png"]}
ROWS = [TWO, chat("Hi", "Hello."), ONE | chat("<image>Which?", "Red."), ADJACENT]
every_qwen = pytest.mark.parametrize("name", QWEN)


def with_parts(row, folder):
    """The row's messages as transformers takes them."""
    images = (Image.open(folder / name) for name in row.get("images", ()))
    for message in row["messages"]:
        parts = []
        for number, text in enumerate(message["content"].split("<image>")):
            parts += [{"type": "image", "image": next(images)}] if number else []
            parts += [{"type": "text", "text": text}] if text else []
        yield {"role": message["role"], "content": parts}


def processors_batch(folder, rows):
    """Each answer is trained from the end of its prompt, and up to the newline that ends it."""
    processor = hf.AutoProcessor.from_pretrained(folder)

    def encode(chats, **options):
        return processor.apply_chat_template(
            chats,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
            **options,
        )

    chats = [list(with_parts(row, folder.parent)) for row in rows]
    batch = encode(chats)
    batch["labels"] = torch.full_like(batch["input_ids"], -100)
    for row, messages in enumerate(chats):
        for at in range(1, len(messages), 2):
            start = encode([messages[:at]], add_generation_prompt=True)["input_ids"].shape[1]
            stop = encode([messages[: at + 1]])["input_ids"].shape[1] - 1
            batch["labels"][row, start:stop] = batch["input_ids"][row, start:stop]
    return batch


@every_qwen
@pytest.mark.parametrize("settings", [{}, {"pixels": True, "format": "parquet"}], ids=str)
def test_a_batch_is_the_processors_own(built, model, name, settings):
    folder = model(name)
    _, out = built(ROWS, model=folder, **settings)
    theirs = processors_batch(folder, ROWS)
    pad_id = hf.AutoTokenizer.from_pretrained(folder).pad_token_id
    ours = Collator(folder=out, pad_id=pad_id)(list(Dataset(out)))
    assert ours.keys() == theirs.keys()
    assert [key for key in ours if not torch.equal(ours[key], theirs[key])] == []
    tall, wide = [1, 10, 4], [1, 4, 6]
    assert ours["image_grid_thw"].tolist() == [wide, tall, wide, tall, wide]


def test_a_batch_is_the_processors_own_with_qwens_vocabulary_and_sizes(built, model, tmp_path):
    folder = tmp_path / "qwen"
    hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(),
        hf.AutoTokenizer.from_pretrained(model_folder("qwen3")),
        hf.Qwen2VLVideoProcessor(),
        chat_template=template_text("qwen2_5_vl"),
    ).save_pretrained(folder)
    Image.open(tmp_path / "b.png").resize((300, 500)).save(tmp_path / "b.png")
    rows = [*ROWS, chat("\n这是什么？ <image>\n\n Or?", "一张图。") | {"images": ["b.png"]}]
    _, out = built(rows, model=folder)
    theirs = processors_batch(folder, rows)
    ours = Collator(folder=out, pad_id=151_643)(list(Dataset(out)))
    assert [key for key in theirs if not torch.equal(ours[key], theirs[key])] == []


@every_qwen
def test_the_printed_lines_take_the_step_of_the_processors_batch(
    built, model, printed_trainer, name
):
    folder = model(name)
    reference, batch = tiny_vision_model(folder), processors_batch(folder, ROWS)
    loss = reference(**batch).loss
    loss.backward()
    trainer = printed_trainer(built(ROWS, model=folder)[0], tiny_vision_model(folder))
    assert trainer.train().training_loss == pytest.approx(loss.item(), rel=1e-5)
    for ours, theirs in zip(trainer.model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs - theirs.grad, rtol=1e-3, atol=1e-4)
    # The test can tell M-RoPE from positions in a line.
    in_a_line = torch.arange(batch["input_ids"].shape[1]).expand_as(batch["input_ids"])
    assert abs(reference(**batch, position_ids=in_a_line).loss - loss) > 1e-3


@every_qwen
@torch.no_grad()
def test_packing_is_refused_since_the_model_would_get_it_wrong(built, model, name):
    folder, rows = model(name), [TWO, ONE]
    with pytest.raises(TokenmillError, match=r"(?s)M-RoPE.*Leave out --pack"):
        built(rows, model=folder, pack=True, max_length=512)
    _, out = built(rows, model=folder)
    with pytest.raises(TokenmillError, match="Leave out flatten"):
        Collator(folder=out, flatten=True)(read_rows(out))

    qwen, batch = tiny_vision_model(folder), processors_batch(folder, rows)
    alone, is_token = qwen(**batch).loss, batch.pop("attention_mask").bool()
    for key in ("input_ids", "labels", "mm_token_type_ids"):
        batch[key] = batch[key][is_token][None]
    restarting = (is_token.cumsum(1) - 1)[is_token][None]
    for positions in (None, restarting):
        assert abs(qwen(**batch, position_ids=positions, use_cache=False).loss - alone) > 1e-3


def test_rows_that_the_processor_cannot_take_are_invalid(built, model, tmp_path):
    Image.new("RGB", (2000, 8)).save(tmp_path / "strip.png")
    spelled = [chat(f"<image>{text}", "No.") for text in ("<|image_pad|>", "<|video_pad|>")]
    rows = [ONE | {"images": ["strip.png"]}, *(ONE | row for row in spelled), ONE]
    report, out = built(rows, model=model("qwen2_5_vl"), max_invalid=1)
    causes = ["aspect ratio", "where there is no image", "no videos were passed"]
    assert report.rows_kept == 1
    for cause, dropped in zip(causes, read_dropped(out), strict=True):
        assert cause in dropped["detail"]


def test_the_checkpoint_has_the_template_and_stop_ids_that_were_trained(
    built, model, printed_trainer, tmp_path
):
    folder, template = model("qwen2_5_vl"), tmp_path / "mine.jinja"
    # A base model, whose EOS is not the token that ends an answer.
    processor = hf.AutoProcessor.from_pretrained(folder)
    processor.tokenizer.eos_token = "<|pad|>"
    processor.save_pretrained(folder)
    template.write_text(processor.chat_template.replace("helpful", "terse"))
    report, _ = built([ONE] * 2, model=folder, template=template)
    trainer = printed_trainer(report, tiny_vision_model(folder))
    trainer.train()
    trainer.save_model(tmp_path / "saved")

    saved = hf.AutoProcessor.from_pretrained(tmp_path / "saved")
    assert "terse assistant" in saved.apply_chat_template(ONE["messages"])
    stop_ids = hf.GenerationConfig.from_pretrained(tmp_path / "saved").eos_token_id
    assert set(saved.tokenizer.convert_ids_to_tokens(stop_ids)) == {"<|im_end|>", "<|pad|>"}
