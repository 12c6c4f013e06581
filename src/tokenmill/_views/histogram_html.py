"""The length histogram. It is made of boxes, not a picture, so its labels never shrink."""

from math import log2

from tokenmill._base.report import LengthBin, Lengths
from tokenmill._base.wording import counted
from tokenmill._views.html import Html, tag

_MOST_TICKS = 10


def histogram_html(lengths: Lengths, limit: int | None) -> Html:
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
            title=f"{bin_.first:,} to {bin_.last:,} tokens: {counted(bin_.samples, 'sample')}",
        )

    marks = [bar(bin_) for bin_ in bins if bin_.samples]
    marks.append(tag("span", "peak", counted(tallest, "sample")))
    if limit:
        side = "limit leftward" if across(limit) > 70 else "limit"
        label = tag("b", "", f"limit {limit:,}")
        marks.append(tag("span", side, label, style=f"left:{across(limit):.2f}%"))
    ticks = (
        tag("span", "", _short(1 << power), style=f"left:{across(1 << power):.2f}%")
        for power in range(low, high + 1, -(-(high - low) // _MOST_TICKS))
    )
    described = f"Samples by length, from {lengths.shortest:,} to {lengths.longest:,} tokens"
    plot = tag("div", "plot", *marks, **{"role": "img", "aria-label": described})
    return tag("div", "histogram", plot, tag("div", "ticks", *ticks))


def _short(length: int) -> str:
    return f"{length >> 10}k" if length >= 1024 else str(length)
