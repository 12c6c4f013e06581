"""Before 1.20, TRL reads a packed row's boundaries only under padding_free."""

import pytest
from output.trainers.chats import CHATS, PACKED
from output.trainers.tiny_llama import tiny_llama

pytestmark = pytest.mark.peers


def test_the_printed_lines_keep_samples_apart_and_need_padding_free(
    build, run_peer, mean_loss, tmp_path
):
    tiny_llama().save_pretrained(tmp_path / "model")
    lines = build(**PACKED).settings
    request = {
        "model": tmp_path / "model",
        "lines": [lines, lines.replace(", padding_free=True", "")],
        "arguments": {
            "use_cpu": True,
            "bf16": False,
            "per_device_train_batch_size": len(CHATS),
            "max_steps": 1,
            "report_to": "none",
            "save_strategy": "no",
        },
    }
    printed, without = run_peer("older_trl", ["trl==1.17.1"], request)
    assert printed == pytest.approx(mean_loss, rel=1e-5)
    assert without != pytest.approx(mean_loss, rel=1e-3)
