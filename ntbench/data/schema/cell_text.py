"""The normal form of a cell's text, and the texts that mark a missing value."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

# The soft hyphen, zero-width space, direction marks, word joiner and byte-order mark.
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\u2060\ufeff"))
_FULLWIDTH_FORMS = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_REPLACEMENTS = _INVISIBLE_CHARACTERS | _FULLWIDTH_FORMS

# These mean "missing" in every column. `NA` is certain only in capitals, because `Na` is an element.
_CERTAIN_MARKER = re.compile(
    r"""
    | (?-i:NA|NaT) | \?+ | \\N
    | \#(n/a | [^\W\d][\w/]*[!?]) | err:\d+                                   # the errors of spreadsheets
    | [<(\[]? (n[./\\ ]+[ad] | nan | null) \.? [>)\]]? | <na> | (np|pd)\.nan?
    """,
    re.IGNORECASE | re.VERBOSE,
)
# These mean "missing" unless the other values of the column show that they are one of its categories.
_POSSIBLE_MARKER = re.compile(
    r"""
    (?P<symbol> [-._\u2010-\u2015\u2212\u2026]+ )
    | [<(\[]? (
        (?P<element> n[ad] )
        | (?P<level> none | nil )
        | n\.?/?t\. | n/t | missing | no[ _]data | unknown | undefined | unlabell?ed
        | not[ _](available | applicable | determined | tested | measured)
    ) \.? [>)\]]?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ELEMENT = re.compile(
    r"\[?(A[cglmrstu]|B[aehikr]?|C[adeflmnorsu]?|D[bsy]|E[rsu]|F[elmr]?|G[ade]|H[efgos]?|I[nr]?|Kr?|L[airuv]|M[cdgnot]"
    r"|N[abdehiop]?|O[gs]?|P[abdmortu]?|R[abefghnu]|S[bcegimnr]?|T[abcehilms]|U|V|W|Xe|Yb?|Z[nr])(\d?[-+])?\]?"
)
_DEGREE = re.compile(
    r"\b(minimal|trace|slight|little|few|some|mild|minor|weak|light|low|partial|medium|moderate|intermediate"
    r"|major|strong|heavy|high|severe|many|full|complete|all|both|single|double|multiple)\b",
    re.IGNORECASE,
)
_MIN_CODE_COUNT = 5  # `ND` is a code, like a US state, beside this many other pairs of capitals


class Markers(NamedTuple):
    """The texts of one column that are missing values, and those whose meaning is inferred rather than certain."""

    missing: frozenset[str]
    ambiguous: frozenset[str]


def normalize_text(text: str) -> str:
    """Return `text` in the form NFC, without invisible or full-width characters, and with single, plain spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_REPLACEMENTS))
    return " ".join(text.split())


def is_certain_marker(text: str) -> bool:
    """Return whether `text` is a missing value in every column, as the empty text, `n.a.` and `#VALUE!` are."""
    return _CERTAIN_MARKER.fullmatch(normalize_text(text)) is not None


def find_markers(texts: Iterable[str], *, has_numbers: bool) -> Markers:
    """Classify the distinct `texts` of a column that are not numbers.

    `None`, `-` and `ND` are missing values among numbers. Among words, they are missing values unless they belong to
    the same series as those words, or are the only alternative to one word.
    """
    missing = set()
    candidates = {}
    words = set()
    for text in texts:
        normalized_text = normalize_text(text)
        if _CERTAIN_MARKER.fullmatch(normalized_text):
            missing.add(text)
        elif match := _POSSIBLE_MARKER.fullmatch(normalized_text):
            candidates[text] = match
        else:
            words.add(normalized_text)
    if has_numbers and not any(map(_is_symbol, words)):
        return Markers(frozenset(missing.union(candidates)), frozenset())

    ambiguous = set()
    for text, match in candidates.items():
        if _is_element_among(match["element"], words) or (match["symbol"] and any(map(_is_symbol, words))):
            continue
        if words:
            ambiguous.add(text)
        if has_numbers or not _is_likely_category(match, words):
            missing.add(text)
    return Markers(frozenset(missing), frozenset(ambiguous))


def _is_symbol(text: str) -> bool:
    """Return whether `text` has neither a letter nor a digit, like `+` or the bond symbol `=`."""
    return not any(map(str.isalnum, text))


def _is_element_among(symbol: str | None, words: Collection[str]) -> bool:
    """Return whether `symbol`, which is `Na` or `Nd` in any letter case, is spelled like the elements in `words`."""
    if symbol is None:
        return False
    if symbol.istitle() and not words:
        return True
    elements = {word for word in words if _ELEMENT.fullmatch(word if symbol.istitle() else word.title())}
    # Yttrium, nitrogen and nobelium are more often the answers yes and no.
    if 2 * len(elements) <= len(words) or {word.casefold() for word in elements} <= {"y", "n", "no"}:
        return False
    return symbol.istitle() or any(len(word) == 2 and word.isupper() == symbol.isupper() for word in elements)


def _is_likely_category(match: re.Match[str], words: Collection[str]) -> bool:
    """Return whether the `match` of `_POSSIBLE_MARKER` is more likely a category beside `words` than missing."""
    if match["element"]:
        return match[0].isupper() and sum(len(word) == 2 and word.isupper() for word in words) >= _MIN_CODE_COUNT
    if match["level"] and any(map(_DEGREE.search, words)):
        return True
    return len({word.casefold() for word in words}) == 1
