"""Runs each comparison in a process that has the original package on its path."""

import subprocess
import sys
from pathlib import Path

import pytest
from compat.originals import environment


@pytest.mark.peers
@pytest.mark.parametrize(
    ("package", "comparison"),
    [
        ("torchtune", "against_torchtune.py"),
        ("llamafactory-0.7.1", "against_llamafactory.py"),
        ("llamafactory-0.8.0", "against_llamafactory_paligemma.py"),
    ],
)
def test_outputs_equal_the_original_packages(package, comparison):
    line = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "--tb=short",
        Path(__file__).with_name(comparison),
    ]
    done = subprocess.run(line, env=environment(package), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
