"""Numbers in messages."""


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def percent(part: float, whole: float = 1) -> str:
    """Never 0% of something, or 100% of less than all."""
    if not part or part >= whole:
        return "100%" if part else "0%"
    return "<0.1%" if part / whole < 0.0005 else f"{min(part / whole, 0.999):.1%}"
