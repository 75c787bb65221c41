"""Validation of options and files with pydantic, with errors reported in one sentence."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from ntbench.errors import NtbenchError, format_suggestion


def _wrap_single_value(value: object) -> object:
    return [value] if isinstance(value, str | Path) else value


ONE_OR_MANY = BeforeValidator(_wrap_single_value)  # A sequence field also accepts a single name or path.
NameList = Annotated[tuple[str, ...], ONE_OR_MANY]


class FrozenModel(BaseModel):
    """An immutable pydantic model that rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Validate `values`, or raise an NtbenchError whose message starts with `source`."""
        with translate_validation_error(source, known_keys=list(cls.model_fields)):
            return cls.model_validate(values)


@contextmanager
def translate_validation_error(source: str, known_keys: Sequence[str] = (), name: str = "") -> Iterator[None]:
    """Translate a pydantic ValidationError into an NtbenchError that describes its first error.

    Args:
        source: the file or option that the values came from. It prefixes the message.
        known_keys: the keys to suggest for an unknown one.
        name: the name of the validated value, if it is not a field of a model.
    """
    try:
        yield
    except ValidationError as error:
        details = error.errors()[0]
        message = _format_error(details, name or _format_location(details["loc"]), known_keys)
        raise NtbenchError(f"{source}: {message}" if source else message) from None


def _format_location(location: tuple[int | str, ...]) -> str:
    match location:
        case (str(key), int()):  # The index of a list element is omitted, since the message shows its value.
            return key
        case _:
            return ".".join(map(str, location))


def _format_error(details: ErrorDetails, key: str, known_keys: Sequence[str]) -> str:
    if details["type"] == "extra_forbidden":
        return f"'{key}' is not a known option.{format_suggestion(key, known_keys)}"
    if details["type"] == "missing":
        return f"'{key}' is missing."
    requirement = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not key:
        return f"{requirement}."
    return f"{key} {requirement[0].lower()}{requirement[1:]}, got {details['input']!r:.60}."
