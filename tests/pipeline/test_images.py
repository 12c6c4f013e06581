"""Chats with images, against real processors."""

import base64
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pyarrow as pa
import pytest
import torch
import transformers as hf
from PIL import Image
from pyarrow import parquet

import tokenmill
from support.tiny import chat, read_dropped, read_rows, trained_runs, write_jsonl
from support.vision import ONE, TWO, save_images, save_processor, tiny_vision_model
from tokenmill import TokenmillError
from tokenmill._inspect.show import BuiltFolder
from tokenmill.torch import Collator, Dataset


@pytest.fixture
def model(tmp_path):
    save_images(tmp_path)
    return partial(save_processor, tmp_path)


def answers(row, folder):
    decode = hf.AutoTokenizer.from_pretrained(folder).decode
    return list(map(decode, trained_runs(row["input_ids"], row["labels"])))


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.parametrize("name", ["llava", "tiled"])
def test_ids_and_pixels_are_the_processors_after_a_move(built, model, tmp_path, name, pixels):
    folder = model(name)
    _, out = built(
        [TWO, chat("Hi", "Hello."), ONE], model=folder, pixels=pixels, merge_prefixes=False
    )
    out = shutil.move(out, tmp_path / "moved")
    turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>" for m in TWO["messages"])
    pictures = [[Image.open(tmp_path / name)] for name in TWO["images"]]
    process = partial(hf.AutoProcessor.from_pretrained(folder), add_special_tokens=False)
    rows = read_rows(out)
    assert [rows[0]["input_ids"]] == process(
        text=[turns], images=[[p for [p] in pictures]]
    ).input_ids
    assert answers(rows[0], folder) == ["Red.<|im_end|>", "Blue.<|im_end|>"]
    assert [row["images"] for row in rows[1:]] == [[], rows[0]["images"][:1]]
    assert (out / rows[2]["images"][0]).read_bytes() == (tmp_path / "a.png").read_bytes()
    assert len(list((out / "images").iterdir())) == 2 * (1 + pixels)
    batch = Collator(folder=out)([Dataset(out)[0], Dataset(out)[1]])
    theirs = process(text=["<image>"] * 2, images=pictures, return_tensors="pt", padding=True)
    assert torch.equal(batch["pixel_values"], theirs["pixel_values"])
    assert BuiltFolder(str(out)).row("train", 0).length == len(rows[0]["input_ids"])
    assert tokenmill.check(built=out).rows_read == 3


def test_a_prefix_model_trains_its_suffix_and_cannot_be_packed(built, model, tmp_path):
    folder = model("prefix")
    _, out = built([ONE], model=folder)
    theirs = hf.AutoProcessor.from_pretrained(folder)(
        text="<image>What?",
        images=Image.open(tmp_path / "a.png"),
        suffix="Red.",
        return_tensors="pt",
    )
    batch = Collator(folder=out)(read_rows(out))
    for key in ("input_ids", "token_type_ids", "labels", "pixel_values"):
        assert batch[key].tolist() == theirs[key].tolist()
    with pytest.raises(TokenmillError, match="Leave out --pack"):
        built([ONE], model=folder, pack=True, max_length=99)


def test_the_printed_lines_train_a_vision_model_with_one_loss_packed_or_not(built, model, tmp_path):
    folder, losses = model("llava"), []
    for settings in ({}, {"pack": True, "max_length": 512}):
        report, _ = built([TWO, chat("Hi", "Hello."), ONE], model=folder, **settings)
        args = hf.TrainingArguments(tmp_path / "run", max_steps=1, use_cpu=True, save_strategy="no")
        names = {"model": tiny_vision_model(folder), "args": args}
        exec("\n".join(report.trainer_settings), names)
        losses.append(names["trainer"].train().training_loss)
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_the_limit_takes_whole_images_with_their_turns(built, model):
    folder = model("llava")
    [one, two] = read_rows(built([ONE, TWO], model=folder, merge_prefixes=False)[1])
    inside = len(two["input_ids"]) - two["input_ids"][::-1].index(one["input_ids"][10]) - 3
    assert read_rows(built([TWO], model=folder, max_length=inside, overflow="turns")[1]) == [one]
    cut = partial(built, [ONE, TWO], model=folder, overflow="cut", merge_prefixes=False)
    assert cut(max_length=inside)[0].dropped == {"too_long": 1}
    assert read_rows(cut(max_length=len(one["input_ids"]))[1]) == [one, one]


def test_a_bad_image_makes_its_row_invalid_with_the_reason(built, model, tmp_path):
    folder, root = model("llava"), tmp_path / "root"
    root.mkdir()
    content = (tmp_path / "a.png").read_bytes()
    (root / "cut.png").write_bytes(content[:50])
    (root / "link.png").symlink_to(tmp_path / "a.png")
    Image.new("1", (8100, 8100)).save(root / "huge.png")
    url = "data:image/png;base64," + base64.b64encode(content).decode()
    part = {"type": "image_url", "image_url": {"url": url}}
    causes = {"gone.png": "no such file", "cut.png": "damaged", "huge.png": "pixels"}
    causes |= {"../a.png": "outside", "link.png": "outside"}
    rows = [ONE | {"images": [name]} for name in causes]
    rows += [ONE | {"images": []}, chat([part, "<|im_end|>"], "No."), chat([part, "What?"], "Red.")]
    settings = {"model": folder, "image_root": root, "max_invalid": 1}
    _, out = built(rows, **settings)
    expected = [*causes.values(), "differ in number", "not certain"]
    assert all(cause in d["detail"] for cause, d in zip(expected, read_dropped(out), strict=True))
    assert read_rows(built(rows, allow_outside_images=True, **settings)[1]) == read_rows(out) * 3


