"""Runs every check on a block."""

from collections.abc import Mapping, Sequence
from itertools import chain

from tokenmill._base.chat import Record
from tokenmill._base.concerns import UNDECLARED_TOOL, Concern
from tokenmill._base.model import Model
from tokenmill._input.shapes import FileShape
from tokenmill._input.shapes.known.message_list import AGENT_LOG
from tokenmill._input.shapes.values import quoted
from tokenmill._pipeline.encode.content.answers import faults_of_text
from tokenmill._pipeline.encode.content.calls import faults_of_calls, missing_results
from tokenmill._pipeline.encode.content.loops import loops
from tokenmill._pipeline.encode.content.markers import foreign_markers
from tokenmill._pipeline.encode.content.stop_reasons import cut_off_rows, stopped_early
from tokenmill._pipeline.encode.content.subjects import (
    Finding,
    chats_to_learn,
    trained_answers,
)
from tokenmill._pipeline.job import SourceJob


def find_faults(
    records: Mapping[int, Record],
    rows: Sequence[object],
    cut_off_responses: Mapping[int, object],
    shape: FileShape,
    source: SourceJob,
    model: Model,
) -> list[Finding]:
    """The first fault of each kind in each row, in the rows' order.

    `rows` are as they were parsed, and `cut_off_responses` is as `to_records` gives it.
    """
    chats = chats_to_learn(records)
    answers = trained_answers(chats, source.labelling)
    # A pair's column does not say which side it is about.
    cut_off = {} if shape.holds == "pairs" else cut_off_rows(rows)
    for row, reason in cut_off_responses.items():
        cut_off[row] = f"the response has the stop reason {quoted(reason)}"
    found = chain(
        faults_of_text(answers),
        stopped_early(chats, answers, cut_off),
        loops(answers),
        faults_of_calls(chats, answers, source.labelling),
        missing_results(chats, answers),
        foreign_markers(records, chats, answers, model, source.templates.values()),
    )
    first: dict[tuple[int, Concern], Finding] = {}
    for finding in found:
        # The reader of a log has warned already if it has no tools at all.
        is_repeat = finding.concern is UNDECLARED_TOOL and shape.name == AGENT_LOG.name
        if not is_repeat or chats[finding.row].tools:
            first.setdefault((finding.row, finding.concern), finding)
    return [first[key] for key in sorted(first)]
