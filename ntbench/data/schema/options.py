"""The options that control how a dataset is loaded."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict

from pydantic import AfterValidator, BeforeValidator

from ntbench.data.graphs.provenance import DecimalMarkChoice
from ntbench.data.tasks.metrics import resolve_metric_name
from ntbench.utils.validation import FrozenModel, NameList

NO_COLUMN = "none"  # the value of --split-column and --graph-column that disables their inference

FeatureChoice = Literal["labels", "all"]
TaskChoice = Literal["classification", "binary", "multi-class", "multi-label", "regression"]


class LoadKeywordsWithoutFeatures(TypedDict, total=False):
    """`LoadKeywords` for a function that declares `features` as a parameter of its own."""

    target: str | Sequence[str] | None
    inputs: str | Sequence[str] | None
    task: str | None
    metric: str | None
    groups: str | None
    split_column: str | None
    smiles: str | None
    id_column: str | None
    graph_column: str | None
    keep_fragments: bool | None
    decimal_mark: DecimalMarkChoice | None
    directed: bool | None


class LoadKeywords(LoadKeywordsWithoutFeatures, total=False):
    """The fields of `LoadOptions` as users pass them, for `**options: Unpack[LoadKeywords]`."""

    features: FeatureChoice | None


def _normalize_task_name(value: object) -> object:
    """Map spellings such as "Multi_Label" and "multilabel" to their `TaskChoice`. Leave other types to pydantic."""
    if not isinstance(value, str):
        return value
    letters = value.lower().replace("_", "").replace("-", "")
    return letters.replace("multi", "multi-")


class LoadOptions(FrozenModel):
    """Validated load options, which `load_dataset` documents. An option that is None is inferred from the data."""

    features: FeatureChoice | None = None
    target: NameList | None = None  # an empty tuple loads no target
    inputs: NameList | None = None
    task: Annotated[TaskChoice | None, BeforeValidator(_normalize_task_name)] = None
    metric: Annotated[str, AfterValidator(resolve_metric_name)] | None = None
    groups: str | None = None
    split_column: str | None = None
    smiles: str | None = None
    id_column: str | None = None
    graph_column: str | None = None
    keep_fragments: bool | None = None
    decimal_mark: DecimalMarkChoice | None = None
    directed: bool | None = None

    @property
    def makes_new_folds(self) -> bool:
        """Whether --split-column is "none", which overrides every split that the dataset includes."""
        return (self.split_column or "").casefold() == NO_COLUMN

    @property
    def has_no_graph_column(self) -> bool:
        return (self.graph_column or "").casefold() == NO_COLUMN

    def get_load_options(self) -> dict[str, Any]:
        """Return the options that are not None, without the fields that a subclass adds."""
        return self.model_dump(include=set(LoadOptions.model_fields), exclude_none=True)
