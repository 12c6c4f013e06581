import pytest

import tokenmill
from support.command import command  # noqa: F401
from support.tiny import TINY_MODEL, files_of


@pytest.fixture
def encoded(tmp_path):
    """Builds with the cache, checks the result against a fresh build, and counts new blocks."""

    def build(data, **settings):
        output = tmp_path / "out"
        settings = {"model": TINY_MODEL, "max_length": 64, "overwrite": True, **settings}
        tokenmill.build(data, output=output, **settings)
        fresh = files_of(output)
        report = tokenmill.build(data, output=output, cache=tmp_path / "cache", **settings)
        assert files_of(output) == fresh
        return report._blocks - report._blocks_reused

    return build
