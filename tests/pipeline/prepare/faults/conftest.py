import pytest

from support.tiny import read_dropped, read_dropped_answers
from tokenmill import TokenmillError

BAD = (
    "empty_answer",
    "looping_answer",
    "cut_off_answer",
    "error_value",
    "refused_call",
    "harness_text",
)
WARNED = ("undeclared_tool", "missing_argument", "missing_result", "foreign_markers")


@pytest.fixture
def faults(built):
    """Return the faults of one row as {code: detail}, and check that --drop and --allow agree."""

    def faults(row, **settings):
        allowed, output = built([row], allow=BAD + WARNED, **settings)
        assert read_dropped(output) == read_dropped_answers(output) == []
        assert not {warning.code for warning in allowed.warnings} & set(WARNED)
        found = {}
        for warning in built([row], allow=BAD, **settings)[0].warnings:
            if warning.code in WARNED:
                [place] = warning.first
                assert warning.count == 1
                found[warning.code] = warning.message.partition(f"{place}: ")[2].removesuffix(".")
        try:
            listed = read_dropped_answers(built([row], **settings)[1])
            found |= {a["reason"]: a["detail"] for a in listed[::-1] if a["reason"] in BAD}
        except TokenmillError as error:
            place, *_, remedy = error.remedy.splitlines()
            found[remedy.rpartition("--allow ")[2]] = place.partition(":1: ")[2]
        for code, detail in found.items():
            with pytest.raises(TokenmillError, match="the only row was dropped") as error:
                built([row], drop=code, **settings)
            assert f":1: {detail}" in error.value.remedy
        return found

    return faults
