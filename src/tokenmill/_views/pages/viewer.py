"""Draws the viewer's pages as streams, so that a search shows its hits as it finds them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import PurePath
from typing import Any
from urllib.parse import urlencode

import msgspec
import numpy as np

from tokenmill._base.tokens import IGNORE, common_length
from tokenmill._base.wording import counted, percent
from tokenmill._inspect.search import Address, Filters, Hit, Search, dropped, untrained_answers
from tokenmill._inspect.show import BuiltFolder, Segment
from tokenmill._views import facts
from tokenmill._views.html import Html, joined, key_to_marks, passage_figure, tag, void_tag

_ON_A_PAGE = 50
_PREVIEW_TOKENS = 60


def link(path: str, filters: Filters, **more: object) -> str:
    query = urlencode(msgspec.to_builtins(filters) | more)
    return f"{path}?{query}" if query else path


def address_link(path: str, filters: Filters, address: Address, **more: object) -> str:
    return link(path, filters, at=":".join(map(str, address)), **more)


class Viewer:
    def __init__(self, built: BuiltFolder, name: str) -> None:
        self.built, self.name, self._report = built, PurePath(name).name or name, built.report

    def header(self, current: str) -> Html:
        tabs = {"/": "Samples", "/dropped": "Dropped", "/report.html": "Report"}
        links = (
            tag("a", "current" * (path == current), text, href=path) for path, text in tabs.items()
        )
        return tag("nav", "tabs", tag("b", "", tag("bdi", "", self.name)), *links)

    def samples(self, filters: Filters, after: Address | None) -> Iterator[Html]:
        report = self._report
        reasons = (
            report.get("answers", {}).get("untrained", ()) if report.get("answers_listed") else ()
        )
        choices = {
            "source": [source["name"] for source in report["sources"]],
            "split": list(report["splits"]),
            "tool": list(report.get("tool_calls", ())),
            "warning": list(dict.fromkeys(w["code"] for w in report["warnings"] if w["first"])),
            "reason": [reason for reason in reasons if reason not in facts.UNLISTED_REASONS],
        }
        yield _form("/", filters, choices, "Search the text that the model sees", has_lengths=True)
        if filters == Filters():
            unit = "pair" if report["kind"] == "pairs" else "sample"
            size = f"{counted(report['samples'], unit)}, {counted(report['tokens'], 'token')}"
            yield tag("p", "note count", f"{size}, in the order of the output's rows.")
        yield Html('<ol class="hits">')
        shown, last = 0, after
        for hit in Search(self.built, filters).hits(after):
            if hit and shown == _ON_A_PAGE and last:
                more = address_link("/", filters, last)
                yield joined([Html("</ol>"), _steps(None, more, "", "More")])
                return
            yield self._hit(hit, filters) if hit else Html()
            shown, last = shown + bool(hit), hit.address if hit else last
        yield joined([Html("</ol>"), _end(shown, "sample")])

    def _hit(self, hit: Hit, filters: Filters) -> Html:
        side = hit.sides[0]
        trained = np.flatnonzero(side.labels != IGNORE)
        length = side.depth + len(side.ids)
        size = f"{counted(length, 'token')}, {percent(len(trained), length)} trained"
        if hit.around:
            before, phrase, after = hit.around
            text = joined(["…" + before, tag("b", "found", phrase), after + "…"])
        else:
            text = joined([self.built.preview(side, _PREVIEW_TOKENS)])
        held_out = tag("span", "badge", "validation") if hit.address.split != "train" else ""
        head = tag("span", "head", tag("bdi", "", side.title), held_out, tag("span", "note", size))
        href = address_link("/sample", filters, hit.address) + "#found" * bool(hit.around)
        return tag("li", "", tag("a", "", head, tag("span", "preview", text), href=href))

    def sample(self, filters: Filters, address: Address, with_ids: bool) -> Iterator[Html]:
        sides = self.built.whole_sample(*address)
        first = sides[0]
        earlier, later = (address_link(path, filters, address) for path in ("/previous", "/next"))
        ids = address_link("/sample", filters, address, **({} if with_ids else {"ids": 1}))
        others = [
            tag("a", "", "Back to the list", href=link("/", filters), id="up"),
            tag("a", "", "Hide token ids" if with_ids else "Show token ids", href=ids, id="ids"),
        ]
        yield _steps(earlier, later, "Previous", "Next", *others)
        yield tag("h1", "", tag("bdi", "", first.title))
        about = [first.source, f"{address.split} row {address.row:,}"]
        about += [f"{name} = {msgspec.json.encode(v).decode()}" for name, v in first.kept.items()]
        yield tag("p", "note", " · ".join(about))
        yield self._of_its_chat(first, filters, address)
        yield key_to_marks()
        if len(sides) == 1:
            yield self._figure(first, first.answer, filters, with_ids)
            return
        asked = int(np.argmax(first.labels != IGNORE))
        shared = min(common_length(*(side.ids.astype(np.uint32) for side in sides)), asked)
        yield self._figure(first.part(0, shared), "The prompt", filters, with_ids)
        both = (
            self._figure(s.part(shared, None), s.answer.capitalize(), filters, with_ids)
            for s in sides
        )
        yield tag("div", "sides", *both)

    def _figure(self, side: Segment, caption: str, filters: Filters, with_ids: bool) -> Html:
        passage = msgspec.structs.replace(self.built.passage(side), place=caption)
        if not with_ids:
            return passage_figure(passage, filters.q)
        tokens = (
            tag("span", "trained" * (t.label != IGNORE), tag("i", "", str(t.id)), _visible(t.text))
            for t in self.built.tokens(side)
        )
        size = tag("span", "note", facts.passage_size(passage))
        return tag(
            "figure",
            "",
            tag("figcaption", "", tag("b", "", caption), size),
            tag("div", "ids", *tokens),
        )

    def _of_its_chat(self, first: Segment, filters: Filters, address: Address) -> Html:
        """Link to the chat's other samples, window by window, and list its untrained answers."""
        windows: dict[int, list[Html]] = {}
        found = self.built.samples_from(first.place) if first.of_row else []
        for split, row, number, origin in found:
            own = Address(split, row, number)
            href, text = address_link("/sample", filters, own), str((origin.of_row or (1,))[0])
            chip = tag("a", "current" * (own == address), text, href=href)
            windows.setdefault((origin.window or (0,))[0], []).append(chip)
        groups = (
            tag("span", "window", tag("span", "note", f"window {n}") if n else "", *chips)
            for n, chips in windows.items()
        )
        chat = (
            tag("nav", "chat", tag("span", "note", "This chat's samples"), *groups) if found else ""
        )
        answers = untrained_answers(self.built, first.place)
        items = (tag("li", "", tag("code", "", a.reason), f" {a.detail}") for a in answers)
        summary = tag("summary", "", f"{counted(len(answers), 'answer')} of this chat not trained")
        return joined(
            [chat, tag("details", "", summary, tag("ul", "drops", *items)) if answers else ""]
        )

    def dropped(self, filters: Filters, skipped: int) -> Iterator[Html]:
        report = self._report
        counts = Counter(report["dropped"])
        counts.update(report.get("answers", {}).get("untrained", {}).keys() - counts.keys())
        reasons = [r for r in counts if r in report["dropped"] or r not in facts.UNLISTED_REASONS]
        yield _form("/dropped", filters, {"reason": reasons}, "Search the reasons' details")
        rows = counted(report["rows_dropped"], "row")
        answers = counted(report.get("answers_listed", 0), "answer")
        yield tag("p", "note count", f"{rows} dropped, and {answers} listed as not trained.")
        found = list(islice(dropped(self.built, filters), skipped, skipped + _ON_A_PAGE + 1))
        items = []
        for own in found[:_ON_A_PAGE]:
            place, what = f"{own.file}:{own.line}", "row" if own.message is None else "answer"
            head = tag(
                "span",
                "head",
                tag("bdi", "", place),
                tag("span", "badge", own.reason),
                tag("span", "note", what),
            )
            body = head, tag("span", "preview", own.detail)
            # A dropped row has no sample, but an untrained answer's chat may have.
            href = {} if own.message is None else {"href": link("/origin", Filters(), place=place)}
            items.append(tag("li", "", tag("a", "", *body, **href)))
        yield tag("ol", "hits", *items)
        more = link("/dropped", filters, skip=skipped + _ON_A_PAGE)
        yield (
            _steps(None, more, "", "More") if len(found) > _ON_A_PAGE else _end(len(found), "line")
        )


