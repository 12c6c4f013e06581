"""The code in the Markdown pages. CONTRIBUTING.md says how each kind of block is treated."""

import re
from textwrap import dedent
from typing import NamedTuple

from support.generated_docs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")])

_BLOCK = re.compile(
    r"(?:^ *<!-- not run: (?P<reason>[^\n]+) -->\n+)?"
    r"^(?P<fence> *```)(?P<language>\w*)\n(?P<code>.*?)^(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)
_WHOLE_PAGE = re.compile(r"^<!-- no block on this page is run: (.+) -->$", re.MULTILINE)
_OTHER_TOOLS = re.compile(r"^# Before\n.*?^# After\n", re.MULTILINE | re.DOTALL)


class CodeBlock(NamedTuple):
    page: str
    line: int
    # The nearest heading above it.
    section: str
    language: str
    code: str
    why_not_run: str | None

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def our_code(self):
        """Without the lines that show what users of another tool had before."""
        return _OTHER_TOOLS.sub("", self.code)


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    whole_page = _WHOLE_PAGE.search(text)
    for found in _BLOCK.finditer(text):
        above = text[: found.start("fence")]
        yield CodeBlock(
            page.name,
            above.count("\n") + 1,
            ["", *re.findall(r"^##+ (.*)", above, re.MULTILINE)][-1],
            found["language"],
            dedent(found["code"]),
            found["reason"] or (whole_page and whole_page[1]),
        )


def commands_in(script):
    lines = map(str.strip, script.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("#")]
