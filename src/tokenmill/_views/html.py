"""HTML with nothing to fetch. Everything from a user is escaped."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from tokenmill._base.passage import Passage, Stretch
from tokenmill._base.report import ReportWarning
from tokenmill._views.facts import WHY_UNTRAINED, passage_size
from tokenmill._views.passage import folded, turns_of
from tokenmill._views.terminal import harmless

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Html(str):
    """Markup of our own. Any other string is escaped where it is put into a tag."""

    __slots__ = ()


def tag(name: str, classes: str, /, *children: str, **attributes: str) -> Html:
    given = {"class": classes, **attributes} if classes else attributes
    opening = "".join(f' {key}="{_text(value)}"' for key, value in given.items())
    return Html(f"<{name}{opening}>{joined(children)}</{name}>")


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else _text(part) for part in parts))


def _text(text: str) -> str:
    return escape("\t".join(map(harmless, text.split("\t"))))


def void_tag(name: str, /, **attributes: str) -> Html:
    return Html(tag(name, "", **attributes).removesuffix(f"</{name}>"))


def page(title: str, body: Html) -> str:
    return body.join(page_around(title))


def page_around(title: str, policy: str = _POLICY, style: str = "", script: str = "") -> list[str]:
    """Return what comes before a page's content, and what comes after it."""
    own = f"<style>\n{style}</style><script>{script}</script>" if script else ""
    start = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">\n'
        f"{tag('title', '', title)}</head>\n"
        f'<body class="tokenmill whole-page">{_style()}{own}\n<main>'
    )
    return [start, "</main></body></html>\n"]


def fragment(body: Html) -> str:
    # The last two classes keep a notebook from taking dollar signs in the data for formulas.
    return tag("div", "tokenmill in-notebook tex2jax_ignore mathjax_ignore", _style(), body)


def _style() -> Html:
    return Html(f"<style>\n{(files(__package__) / 'report.css').read_text('utf-8')}</style>")


def section(heading: str, note: str, *children: str) -> Html:
    lead = [tag("h2", "", heading), *([tag("p", "note", note)] if note else [])]
    return tag("section", "", *lead, *children, id=heading.lower().replace(" ", "-"))


def figure_cards(figures: Iterable[tuple[str, str, str]]) -> Html:
    cards = (
        tag("div", "", tag("dt", "", label), tag("dd", "value", value), tag("dd", "note", note))
        for label, value, note in figures
    )
    return tag("dl", "figures", *cards)


def table(header: Sequence[str], *groups: Iterable[Html]) -> Html:
    """Each group is some rows that belong together."""
    head = tag("thead", "", tag("tr", "", *(tag("th", "", cell, scope="col") for cell in header)))
    bodies = (tag("tbody", "", *rows) for rows in groups)
    return tag("div", "scrolls", tag("table", "", head, *bodies))


def table_row(cells: Iterable[str], classes: str = "") -> Html:
    return tag("tr", classes, *(tag("td", "", cell) for cell in cells))


def warnings_section(warnings: Sequence[ReportWarning]) -> Html:
    items = (
        tag(
            "li",
            "",
            tag("code", "", warning.code),
            tag("p", "", warning.message),
            tag("p", "note", f"First: {', '.join(warning.first)}") if warning.first else "",
        )
        for warning in warnings
    )
    return section("Warnings", "", tag("ul", "warnings", *items)) if warnings else Html()


def key_to_marks(passages: Iterable[Passage] = ()) -> Html:
    """It explains gaps only if one of `passages` has any."""
    has_gap = any(stretch.kind == "gap" for passage in passages for stretch in passage.stretches)
    about_gaps = (
        tag("span", "gap", "A dashed box"),
        " stands for a part of the sample that is not shown here.",
    )
    return tag(
        "p",
        "note key",
        tag("mark", "", "Underlined text"),
        " is trained. ",
        tag("span", "special", "Boxed text"),
        " is a special token. ",
        *about_gaps * has_gap,
    )


def preformatted(classes: str, *children: str) -> Html:
    # HTML drops a line break straight after <pre>, so give it one that is not the text's.
    return tag("pre", classes, Html("\n"), *children)


def passage_figure(passage: Passage, phrase: str = "") -> Html:
    """Draw a sample turn by turn, and point out a phrase in it."""
    place = tag("b", "", passage.place) if passage.place else ""
    caption = place, tag("span", "note", passage_size(passage))
    text = joined(_turn(role, own, phrase) for role, own in turns_of(passage.stretches))
    text = Html(text.replace('<b class="found"', '<b id="found" class="found"', 1))
    return tag("figure", "", tag("figcaption", "", *caption), preformatted("passage", text))


def _turn(role: str, stretches: Sequence[Stretch], phrase: str) -> Html:
    """Labels are drawn by CSS, so that the text which is copied is the sample's alone."""
    text = joined(_folded(stretch, phrase) for stretch in stretches)
    if not role:
        return text
    label = role
    if role == "assistant" and not any(stretch.trained for stretch in stretches):
        why = next(filter(None, (stretch.why_untrained for stretch in stretches)), "")
        label += f" · not trained: {WHY_UNTRAINED[why]}"
    return tag("span", f"turn {role}", text, **{"data-label": label})


def _folded(stretch: Stretch, phrase: str) -> Html:
    if not (parts := folded(stretch, phrase)):
        return _stretch(stretch, phrase)
    head, middle, tail, size = parts
    summary = tag("summary", "", **{"data-label": size})
    return joined([head, tag("details", "fold", summary, middle), tail])


def _found(text: str, phrase: str) -> Html:
    pieces = re.split(f"({re.escape(phrase)})", text, flags=re.IGNORECASE) if phrase else [text]
    return joined(tag("b", "found", own) if at % 2 else own for at, own in enumerate(pieces))


def _stretch(stretch: Stretch, phrase: str) -> Html:
    if stretch.kind != "text":
        boxed = tag("span", stretch.kind, _found(stretch.text, phrase))
        return tag("mark", "", boxed) if stretch.trained else boxed
    if not stretch.trained:
        return _found(stretch.text, phrase)
    # Each line gets its own mark, since Firefox garbles right-to-left lines that share one.
    # A trained line break would be invisible. CSS draws its sign, so that it is not copied.
    *lines, last = (_found(line, phrase) for line in stretch.text.split("\n"))
    marks = (joined([tag("mark", "", line, tag("span", "break")), "\n"]) for line in lines)
    return joined([*marks, tag("mark", "", last) if last else ""])
