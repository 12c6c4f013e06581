"""Finds faults in what a block's rows say, such as an answer that loops.

Every build runs these checks, so each goes through a whole block with a test that costs little,
and looks closely only at what that leaves.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

from msgspec import Struct

from tokenmill._base.chat import Chat, Record
from tokenmill._base.concerns import UNDECLARED_TOOL
from tokenmill._config.labelling import Labelling
from tokenmill._input.shapes import FileShape, Logged
from tokenmill._input.shapes.known.message_list import AGENT_LOG
from tokenmill._pipeline.prepare.answers import Answer, Finding
from tokenmill._pipeline.prepare.faults.answers import (
    faults_of_text,
    stopped_early,
    without_context,
)
from tokenmill._pipeline.prepare.faults.calls import faults_of_calls, missing_results
from tokenmill._pipeline.prepare.faults.harness import harness_texts, stopped_by_user
from tokenmill._pipeline.prepare.faults.loops import loops
from tokenmill._pipeline.prepare.faults.markers import (
    MisreadMarker,
    foreign_markers,
    misread_answers,
)

__all__ = ["Checked", "MisreadMarker", "find_faults"]


class Checked(Struct, frozen=True):
    """A block's rows in each form that a check reads."""

    parsed: Sequence[object]
    shape: FileShape
    logged: Mapping[int, Logged]
    records: Mapping[int, Record]
    chats: Mapping[int, Chat]


def find_faults(
    rows: Checked,
    answers: Sequence[Answer],
    history: Sequence[Answer],
    labelling: Labelling,
    own_markers: str,
    misread_marker: MisreadMarker | None,
) -> list[Finding]:
    """Judge the `answers`. Of a request's `history`, judge only what later messages show."""
    chats, shape = rows.chats, rows.shape
    is_log = shape.name == AGENT_LOG.name
    # A pair's column does not say which side it is about, and a log's is about the run.
    columns = () if shape.holds == "pairs" or is_log else rows.parsed
    found = chain(
        stopped_early(chats, answers, columns, rows.logged),
        stopped_by_user(chats, [*answers, *history]),
        without_context(answers),
        harness_texts(answers),
        faults_of_text(answers),
        loops(answers),
        faults_of_calls(chats, answers, labelling),
        missing_results(chats, answers),
        misread_answers(chats, answers, misread_marker) if misread_marker else (),
        foreign_markers(rows.records, chats, answers, own_markers),
    )
    # The reader of a log has warned already if it has no tools at all.
    new = (f for f in found if not (is_log and f.concern is UNDECLARED_TOOL) or chats[f.row].tools)
    return sorted(new, key=lambda finding: finding.row)
