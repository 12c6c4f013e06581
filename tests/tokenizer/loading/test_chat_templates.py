import pytest
from tokenizer.loading.folders import byte_level, write
from transformers import AutoTokenizer

from tokenmill._tokenizer.loading import load_model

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
    ],
)
def test_templates_are_those_that_transformers_finds(tmp_path, in_config, files, extra, expected):
    write(tmp_path, tokenizer=byte_level(), tokenizer_config={"chat_template": in_config}, **files)
    write(tmp_path / "additional_chat_templates", **extra)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    assert load_model(tmp_path).templates == load_model(reference).templates == expected


def test_a_processors_template_comes_between_the_files_and_the_config(tmp_path):
    write(tmp_path, tokenizer=byte_level(), tokenizer_config={"chat_template": "config"})
    write(tmp_path, chat_template={"chat_template": "processor"})
    assert load_model(tmp_path).templates == {"default": "processor"}
    write(tmp_path, chat_template_jinja="file")
    assert load_model(tmp_path).templates == {"default": "file"}
