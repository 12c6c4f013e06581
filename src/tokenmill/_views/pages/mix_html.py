"""The table of sources: what was kept of each, and its part of each split."""

from tokenmill._base.report import Report, SourceReport
from tokenmill._base.wording import percent
from tokenmill._views import facts
from tokenmill._views.html import Html, section, table, tag

_BAR = ""


def mix_section(report: Report) -> Html:
    has_asked = any(source.asked_share is not None for source in report.sources)
    measure = report.mixed_by or "samples"
    samples = f"{facts.sample_unit(report)}s"
    columns = [_BAR, *["asked"] * has_asked, "share", *["repeats"] * bool(report.mixed_by)]
    columns += [samples, "tokens", "trained"]
    longest_bar = max(
        max(source.asked_share or 0, _share(report, source, split))
        for source in report.sources
        for split in report.splits
    )

    def split_cells(source: SourceReport, split: str) -> list[Html]:
        figures = _figures(report, source, split, longest_bar) if split else {}
        return [
            tag("td", "split", split or "no split"),
            *(_cell(c, figures.get(c, "")) for c in columns),
        ]

    def rows(source: SourceReport) -> list[Html]:
        # A source that gave no sample still gets a row, for what was dropped of it.
        first, *others = [split_cells(source, split) for split in source.splits or [""]]
        span = str(1 + len(others))
        name = tag("bdi", "", source.name), tag("span", "note", "+".join(source.schemas))
        own = [
            tag("td", "name", *name, rowspan=span),
            _cell("kept", f"{source.rows_kept:,}", rowspan=span),
            _cell("dropped", f"{source.rows_dropped:,}", rowspan=span),
        ]
        return [tag("tr", "", *cells) for cells in [own + first, *others]]

    note = (
        f"Kept and dropped are {facts.row_unit(report)}s of the input. A share is of the split's "
    )
    note += f"{samples if measure == 'samples' else measure.replace('_', ' ')}."
    note += " An upright line marks the share that was asked for." * has_asked
    header = ["source", "kept", "dropped", "split", *columns]
    return section("Mix", note, tag("div", "mix", table(header, *map(rows, report.sources))))


def _figures(
    report: Report, source: SourceReport, split: str, longest_bar: float
) -> dict[str, str]:
    """The text of each column, for one source in one split."""
    part, share = source.splits[split], _share(report, source, split)
    marks = [tag("i", "", style=f"width:{100 * share / longest_bar:.2f}%")]
    figures = {
        "share": percent(share),
        f"{facts.sample_unit(report)}s": f"{part.samples:,}",
        "tokens": f"{part.tokens:,}",
        "trained": percent(part.trained_tokens, part.tokens),
    }
    if split == "train":
        figures["repeats"] = f"{source.repeats:.2f}"
        if source.asked_share is not None:
            figures["asked"] = percent(source.asked_share)
            marks.append(tag("b", "", style=f"left:{100 * source.asked_share / longest_bar:.2f}%"))
    return figures | {_BAR: tag("span", "share", *marks)}


def _share(report: Report, source: SourceReport, split: str) -> float:
    # Some trainers mix for themselves, so the samples written need not show the training share.
    if split == "train":
        return source.share
    measure = report.mixed_by or "samples"
    amount: int = getattr(source.splits[split], measure) if split in source.splits else 0
    whole: int = getattr(report.splits[split], measure)
    return amount / max(whole, 1)


def _cell(column: str, content: str, **attributes: str) -> Html:
    """A narrow page has no header, so each cell carries its column's name."""
    return tag("td", "bar" * (column == _BAR), content, **attributes, **{"data-label": column})
