import pickle

import pytest

from tokenmill._config.reading import Reading
from tokenmill._input.shapes import detect, to_records


@pytest.fixture(scope="session")
def convert():
    def convert(*rows, words=frozenset(), **settings):
        rows = list(rows)
        before = repr(rows)
        schema = detect(rows[:200], Reading(**settings), "a.jsonl")
        result = to_records(rows, pickle.loads(pickle.dumps(schema)), template_words=words)
        assert repr(rows) == before
        accounted = [*result.positions, *result.unwanted, *dict(result.invalid)]
        assert sorted(accounted) == list(range(len(rows)))
        return result

    return convert


@pytest.fixture(scope="session")
def record(convert):
    """The record of one valid row."""

    def record(row, **settings):
        result = convert(row, **settings)
        assert (result.invalid, result.concerns) == ([], [])
        return result.records[0]

    return record


@pytest.fixture(scope="session")
def reason(convert):
    """Why one row is invalid."""
    return lambda row, **settings: convert(row, **settings).invalid[0][1]