def _visible(text: str) -> str:
    return text.replace(" ", "·").replace("\n", "↵").replace("\t", "→")


def _end(count: int, unit: str) -> Html:
    return tag("p", "note count", "That is all." if count else f"No {unit} matches.", id="end")


def _steps(previous: str | None, following: str, back: str, on: str, *others: Html) -> Html:
    earlier = tag("a", "", f"← {back}", href=previous, id="previous") if previous else ""
    keys = "Keys: j and k, or the arrows, to step · t for ids · u for the list" if previous else ""
    later = tag("a", "", f"{on} →", href=following, id="next")
    return tag("nav", "steps", earlier, later, *others, tag("span", "note keys", keys))


def _form(
    path: str,
    filters: Filters,
    choices: Mapping[str, Iterable[str]],
    hint: str,
    has_lengths: bool = False,
) -> Html:
    def field(name: str, label: str, **more: Any) -> Html:
        value = str(getattr(filters, name) or "")
        return tag("label", name, label, void_tag("input", name=name, value=value, **more))

    def menu(name: str, options: list[str]) -> Html:
        chosen = getattr(filters, name)
        items = (
            tag(
                "option", "", own or "any", value=own, **({"selected": ""} if own == chosen else {})
            )
            for own in dict.fromkeys(["", *options, chosen])
        )
        return tag("label", "", name.capitalize(), tag("select", "", *items, name=name))

    fewest = {"source": 2, "split": 2}
    menus = [menu(n, own) for n in choices if len(own := list(choices[n])) >= fewest.get(n, 1)]
    bounds = {"shortest": "Tokens from", "longest": "to"} if has_lengths else {}
    return tag(
        "form",
        "filters",
        field("q", "Phrase", type="search", placeholder=hint),
        *menus,
        field("file", "File"),
        *(field(name, label, type="number", min="0") for name, label in bounds.items()),
        tag("button", "", "Find"),
        tag("a", "", "Clear", href=path) if filters != Filters() else "",
        action=path,
    )
