"""Parsing durations such as "90s", "30m" and "1h30m"."""

import re
from datetime import timedelta

_SECONDS_BY_UNIT = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_TERM_PATTERN = r"(\d+(?:\.\d+)?)\s*(s|min|m|h|d)\s*"


def convert_to_seconds(duration: object) -> object:
    """Convert a timedelta, or text with units, to seconds. A number is already in seconds, and is returned as it is."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not isinstance(duration, str):
        return duration
    text = duration.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_TERM_PATTERN})+", text):
        raise ValueError("should be a duration such as 90s, 30m or 8h")
    return sum(float(amount) * _SECONDS_BY_UNIT[unit] for amount, unit in re.findall(_TERM_PATTERN, text))
