"""`tokenmill.Report`: a build's figures, with a few decoded samples and the HTML methods."""

from typing import TYPE_CHECKING, Any

from msgspec import structs

from tokenmill._base import report as _report
from tokenmill._base.errors import TokenmillError
from tokenmill._base.passage import Passage
from tokenmill._base.wording import counted

if TYPE_CHECKING:
    from tokenmill._inspect.audit import Audit
    from tokenmill._pipeline.report.finish import FinishedBuild

_LONGEST_STRETCH = 360


class Report(_report.Report, kw_only=True):
    """A build's figures, overall and for each of `sources`."""

    # These are not in the JSON: a few decoded samples of each source, the number of blocks, and how
    # many of those came from the cache or an unfinished run.
    _passages: list[Passage]
    _blocks: int
    _blocks_reused: int
    # This is the folder that was built. A check has none.
    _output: str | None

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if key[0] != "_"}

    def to_html(self) -> str:
        """Return the text of `report.html`."""
        from tokenmill._views.html import page
        from tokenmill._views.pages.report_html import report_html, report_title

        body = report_html(self, self._passages, self._output, has_links=bool(self._output))
        return page(report_title(self, self._output), body)

    def _repr_html_(self) -> str:
        from tokenmill._views.html import fragment
        from tokenmill._views.pages.report_html import report_html

        return fragment(report_html(self, self._passages, self._output, has_links=False))

    def __repr__(self) -> str:
        names = ("rows_read", "rows_kept", "dropped", "samples", "tokens", "trained_tokens")
        figures = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"<Report {figures}, warnings={[warning.code for warning in self.warnings]}>"


def readable_report(finished: "FinishedBuild", output: str | None = None) -> Report:
    from tokenmill._tokenizer.decoder import Decoder

    decoder = Decoder(finished.model.tokenizer_json)
    passages = [
        structs.replace(
            decoder.passage(
                e.tokens.ids, e.tokens.trained, e.tokens.marks, longest=_LONGEST_STRETCH
            ),
            source=e.source,
            place=e.place,
            split=e.split,
            is_part=e.is_part,
        )
        for e in finished.excerpts
    ]
    return Report(
        **structs.asdict(finished.report),
        _passages=passages,
        _blocks=finished.blocks,
        _blocks_reused=finished.blocks_reused,
        _output=output,
    )


def enforce_strict(result: "_report.Report | Audit", whose: str, *, lists: bool = True) -> None:
    """Fail on any warning or invalid row. The command prints warnings itself, without `lists`."""
    sources = result.sources if isinstance(result, _report.Report) else []
    invalid = sum(source.dropped.get("invalid", 0) for source in sources)
    counts = {"warning": len(result.warnings), "invalid row": invalid}
    if forbidden := " and ".join(counted(count, unit) for unit, count in counts.items() if count):
        lines = [f"[{warning.code}] {warning.message}" for warning in result.warnings if lists]
        lines += [row for source in sources for row in source.first_dropped.get("invalid", [])]
        raise TokenmillError(f"--strict forbids the {whose}'s {forbidden}", "\n".join(lines))
