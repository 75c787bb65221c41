"""How a number is written: with a decimal point or comma, thousands separators, and `<` or `>` if it is a bound."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from ntbench.data.schema.cell_text import normalize_text

DecimalMark = Literal[".", ","]

OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}

_THOUSANDS_SEPARATORS = "'\u2019 "  # In addition to the point or comma that is not the decimal mark.
_MINUS_SIGNS = "\u2212\u2013"  # Word processors replace the hyphen with one of these.
_BOUND = re.compile(r"\s*=?(?:(?P<upper>[<≤≦⩽\uff1c]+)|[>≥≧⩾\uff1e]+)\s*=?\s*(?P<number>.*)", re.DOTALL)


def _compile_number_pattern(mark: DecimalMark) -> re.Pattern[str]:
    separator = f"[{OTHER_MARK[mark]}{_THOUSANDS_SEPARATORS}]"
    integer = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+)"
    mantissa = f"(?:{integer}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return re.compile(f"[-+{_MINUS_SIGNS}]?{mantissa}(?:[eE][-+{_MINUS_SIGNS}]?[0-9]+)?")


_NUMBER_PATTERNS = {mark: _compile_number_pattern(mark) for mark in OTHER_MARK}


def is_number(text: str) -> bool:
    """Return whether `text` is a number under either decimal mark."""
    text = normalize_text(text)
    return any(pattern.fullmatch(text) for pattern in _NUMBER_PATTERNS.values())


def parse_with_mark(texts: Iterable[str], mark: DecimalMark) -> np.ndarray:
    """Parse `texts` as float64 with the decimal `mark`. A text that is not a number becomes NaN."""
    pattern = _NUMBER_PATTERNS[mark]
    translation = str.maketrans(mark + _MINUS_SIGNS, ".--", OTHER_MARK[mark] + _THOUSANDS_SEPARATORS)
    texts = (text if text.isascii() else normalize_text(text) for text in texts)
    return np.array([float(text.translate(translation)) if pattern.fullmatch(text) else np.nan for text in texts])


def split_bounds(texts: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """Return `texts` without a leading comparison sign, and directions: -1 for `<` or `≤`, 1 for `>` or `≥`, else 0."""
    number_texts = list(texts)
    directions = np.zeros(len(number_texts), np.int8)
    for index, match in enumerate(map(_BOUND.match, number_texts)):
        if match:
            number_texts[index] = match["number"].strip()
            directions[index] = -1 if match["upper"] else 1
    return number_texts, directions
