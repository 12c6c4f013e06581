"""`tokenmill.Report`: a build's figures, with a few decoded samples and the HTML methods."""

from typing import TYPE_CHECKING, Any

from msgspec import structs

from tokenmill._base import report as _report
from tokenmill._base.concerns import CONTENT_FAULTS
from tokenmill._base.errors import TokenmillError
from tokenmill._base.passage import Passage
from tokenmill._base.wording import counted

if TYPE_CHECKING:
    from tokenmill._pipeline.report.finish import FinishedBuild

_LONGEST_STRETCH = 360
_ADVICE = {"prefixes", "reference_labeller", "validation_leak", *(c.code for c in CONTENT_FAULTS)}


class Report(_report.Report, kw_only=True):
    """A build's figures, overall and for each of `sources`."""

    # These are not in the JSON: a few decoded samples of each source, the number of blocks, and how
    # many of those came from the cache or an unfinished run.
    _passages: list[Passage]
    _blocks: int
    _blocks_reused: int
    # The folder that was built. A check has none.
    _output: str | None

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if key[0] != "_"}

    def to_html(self) -> str:
        """The text of `report.html`."""
        from tokenmill._views.html import page
        from tokenmill._views.report_html import report_html, report_title

        body = report_html(self, self._passages, self._output, has_links=bool(self._output))
        return page(report_title(self, self._output), body)

    def _repr_html_(self) -> str:
        from tokenmill._views.html import fragment
        from tokenmill._views.report_html import report_html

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
            decoder.passage(e.tokens.ids, e.tokens.trained, longest=_LONGEST_STRETCH),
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


def forbidden(warnings: list[_report.ReportWarning]) -> list[_report.ReportWarning]:
    """The warnings that --strict makes errors: all but those that are only advice."""
    return [warning for warning in warnings if warning.code not in _ADVICE]


def forbid_warnings(warnings: list[_report.ReportWarning], whose: str) -> None:
    if warnings := forbidden(warnings):
        raise TokenmillError(
            f"--strict forbids the {whose}'s {counted(len(warnings), 'warning')}",
            "\n".join(warning.message for warning in warnings),
        )
