"""The length histogram. It is made of boxes, not a picture, so its labels never shrink."""

from math import log2

from tokenmill._base.report import LengthBin, Report
from tokenmill._base.wording import counted
from tokenmill._views import facts
from tokenmill._views.html import Html, tag

_MOST_TICKS = 10


def histogram_html(report: Report) -> Html:
    lengths, limit, unit = report.lengths, report.max_length, facts.sample_unit(report)
    bins = lengths.histogram
    # The axis runs from one power of two to another, and always includes the limit.
    low = max(min(bins[0].first - 1, limit or bins[0].first), 1).bit_length() - 1
    high = max(max(bins[-1].last - 1, limit or 0).bit_length(), low + 1)
    tallest = max(bin_.samples for bin_ in bins)

    def across(length: int) -> float:
        return 100 * (log2(max(length, 1)) - low) / (high - low)

    def bar(bin_: LengthBin) -> Html:
        left, right = across(bin_.first - 1), across(bin_.last)
        return tag(
            "i",
            "over" if limit and bin_.first > limit else "",
            style=f"left:{left:.2f}%;width:{right - left:.2f}%;"
            f"height:{100 * bin_.samples / tallest:.2f}%",
            title=f"{bin_.first:,} to {bin_.last:,} tokens: {counted(bin_.samples, unit)}",
        )

    marks = [bar(bin_) for bin_ in bins if bin_.samples]
    if limit:
        side = "limit leftward" if across(limit) > 50 else "limit"
        label = tag("b", "", f"limit {limit:,}")
        marks.append(tag("span", side, label, style=f"left:{across(limit):.2f}%"))
    ticks = (
        tag("span", "", _short(1 << power), style=f"left:{across(1 << power):.2f}%")
        for power in range(low, high + 1, -(-(high - low) // _MOST_TICKS))
    )
    described = (
        f"{unit.capitalize()}s by length, from {lengths.shortest:,} to {lengths.longest:,} tokens"
    )
    plot = tag("div", "plot", *marks, **{"role": "img", "aria-label": described})
    legend = tag(
        "ul", "legend", *_legend(report), tag("li", "", f"Tallest bar: {counted(tallest, unit)}")
    )
    return tag("div", "", tag("div", "histogram", plot, tag("div", "ticks", *ticks)), legend)


def _legend(report: Report) -> list[Html]:
    lengths, limit, unit = report.lengths, report.max_length, facts.sample_unit(report)
    if not limit:
        return [tag("li", "fits", f"No limit: {counted(lengths.samples, unit)}")]
    over = sum(bin_.samples for bin_ in lengths.histogram if bin_.first > limit)
    fates = {
        "dropped": report.dropped.get("too_long"),
        "shortened": report.rows_shortened,
        "made into windows": report.rows_windowed,
    }
    known = [f"{counted(n, facts.row_unit(report))} {fate}" for fate, n in fates.items() if n]
    outcome = f" ({', '.join(known)})" if known else ""
    return [
        tag("li", "fits", f"Within the limit: {counted(lengths.samples - over, unit)}"),
        *[tag("li", "over", f"Over it: {counted(over, unit)}{outcome}")] * bool(over),
    ]


def _short(length: int) -> str:
    return f"{length >> 10}k" if length >= 1024 else str(length)
