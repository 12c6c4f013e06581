import os
import signal
import sys
import zlib
from importlib.machinery import PathFinder

import pytest
from hypothesis import settings

from support.shared_data import DATA

SLICES = 8

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# A shell's background job ignores Ctrl-C, and so would the builds that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Every run has the same examples. There is no deadline, since speed belongs in the benchmarks.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail every test that would skip.")
    parser.addoption("--no-torch", action="store_true", help="Run as if torch were not installed.")
    parser.addoption("--all", action="store_true", help="Add the sweeps and the peers.")
    parser.addoption(
        "--slice", metavar="COMMIT", help=f"Add the one in {SLICES} of those that this hash picks."
    )


def pytest_collection_modifyitems(config, items):
    commit = config.getoption("--slice")
    chosen = {None, int(commit, 16) % SLICES} if commit else {None}
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[i for i in items if slice_of(i) not in chosen])
        items[:] = [item for item in items if slice_of(item) in chosen]


def slice_of(item):
    """Return None for a test that always runs. A peer's tests stay together, to install it once."""
    if item.get_closest_marker("peers"):
        return zlib.crc32(item.path.name.encode()) % SLICES
    return zlib.crc32(item.nodeid.encode()) % SLICES if item.get_closest_marker("sweep") else None


class _WithoutTorch(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "torch" else super().find_spec(name, path, target)


def pytest_configure(config):
    # transformers and datasets import torch if they can find it, which takes seconds.
    if config.getoption("--no-torch"):
        sys.meta_path[sys.meta_path.index(PathFinder)] = _WithoutTorch


def pytest_runtest_setup(item):
    from tokenmill._base import core

    if item.get_closest_marker("core") and not core.native:
        pytest.skip("needs the Rust core")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # A new machine cannot install the data that lies beside some checkouts.
    lacks_data = report.skipped and not DATA.exists() and "../shared" in str(report.longrepr)
    if report.skipped and item.config.getoption("--no-skips") and not lacks_data:
        report.outcome = "failed"
        report.longrepr = f"skipped, which --no-skips forbids: {report.longrepr[2]}"
    return report


@pytest.fixture
def built(tmp_path):
    """Builds rows, by default with the example model. Returns the report and the folder."""
    import tokenmill
    from support.tiny import TINY_MODEL, write_jsonl

    def build(rows=None, **settings):
        number = len(list(tmp_path.glob("out*")))
        data = write_jsonl(tmp_path / "data.jsonl", rows) if isinstance(rows, list) else rows
        output = tmp_path / f"out{number}"
        return tokenmill.build(data, output=output, **{"model": TINY_MODEL, **settings}), output

    return build
