"""Fixtures for the tests of loading a model."""

import sys
from pathlib import Path

import pytest

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading import load_model


@pytest.fixture(scope="session")
def hub_folder():
    """The cached folder of a Hub model, with every vocabulary file."""

    def download(name):
        from huggingface_hub import snapshot_download

        patterns = ["*config.json", "tokenizer.json", "vocab.*", "merges.txt", "spiece.model"]
        try:
            return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))
        except Exception as error:
            pytest.skip(f"the Hub did not serve {name}: {type(error).__name__}")

    return download


@pytest.fixture
def refusal():
    def message(source, **options):
        with pytest.raises(TokenmillError) as caught:
            load_model(source, **options)
        return str(caught.value)

    return message


@pytest.fixture
def without_transformers(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
