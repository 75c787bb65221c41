"""The parameters that determine which DAG is built."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from ntbench.utils.validation import FrozenModel

TREE_SHAPE_PARAM_NAMES = ("k", "depth")  # the hyperparameters that select which trees are built
MAX_DEPTH = 256
DEFAULT_MAX_DAG_SIZE = 50_000_000


def _validate_k(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Replace pydantic's two errors, one per member of the union, by a single one."""
    try:
        return handler(value)
    except ValidationError:
        raise ValueError("should be a whole number from 0, or 'full'") from None


Redundancy = Annotated[Annotated[int, Field(ge=0)] | Literal["full"], WrapValidator(_validate_k)]
Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH)]
MergeMode = Literal["label", "vertex"]
LevelMode = Literal["height", "top-down"]
Readout = Literal["last", "all"]


class SizeLimit(FrozenModel):
    """The maximum number of nodes plus edges of a DAG."""

    # Node ids have 32 bits, and a table may exceed the limit by a factor of two before the build stops.
    max_dag_size: Annotated[int, Field(ge=1, le=10**9)] = DEFAULT_MAX_DAG_SIZE


class DagConfig(SizeLimit):
    """Which trees are built, how they are merged, and how nodes are assigned to levels. See `build_dag`."""

    depth: Depth = 4
    k: Redundancy = 1
    merge: MergeMode = "label"
    levels: LevelMode = "height"
    readout: Readout = "last"
    closure_labels: bool = False

    @staticmethod
    def from_params(params: FrozenModel, **overrides: Any) -> DagConfig:
        """Extract the DAG's fields from `params`. `k` is normalized, so equal DAGs have equal configurations."""
        values = {name: value for name, value in params if name in DagConfig.model_fields}
        config = DagConfig.parse(values | overrides)
        return config.model_copy(update={"k": config.effective_k})

    @model_validator(mode="after")
    def _check_top_down_merge_mode(self) -> Self:
        if self.levels == "top-down" and self.merge != "vertex":
            raise ValueError("levels=top-down needs merge=vertex, or a graph's levels would depend on the other graphs")
        return self

    @property
    def effective_k(self) -> int:
        """`k` as an integer of at most `depth`. At `k == depth` nothing is pruned, so a larger `k` is equivalent."""
        return self.depth if self.k == "full" else min(self.k, self.depth)

    @property
    def pooled_depths(self) -> range:
        """The depths of the trees that the readout pools."""
        first_depth = 0 if self.readout == "all" else self.depth
        return range(first_depth, self.depth + 1)


class DagKeywords(TypedDict, total=False):
    """The fields of `DagConfig` as keyword arguments."""

    depth: int
    k: int | str
    merge: MergeMode
    levels: LevelMode
    readout: Readout
    closure_labels: bool
    max_dag_size: int
