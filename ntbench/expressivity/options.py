"""The options of `ntbench expressivity` and `measure_expressivity`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ntbench.data.schema.options import LoadKeywords, LoadOptions
from ntbench.experiment.planning.options import Count, StrPath
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE
from ntbench.utils.validation import ONE_OR_MANY, NameList


class ExpressivityKeywords(LoadKeywords, total=False):
    """The fields of `ExpressivityOptions`, except `tests`, as users pass them."""

    set: Mapping[str, Any]
    draw: StrPath | None
    every: int
    models: str | Sequence[str]
    plugins: StrPath | Sequence[StrPath]
    epochs: int
    seed: int
    jobs: int | None
    workspace: StrPath


class ExpressivityOptions(LoadOptions):
    """Validated options, which `measure_expressivity` documents."""

    tests: NameList = ()
    set: dict[str, Any] = Field(default_factory=dict)
    draw: Path | None = None
    every: Count = 1
    models: NameList = ()
    plugins: Annotated[tuple[Path, ...], ONE_OR_MANY] = ()
    epochs: Count = 20
    seed: Annotated[int, Field(ge=0)] = 0
    jobs: Count | None = None
    workspace: Path = DEFAULT_WORKSPACE
