"""The option reference, made from the settings' declarations."""

import re

import click
from docs.code_blocks import PAGES

from support.generated_docs import assert_current
from tokenmill._cli.build import build
from tokenmill._config.recipe import SOURCE_SETTINGS

INTRODUCTION = """\
# Options of `tokenmill build`

`make docs` generates this page. `--max-length`, the recipe key `max_length` and the Python argument
`max_length` are one setting. A switch that a recipe turns on is turned off by its opposite, such as
`--no-pack`. A source in a [recipe](../concepts/mixing.md#recipes) may have its own value of those
marked "per source".
"""


def test_the_option_reference_is_current():
    lines = [INTRODUCTION]
    for heading, options in build._sections.items():
        lines += [f"## {heading}\n", "| Option | Meaning | Per source |", "|---|---|---|"]
        for option in options:
            usage, meaning = option.get_help_record(click.Context(build))
            own = "yes" if option.name in SOURCE_SETTINGS else ""
            usage, meaning = (
                usage.replace("|", "\\|"),
                re.sub(r"(--[a-z-]+[a-z])", r"`\1`", meaning),
            )
            lines.append(f"| `{usage}` | {meaning} | {own} |")
        lines.append("")
    assert_current("reference/options.md", "\n".join(lines))


def test_every_link_between_pages_leads_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
    ]
    assert len(links) > len(PAGES)
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), (page.name, link)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, (page.name, link)
