"""Text formatting for notices, errors and reports."""

from collections.abc import Sequence

from ntbench.utils.credentials import redact_text

_MAX_ERROR_LENGTH = 200  # characters


def format_duration(seconds: float) -> str:
    """Format a duration in the smallest unit in which it is below 100: "1.5 s", "42 min" or "3.2 h"."""
    if seconds < 10:
        return f"{seconds:.2g} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def pluralize(count: int, noun: str) -> str:
    """Format a count with its noun: "1 trial" or "1,200 trials"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def join_words(words: Sequence[str]) -> str:
    """Join words as in a sentence: "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def summarize_error(error: Exception, uri: str = "") -> str:
    """Return the first line of a library's error message, truncated and without the credentials of `uri` or others."""
    first_line = redact_text(str(error), uri).strip().split("\n")[0]
    return first_line[:_MAX_ERROR_LENGTH]
