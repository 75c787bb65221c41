"""The integer codes of categories, and the matching of new spellings with the categories of a training set."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from ntbench.data.schema.cell_text import is_certain_marker, normalize_text

MIN_TEXT_CODE = 2**62  # category codes of text start here, above those of all integers

_TEXT_HASH_BYTES = 7  # MIN_TEXT_CODE plus a hash of this size fits int64
_BOOLEAN_SPELLINGS = (("True", "TRUE", "true", "1"), ("False", "FALSE", "false", "0"))
_MISSING_SPELLINGS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")


def compute_category_codes(names: list[str]) -> np.ndarray:
    """Return the int64 code of each of the distinct `names` of a column.

    Letter case matters, as in `Co` and `CO`, except in booleans.
    """
    spellings = (name.capitalize() if name.lower() in ("true", "false") else name for name in names)
    return np.fromiter(map(compute_exact_code, spellings), np.int64, len(names))


def match_categories(codes: np.ndarray, training_codes: np.ndarray, texts: Iterable[str] = ()) -> np.ndarray:
    """Replace each of the `codes` of a column that is not in `training_codes` with another spelling that is.

    A code is a hash, so the other spellings are derived from `texts`, the cells from which the column was read.
    Booleans are matched without them. A text that matches several categories, as `co` does `Co` and `CO`, is not
    replaced.
    """
    known_codes = set(np.unique(training_codes).tolist())
    distinct_codes, inverse = np.unique(codes, return_inverse=True)
    unseen_codes = set(distinct_codes.tolist()) - known_codes
    if not unseen_codes:
        return codes

    replacements = _match_booleans(known_codes)
    for text in dict.fromkeys(texts):
        code = compute_exact_code(normalize_text(text))
        if code in unseen_codes and (match := _match_text(text, known_codes)) is not None:
            replacements[code] = match
    matched_codes = [replacements.get(code, code) if code in unseen_codes else code for code in distinct_codes.tolist()]
    return np.array(matched_codes, np.int64)[inverse].reshape(codes.shape)


def _match_booleans(known_codes: set[int]) -> dict[int, int]:
    """Map the code of each spelling of a boolean to the first spelling among `known_codes`."""
    replacements: dict[int, int] = {}
    for spellings in _BOOLEAN_SPELLINGS:
        codes = [compute_exact_code(spelling) for spelling in spellings]
        match = next((code for code in codes if code in known_codes), None)
        if match is not None:
            replacements |= dict.fromkeys(codes, match)
    return replacements


def _match_text(text: str, known_codes: set[int]) -> int | None:
    """Return the one of `known_codes` that `text` is another spelling of, or None."""
    # A record may hold the hash of a text that is not normalized.
    exact_spellings = (text, *_MISSING_SPELLINGS) if is_certain_marker(text) else (text,)
    for code in map(compute_exact_code, exact_spellings):
        if code in known_codes:
            return code
    name = normalize_text(text)
    matches = known_codes.intersection(
        map(compute_exact_code, (name.lower(), name.upper(), name.capitalize(), name.title()))
    )
    return matches.pop() if len(matches) == 1 else None


def compute_exact_code(name: str) -> int:
    """Return the integer that `name` spells, or else a hash of at least `MIN_TEXT_CODE`. Records store these codes."""
    if re.fullmatch(r"-?[0-9]{1,16}", name):
        return int(name)
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    return MIN_TEXT_CODE + int.from_bytes(digest[:_TEXT_HASH_BYTES])
