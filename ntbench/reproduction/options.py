"""The options of `ntbench reproduce` and `ntbench.reproduce`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import Field

from ntbench.experiment.planning.options import Count, GridValues, StrPath
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE
from ntbench.utils.validation import FrozenModel, NameList


class ReproductionKeywords(TypedDict, total=False):
    """The fields of `ReproductionOptions` as users pass them."""

    data: str | Sequence[str]
    depth: int | str | Iterable[int] | None
    k: int | str | Iterable[int] | None
    runs: int | None
    epochs: int | None
    seed: int
    jobs: int | None
    scheduler: Any
    device: str
    dry_run: bool
    out: StrPath | None
    workspace: StrPath


class ReproductionOptions(FrozenModel):
    """Validated options, which `ntbench.reproduce` documents. The first five default to the paper's values."""

    data: NameList = ()
    depth: GridValues = None
    k: GridValues = None
    runs: Count | None = None
    epochs: Count | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    jobs: Count | None = None
    scheduler: Any = None  # an address or a Dask client
    device: str = "cpu"
    dry_run: bool = False
    out: Path | None = None
    workspace: Path = DEFAULT_WORKSPACE