def test_a_url_is_fetched_only_when_the_run_allows_it(built, model, tmp_path):
    folder = model("llava")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        rows = [ONE, ONE | {"images": [f"http://127.0.0.1:{server.server_port}/a.png"]}]
        with pytest.raises(TokenmillError, match="--allow-image-urls"):
            built(rows, model=folder)
        [local, fetched] = read_rows(built(rows, model=folder, allow_image_urls=True)[1])
        server.shutdown()
    assert fetched == local
    with pytest.raises(TokenmillError, match="no part of a recipe"):
        tokenmill.Recipe(allow_image_urls=True)


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_bytes_in_parquet_give_the_row_that_a_path_gives(built, model, tmp_path, format):
    folder, image = model("llava"), {"bytes": (tmp_path / "a.png").read_bytes(), "path": "x.png"}
    table = pa.Table.from_pylist([{"messages": ONE["messages"], "image": image}])
    parquet.write_table(table, tmp_path / "rows.parquet")
    row = Dataset(built(tmp_path / "rows.parquet", model=folder, format=format)[1])[0]
    [expected] = read_rows(built([ONE], model=folder)[1])
    assert (row["input_ids"].tolist(), row["images"]) == (expected["input_ids"], expected["images"])


def test_a_model_with_no_processor_is_refused(built, model):
    with pytest.raises(TokenmillError, match="vision-language model"):
        built([ONE])


def test_a_block_with_images_is_reused_until_an_image_changes(encoded, model, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", [ONE, TWO, ONE | {"images": ["c.png"]}])
    settings = {"model": model("tiled"), "max_invalid": 0.5, "max_length": None}
    assert encoded(rows, **settings) == 1
    assert encoded(rows, **settings, seed=3, shuffle=True, pixels=True) == 0
    for name in ("a.png", "c.png"):
        Image.new("RGB", (40, 90), "green").save(tmp_path / name)
        assert encoded(rows, **settings) == 1
    (tmp_path / "b.png").unlink()
    assert encoded(rows, **settings) == 1


@pytest.mark.parametrize(("old", "new"), [('"patch_size": 4', '"patch_size": 8'), (": 16", ": 32")])
def test_a_change_to_the_processor_encodes_its_blocks_again(encoded, model, tmp_path, old, new):
    rows = write_jsonl(tmp_path / "rows.jsonl", [ONE])
    settings = model("llava") / "processor_config.json"
    assert encoded(rows, model=settings.parent, max_length=None) == 1
    settings.write_text(settings.read_text().replace(old, new))
    assert encoded(rows, model=settings.parent, max_length=None) == 1


def test_a_cache_gives_no_image_that_this_run_may_not_read(built, encoded, model, tmp_path):
    (tmp_path / "root").mkdir()
    rows = write_jsonl(tmp_path / "rows.jsonl", [ONE | {"images": ["../a.png"]}])
    settings = {"image_root": tmp_path / "root", "max_length": None}
    assert encoded(rows, model=model("llava"), allow_outside_images=True, **settings) == 1
    with pytest.raises(TokenmillError, match="is outside"):
        built(rows, model=tmp_path / "llava", cache=tmp_path / "cache", **settings)


def test_rows_that_would_be_cut_inside_an_image_give_the_too_long_warning(built, model):
    rows = [ONE, chat("Hi", "Hello.")]
    # The image's 16 tokens follow the few of the user's header.
    report, _ = built(rows, model=model("llava"), max_length=16, overflow="cut")
    [warning] = [warning for warning in report.warnings if warning.code == "too_long"]
    assert (report.dropped, warning.count) == ({"too_long": 1}, 1)
    assert warning.message.endswith("as too long. Raise --max-length.")


def test_chats_with_images_are_not_made_into_windows(built, model):
    with pytest.raises(TokenmillError, match="cannot be made into windows"):
        built([TWO], model=model("llava"), max_length=999, overflow="window")


def test_small_files_in_several_folders_each_get_their_own_image(model, tmp_path):
    for number in range(24):
        (run := tmp_path / "runs" / f"{number:02}").mkdir(parents=True)
        Image.new("RGB", (16, 16), (number, 0, 0)).save(run / "a.png")
        write_jsonl(run / "chat.jsonl", [ONE])
    out = tmp_path / "out"
    report = tokenmill.build(tmp_path / "runs", model=model("llava"), output=out, near_dedupe=True)
    assert report._blocks < 24
    reds = [Image.open(out / row["images"][0]).getpixel((0, 0))[0] for row in read_rows(out)]
    assert reds == list(range(24))


def test_by_default_a_long_chat_with_images_is_dropped_and_an_opening_is_merged(built, model):
    folder = model("llava")
    report, output = built([ONE, TWO], model=folder)
    assert (report.dropped, report.answers.trained) == ({"prefix": 1}, 2)
    length = len(read_rows(output)[0]["input_ids"])
    report, _ = built([chat("Hi", "Hello."), TWO], model=folder, max_length=length - 1)
    assert report.dropped == {"too_long": 1}
