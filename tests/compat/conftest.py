"""Fixtures for the tests of the replacements."""

import subprocess
import sys
from functools import cache

import pytest

from support.real_models import model_folder
from tokenmill import TokenmillError


@pytest.fixture(scope="session")
def folder_of():
    @cache
    def folder(name):
        if name != "gpt2":
            return str(model_folder(name))
        from huggingface_hub import snapshot_download

        patterns = ["config.json", "tokenizer*.json"]
        try:
            return snapshot_download("openai-community/gpt2", allow_patterns=patterns)
        except Exception as error:
            pytest.skip(f"the Hub did not serve GPT-2: {type(error).__name__}")

    return folder


@pytest.fixture(scope="session")
def load(folder_of):
    """A new tokenizer, which a test may change."""
    from transformers import AutoTokenizer

    return lambda name, **settings: AutoTokenizer.from_pretrained(folder_of(name), **settings)


@pytest.fixture(scope="session")
def llama2(load):
    return load("llama2")


@pytest.fixture(scope="session")
def llama3(load):
    return load("llama3")


@pytest.fixture
def refusal():
    def message(function, *arguments, **options):
        with pytest.raises(TokenmillError) as caught:
            function(*arguments, **options)
        return str(caught.value)

    return message


@pytest.fixture
def command():
    def run(module, *arguments):
        line = [sys.executable, "-m", f"tokenmill.compat.{module}", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True)

    return run
