import pytest

from tokenmill._errors import RowError
from tokenmill._schemas.values import as_json


@pytest.mark.parametrize("leaf", ["plain", "é", 1])
def test_the_limit_on_nesting_is_the_same_whatever_lies_deepest(leaf):
    for _ in range(64):
        leaf = {"key": leaf}
    assert as_json(leaf, "it") == leaf
    with pytest.raises(RowError, match="nested over 64 levels"):
        as_json({"key": leaf}, "it")
