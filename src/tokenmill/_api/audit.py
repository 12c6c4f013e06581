"""What `check(built=...)` returns: the audit's findings, which can also be shown as HTML."""

from typing import Any

from msgspec import structs

from tokenmill._inspect import audit as inspection


class Audit(inspection.Audit, kw_only=True):
    """Each of `warnings` is one kind of fault, with the number of rows that have it."""

    def to_html(self) -> str:
        from tokenmill._views.audit import audit_html
        from tokenmill._views.facts import short_model_name
        from tokenmill._views.html import page

        title = f"audit of {self.rows_read:,} rows · {short_model_name(self.model)} · tokenmill"
        return page(title, audit_html(self))

    def _repr_html_(self) -> str:
        from tokenmill._views.audit import audit_html
        from tokenmill._views.html import fragment

        return fragment(audit_html(self))


def audit(*arguments: Any) -> Audit:
    return Audit(**structs.asdict(inspection.audit(*arguments)))
