"""The options of `ntbench propagation` and `measure_propagation`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from ntbench.data.schema.options import LoadKeywords, LoadOptions
from ntbench.experiment.planning.options import Count, StrPath
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE
from ntbench.trees.config import Redundancy

_MAX_DEPTH = 32
_MAX_K_COUNT = 9  # together with GIN, one for each marker of the plots


class PropagationKeywords(LoadKeywords, total=False):
    """The fields of `PropagationOptions` as users pass them."""

    depth: int | None
    k: int | str | Sequence[int | str]
    transfer: bool
    repeats: int
    seed: int
    jobs: int | None
    out: StrPath | None
    workspace: StrPath


def _wrap_scalar(value: object) -> object:
    return [value] if isinstance(value, int | str) else value


_Redundancies = Annotated[
    tuple[Redundancy, ...], BeforeValidator(_wrap_scalar), Field(min_length=1, max_length=_MAX_K_COUNT)
]


class PropagationOptions(LoadOptions):
    """Validated options, which `measure_propagation` documents."""

    depth: Annotated[int, Field(ge=1, le=_MAX_DEPTH)] | None = None
    k: _Redundancies = (0, 1, 2, "full")
    transfer: bool = False
    repeats: Count = 3
    seed: Annotated[int, Field(ge=0)] = 0
    jobs: Count | None = None
    out: Path | None = None
    workspace: Path = DEFAULT_WORKSPACE
