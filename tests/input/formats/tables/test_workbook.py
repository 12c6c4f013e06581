import pytest

from tokenmill._base.errors import TokenmillError

TABLE = [["instruction", "input", "output"], ["q1", "passage", "a1"], ["q2", None, "a2"]]


def test_a_merged_cell_reaches_all_its_rows(read_saved, workbook):
    data = workbook(lambda sheet: sheet.merge_cells("B2:B4"), data=[*TABLE, [], ["q3", None, "a3"]])
    rows = read_saved("a.xlsx", data)
    assert [row["input"] for row in rows.values] == ["passage", "passage", None]
    assert (rows.lines, rows.passed_over) == ([2, 3, 5], {"blank": 1})


def test_a_table_that_starts_away_from_the_corner_keeps_its_places(read_saved, workbook):
    table = [[], [], *([None, None, *row] for row in [*TABLE, ["q3", "#REF!", "a3"]])]
    rows = read_saved("a.xlsx", workbook(lambda sheet: sheet.merge_cells("D4:D5"), data=table))
    assert [(row["instruction"], row["input"]) for row in rows.values] == [
        ("q1", "passage"),
        ("q2", "passage"),
    ]
    [(line, detail)] = rows.invalid
    assert line == 6 and "D6 has the error #REF!" in detail


def test_an_error_in_a_column_that_may_be_unused_is_a_warning(read_saved, workbook):
    rows = read_saved("a.xlsx", workbook(data=[["q", "a", "score"], ["1", "2", "#DIV/0!"]]))
    assert rows.values == [{"q": "1", "a": "2", "score": None}]
    assert [(concern.code, line) for concern, line in rows.concerns] == [("error_cell", 2)]


def test_a_row_of_nothing_but_errors_is_not_blank(read_saved, workbook):
    rows = read_saved("a.xlsx", workbook(data=[["q", "a"], ["1", "2"], ["#N/A", "#N/A"]]))
    assert [line for line, _ in rows.invalid] == [3]


@pytest.mark.parametrize("cell", ["XFD5000", "L1048576"])
def test_a_stray_cell_far_away_is_refused_by_name(read_saved, workbook, cell):
    with pytest.raises(TokenmillError, match=cell):
        read_saved("a.xlsx", workbook(lambda sheet: sheet.__setitem__(cell, " "), data=TABLE))


def test_a_stray_space_nearby_changes_nothing(read_saved, workbook):
    rows = read_saved("a.xlsx", workbook(lambda sheet: sheet.__setitem__("Z900", " "), data=TABLE))
    assert [list(row.values()) for row in rows.values] == TABLE[1:]


def test_every_other_sheet_with_content_is_named(read_saved, workbook):
    def hide(sheet):
        sheet.parent["Secret"].sheet_state = "hidden"

    data = workbook(hide, data=TABLE, Notes=[["Read me"]], Empty=[], Secret=TABLE)
    named = [concern.message.split('"')[1] for concern, _ in read_saved("a.xlsx", data).concerns]
    assert named == ["Notes", "Secret"]
