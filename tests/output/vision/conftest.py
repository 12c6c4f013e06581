from functools import partial

import pytest
import transformers as hf
import trl
from output.trainers.conftest import offline  # noqa: F401

from support.vision import save_noise, save_processor


@pytest.fixture
def model(tmp_path):
    save_noise(tmp_path)
    return partial(save_processor, tmp_path)


@pytest.fixture
def one_step(tmp_path):
    """A trainer's arguments for one step of plain gradient descent on all the rows."""
    settings = {"output_dir": tmp_path / "run", "use_cpu": True, "bf16": False, "max_steps": 1}
    settings |= {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
    return settings | {"report_to": "none", "save_strategy": "no", "disable_tqdm": True}


@pytest.fixture
def printed_trainer(one_step, monkeypatch):
    """Runs a build's printed lines."""

    def run(report, model):
        names = {"model": model, "args": hf.TrainingArguments(**one_step)}
        with monkeypatch.context() as patch:
            patch.setattr(trl, "DPOConfig", partial(trl.DPOConfig, **one_step))
            exec("\n".join(report.trainer_settings), names)
        return names["trainer"]

    return run
