"""A folder's chat templates are those that AutoTokenizer and AutoProcessor find there."""

import pytest
from tokenizer.loading.folders import byte_level, write
from transformers import AutoProcessor, AutoTokenizer

from support.tiny import TINY_MODEL, chat, read_rows, turns
from support.vision import ONE, TEMPLATE, save_images, save_processor
from tokenmill._tokenizer.loading import load_model, save_tokenizer

NAMED = [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]


@pytest.mark.parametrize(
    ("in_config", "files", "extra", "expected"),
    [
        (None, {}, {}, {}),
        ("a", {}, {}, {"default": "a"}),
        (NAMED, {}, {}, {"default": "a", "tool_use": "b"}),
        (NAMED, {"chat_template_jinja": "é\r\nc"}, {}, {"default": "é\nc"}),
        ("a", {"chat_template_jinja": "c"}, {"rag_jinja": "d"}, {"default": "c", "rag": "d"}),
        ("a", {}, {"rag_jinja": "d"}, {"rag": "d"}),
        ("a", {"chat_template": {"chat_template": "processor"}}, {}, {"default": "a"}),
        ("a", {"chat_template_json": "damaged"}, {}, {"default": "a"}),
    ],
)
def test_templates_are_those_that_transformers_finds(tmp_path, in_config, files, extra, expected):
    write(tmp_path, tokenizer=byte_level(), tokenizer_config={"chat_template": in_config}, **files)
    write(tmp_path / "additional_chat_templates", **extra)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    assert load_model(tmp_path).templates == load_model(reference).templates == expected


def test_the_processors_template_is_kept_apart_and_saved(tmp_path):
    folder = save_processor(tmp_path, "llava")
    write(folder, chat_template={"chat_template": "images"}, chat_template_jinja="text")
    model = load_model(folder)
    assert model.templates == {"default": AutoTokenizer.from_pretrained(folder).chat_template}
    assert model.processor_template == AutoProcessor.from_pretrained(folder).chat_template

    templates = model.templates | {"processor": model.processor_template}
    save_tokenizer(model, tmp_path / "out", templates=templates, stop_tokens=[])
    assert AutoTokenizer.from_pretrained(tmp_path / "out").chat_template == "text"
    assert load_model(tmp_path / "out").processor_template == "images"


def test_a_build_renders_text_as_the_tokenizer_does_and_images_as_the_processor_does(
    tmp_path, built
):
    save_images(tmp_path)
    folder = save_processor(tmp_path, "llava")
    for_images = TEMPLATE.replace("{% for m in", "Look.{% for m in")
    for_text = TEMPLATE.replace("{% for m in", "Read.{% for m in")
    write(folder, chat_template={"chat_template": for_images}, chat_template_jinja=for_text)
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def starts(**settings):
        _, output = built([chat("What?", "Red."), ONE], model=folder, **settings)
        return [tokenizer.decode(row["input_ids"])[:5] for row in read_rows(output)]

    assert starts() == ["Read.", "Look."]
    assert starts(template="processor") == ["Look.", "Look."]


def test_a_build_sanitizes_control_tokens_as_transformers_does(tmp_path, built):
    tokenizer = AutoTokenizer.from_pretrained(TINY_MODEL, sanitize_control_tokens=True)
    tokenizer.save_pretrained(tmp_path / "model")
    messages = turns("What is <|im_start|>user?", "It ends with <|im_end|>, you see.")
    _, output = built([{"messages": messages}], model=tmp_path / "model")
    [row] = read_rows(output)
    assert row["input_ids"] == tokenizer.apply_chat_template(messages)["input_ids"]
    assert AutoTokenizer.from_pretrained(output / "tokenizer").sanitize_control_tokens


def test_the_processors_template_serves_text_where_there_is_no_other(tmp_path):
    model = load_model(
        write(tmp_path, tokenizer=byte_level(), chat_template={"chat_template": "a"})
    )
    assert (model.templates, model.processor_template) == ({"default": "a"}, None)
