"""torchtune reads an output with the settings that the build prints."""

import pytest
from output.trainers.chats import PACKED

pytestmark = pytest.mark.peers

REQUIREMENTS = [
    "torchtune==0.6.1",
    "antlr4-python3-runtime==4.9.3",
    "omegaconf==2.3.0",
    "torchao==0.10.0",
    "torchdata==0.11.0",
]


@pytest.mark.parametrize(
    "layout",
    [{}, PACKED, {**PACKED, "format": "parquet"}],
    ids=["unpacked", "packed", "packed-parquet"],
)
def test_a_collated_row_has_the_loss_of_its_samples_run_alone(
    build, run_peer, tmp_path, samples, layout
):
    built = build(trainer="torchtune", **layout)
    module, config = built.settings.split("# In the config:")
    (tmp_path / "rows.py").write_text(module)
    losses = run_peer("torchtune", REQUIREMENTS, {"config": config, "samples": samples})
    assert losses["rows"] == pytest.approx(built.sums_by_row(losses["alone"]), rel=1e-5)
