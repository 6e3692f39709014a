"""Parsing and formatting of sizes and durations."""

import re

_PREFIXES = "kMGT"
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse_bytes(text: str) -> int | None:
    """The bytes in "8GB" or "512 MiB", or None if the text is not a size."""
    match = _SIZE.fullmatch(text)
    if match is None:
        return None
    number, prefix, binary = match.groups()
    power = _PREFIXES.lower().index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def format_bytes(n_bytes: float) -> str:
    for prefix in ("", *_PREFIXES):
        if n_bytes < 999.5 or prefix == _PREFIXES[-1]:
            break
        n_bytes /= 1000
    return f"{n_bytes:.3g} {prefix}B"


def format_seconds(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds * 1000, 0.001):.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
