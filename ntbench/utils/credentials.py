"""Masking of the credentials in a tracking URI or a scheduler address.

Any part of the user information or the query can be a secret, so both are masked whole. Special characters in them
need not be percent-encoded.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

_MASK = "***"
_LOCAL_PATH_PATTERN = re.compile(r"[/.~]|(sqlite|file):", re.IGNORECASE)
_SCHEME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_URI_PATTERN = re.compile(rf"\b{_SCHEME_PATTERN.pattern}\S+")
# A question mark is part of a password if an at sign follows it before any equals sign does.
_QUERY_PATTERN = re.compile(r"\?(?=[^@]*(?:=|\Z))(.+)", re.DOTALL)
_WORD_PATTERN = re.compile(r"[^\W_]+")


def redact_uri(uri: str) -> str:
    """Mask the user information and the query of `uri`, whose scheme is optional. A local path is left unchanged."""
    for start, stop in reversed(_find_secret_spans(uri)):
        uri = f"{uri[:start]}{_MASK}{uri[stop:]}"
    return uri


def redact_text(text: str, uri: str = "") -> str:
    """Mask the credentials of every URI in `text`, and those of `uri` wherever they occur.

    A library that misparses `uri` quotes fragments of its secrets, so each of their words is masked too.
    """
    secrets = [uri[start:stop] for start, stop in _find_secret_spans(uri)]
    spellings = {spelling for secret in secrets for spelling in (secret, unquote(secret), quote(unquote(secret)))}
    words = {word for spelling in spellings for word in _WORD_PATTERN.findall(spelling)}
    if fragments := sorted((spellings | words) - {""}, key=len, reverse=True):
        alternatives = "|".join(map(re.escape, fragments))
        text = re.sub(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])", _MASK, text, flags=re.IGNORECASE)
    return _URI_PATTERN.sub(lambda match: redact_uri(match[0]), text)


@contextmanager
def redact_logs(uri: str) -> Iterator[None]:
    """Mask the credentials of `uri` in what libraries log within the context, such as the URL of a retried request."""
    if not _find_secret_spans(uri):
        yield
        return
    create_record = logging.getLogRecordFactory()

    def create_redacted_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = create_record(*arguments, **keywords)
        record.msg = redact_text(logging.Formatter().format(record), uri)  # This includes the traceback.
        record.args = record.exc_info = record.exc_text = record.stack_info = None
        return record

    logging.setLogRecordFactory(create_redacted_record)
    try:
        yield
    finally:
        logging.setLogRecordFactory(create_record)


def _find_secret_spans(uri: str) -> list[tuple[int, int]]:
    """Return the `(start, stop)` of the user information and of the query, or one span if they may overlap."""
    if _LOCAL_PATH_PATTERN.match(uri):
        return []
    scheme = _SCHEME_PATTERN.match(uri)
    authority_start = scheme.end() if scheme else 0
    user_stop = uri.rfind("@")
    query = _QUERY_PATTERN.search(uri)
    if query and query.start() < user_stop:
        return [(authority_start, len(uri))]
    spans = [(authority_start, user_stop)] if user_stop > authority_start else []
    return [*spans, query.span(1)] if query else spans
