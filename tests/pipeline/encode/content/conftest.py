import pytest

from support.tiny import read_dropped
from tokenmill import TokenmillError

CODES = (
    *("empty_answer", "looping_answer", "cut_off_answer", "error_value"),
    *("undeclared_tool", "missing_argument", "missing_result", "foreign_markers"),
)


@pytest.fixture
def faults(built):
    """The content warnings of one row, as {code: detail}. Checks that --drop agrees with each."""

    def faults(row, **settings):
        report, output = built([row], **settings)
        assert read_dropped(output) == []
        found = {}
        for warning in (w for w in report.warnings if w.code in CODES):
            [place] = warning.first
            assert warning.count == 1
            found[warning.code] = warning.message.partition(f"{place}: ")[2].removesuffix(".")
            with pytest.raises(TokenmillError, match="the only row was dropped") as error:
                built([row], drop=warning.code, **settings)
            assert f"{place}: {found[warning.code]}" in error.value.remedy
        return found

    return faults
