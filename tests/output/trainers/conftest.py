"""Fixtures that build the chats, and that work out their ids and losses without tokenmill."""

import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from output.trainers.chats import CHATML, CHATS, write_base_model, write_chats
from output.trainers.outputs import Built

import tokenmill
from support.peers import peer_environment


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """TRL and datasets report their use unless they are told not to."""
    import datasets.config
    import huggingface_hub.constants

    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
        monkeypatch.setattr(huggingface_hub.constants, name, True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets-cache"))


@pytest.fixture(scope="session")
def base_model(tmp_path_factory):
    return write_base_model(tmp_path_factory.mktemp("base-model"))


@pytest.fixture
def build(base_model, tmp_path):
    """Builds the chats, into a folder whose name every printed setting has to quote."""
    numbers = count()

    def build(data=None, output=None, **settings):
        folder = output or tmp_path / f"it's out, [{next(numbers)}]"
        if data is None and "recipe" not in settings:
            data = write_chats(tmp_path / "chats.jsonl")
        # One chat is the opening of another, and the tests expect a sample for each.
        usual = {"model": base_model, "workers": 1, "merge_prefixes": False}
        settings = {**usual, **CHATML, **settings}
        return Built(folder, tokenmill.build(data, output=folder, **settings))

    return build


@pytest.fixture(scope="session")
def samples(base_model):
    """Each chat's ids and labels, worked out with transformers alone."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(base_model)
    tokenizer.add_tokens(CHATML["add_token"], special_tokens=True)

    def sample(chat):
        ids, labels = [], []
        for message in chat:
            texts = [f"<|im_start|>{message['role']}\n", f"{message['content']}<|im_end|>", "\n"]
            header, body, end = map(tokenizer.encode, texts)
            ids += header + body + end
            trained = body if message["role"] == "assistant" else [-100] * len(body)
            labels += [-100] * len(header) + trained + [-100] * len(end)
        return {"input_ids": ids, "labels": labels}

    return list(map(sample, CHATS))


@pytest.fixture(scope="session")
def losses_alone(samples):
    """The tiny model's summed loss on each chat, run by itself."""
    from output.trainers.tiny_llama import loss_alone, tiny_llama

    model = tiny_llama()
    return [loss_alone(model, sample) for sample in samples]


@pytest.fixture(scope="session")
def mean_loss(samples, losses_alone):
    trained = sum(label != -100 for sample in samples for label in sample["labels"])
    return sum(losses_alone) / trained


@pytest.fixture
def run_peer(tmp_path):
    """Runs a file of peer_programs/ beside these packages. It takes JSON, and gives JSON back."""

    def run(name, requirements, request):
        program = Path(__file__).parent / "peer_programs" / f"with_{name}.py"
        answer = tmp_path / "answer.json"
        done = subprocess.run(
            [sys.executable, program, json.dumps(request, default=os.fspath), answer],
            env=peer_environment(name, requirements),
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads(answer.read_text())

    return run
