"""The printed lines train as before when the output has kept columns."""

import pytest
from output.trainers.chats import CHATS, PACKED
from output.trainers.test_trl_and_transformers import trainer_for  # noqa: F401
from output.trainers.tiny_llama import tiny_llama

from support.tiny import write_jsonl


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("trl", {}),
        ("trl", {**PACKED, "format": "jsonl"}),
        ("transformers", {"format": "parquet"}),
        ("transformers", PACKED),
    ],
)
def test_the_first_loss_is_the_samples_own(build, trainer_for, mean_loss, tmp_path, name, layout):  # noqa: F811
    rows = [{"messages": chat, "task": {"id": f"t{n}", "score": n}} for n, chat in enumerate(CHATS)]
    # Both trainers would give a meaning to columns of these names.
    kept = ["image=task.id", "label=task.score"]
    built = build(
        write_jsonl(tmp_path / "rows.jsonl", rows), trainer=name, keep_column=kept, **layout
    )
    loss = trainer_for(built.settings, tiny_llama()).train().training_loss
    assert loss == pytest.approx(mean_loss, rel=1e-5)
