"""The page of every warning and reason, made from their list in the source."""

import ast
import re

from support.generated_docs import ROOT, assert_current
from tokenmill._base import concerns
from tokenmill._base.concerns import BAD_ANSWERS, DEPARTURES
from tokenmill._inspect.audit.faults import FAULTS

INTRODUCTION = """\
# Warnings and reasons

`make docs` generates this page. A warning means that you should act, and `--strict` fails on any.
Its message names the first rows, and `warnings.jsonl` lists all of them.
"""
SECTIONS = {
    **concerns.WARNINGS,
    "Notes, which need no action": concerns.NOTES,
    "Why a row is dropped": concerns.DROPPED_ROWS,
    "Why an answer is not trained": concerns.UNTRAINED_ANSWERS,
}
REMARKS = {
    "Why a row is dropped": "Under `--drop`, the reason may also be a fault's code.",
    "Why an answer is not trained": "An answer may also have the reason of its row.",
}
CODE_IN_PROSE = re.compile(
    r"--[a-z-]+[a-z]( (all|last|auto|split|window|prompt|transcript|failed-calls)\b)?"
    r"|\w+_\w+(\.jsonl|=\w+)?|tokenmill tools"
)


def cells(code, meaning, remedy):
    text = CODE_IN_PROSE.sub(r"`\g<0>`", f"{meaning.rstrip('.')}. | {remedy}")
    return f"| `{code}` | {text[0].upper()}{text[1:]} |".replace("|  |", "| |")


def test_the_page_of_warnings_is_current():
    audit = {fault.code: fault.message.partition(". ")[::2] for fault in FAULTS}
    lines = [INTRODUCTION]
    for heading, own in (SECTIONS | {"Faults in tokenized data": audit}).items():
        lines += [f"## {heading}\n", *([f"{REMARKS[heading]}\n"] if heading in REMARKS else [])]
        lines += ["| Code | Meaning | What to do |", "|---|---|---|"]
        lines += [*(cells(code, *about) for code, about in own.items()), ""]
    assert_current("reference/warnings.md", "\n".join(lines))


def codes_in(tree):
    """Yield the codes that the source gives to concerns, to errors and to answers."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("Concern" | "concern"), [ast.Constant(code), *_]):
                yield code
            case ast.keyword("reason", ast.Constant(code)):
                yield code
            case ast.Assign([ast.Attribute(attr="reason") | ast.Name("ASSUMED_EOS")], value):
                yield from (own.value for own in [value] if isinstance(own, ast.Constant))
            case ast.Call(ast.Attribute(attr="drop" | "drop_rows" | "untrain" | "_list"), given):
                yield from (own.value for own in given if isinstance(own, ast.Constant))


def test_the_list_has_every_code_that_the_source_gives_and_no_other():
    sources = [file.read_text(encoding="utf-8") for file in (ROOT / "src").rglob("*.py")]
    given = {code for source in sources for code in codes_in(ast.parse(source))}
    listed = {code for section in SECTIONS.values() for code in section}
    assert {fault.code for fault in BAD_ANSWERS} < given
    assert given - DEPARTURES.keys() - listed == set()
    # A code that is in use stands somewhere besides its entry in the list.
    text = "".join(sources)
    unused = [own for own in listed if text.count(f'"{own}"') == text.count(f'"{own}": Code')]
    assert unused == []
