"""Numbers in sentences."""

from collections.abc import Iterable


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    """Join words as in a sentence: 24, 48 and 96."""
    *others, last = list(words) or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def length(seconds: float) -> str:
    for unit, unit_s, least in (("days", 86_400, 3), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= least * unit_s:
            return f"{seconds / unit_s:,.1f} {unit}"
    return f"{seconds:.3g} s"
