"""The hyperparameters that models have in common."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator
from typing_extensions import Format, get_annotations

from ntbench.trees.config import Depth, Readout
from ntbench.utils.validation import FrozenModel

MAX_WIDTH = 4096
SCALAR_TYPES = (bool, int, float, str, type(None))  # the types of hyperparameter values that a record can store

# These have no effect on vertex and edge tasks, since every pooling of a single vertex gives the same result.
GRAPH_LEVEL_PARAM_NAMES = frozenset({"pooling"})

# Only the common training loop reads these, so they have no effect where a network is trained in another way.
TRAINING_LOOP_PARAM_NAMES = frozenset(
    {"batch_size", "batch_rows", "patience", "weight_averaging", "epoch_tolerance", "frozen_norm_fraction"}
    | {"optimizer", "lr_schedule", "warmup_epochs", "halve_lr_every", "max_grad_norm", "class_weight", "max_parameters"}
)

# If a plug-in declares one of these, it is the plug-in's own hyperparameter, and ntbench's feature keeps its default.
# Every new common hyperparameter belongs here, since an existing plug-in may use its name.
SHADOWABLE_PARAM_NAMES = frozenset(
    {"optimizer", "lr_schedule", "warmup_epochs", "max_grad_norm", "class_weight", "max_parameters"}
    | {"frozen_norm_fraction", "skip_connections", "feed_forward", "virtual_node", "positional_encoding"}
    | {"closure_labels", "graph_layers"}
)

# A plain network pools its last layer into one linear map, and keeps the weights of its best epoch without averaging.
# Studies use it to measure the layers alone.
PLAIN_NETWORK_PARAMS = {
    "readout": "last",
    "dropout": 0.0,
    "mlp_head": False,
    "weight_averaging": 0.0,
    "epoch_tolerance": 0.0,
}

Norm = Literal["batch", "layer", "none"]
Pooling = Literal["sum", "mean"]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Counts = Literal["none", "triangles", "cliques", "cycles", "all"]


def is_builtin_module(module_name: str) -> bool:
    """Return whether the Python module `module_name` is part of ntbench, and not of a plug-in."""
    return module_name.startswith("ntbench.")


class ModelParams(FrozenModel):
    """The hyperparameters of every model. A model's `Params` derives from it, and gives every field a default."""

    counts: Counts = "none"  # the substructure counts that are appended to the vertex features

    @classmethod
    def get_plugin_param_names(cls) -> frozenset[str]:
        """Return those of `SHADOWABLE_PARAM_NAMES` that a plug-in declares. ntbench must not interpret or set them."""
        return SHADOWABLE_PARAM_NAMES.intersection(
            name
            for base in cls.__mro__
            if issubclass(base, ModelParams) and not is_builtin_module(base.__module__)
            for name in get_annotations(base, format=Format.FORWARDREF)
        )

    def get_common_params(self) -> Self:
        """Return the values that ntbench's own code reads: those of `get_plugin_param_names` are ntbench's defaults.

        The plug-in's code must get the original.
        """
        plugin_names = self.get_plugin_param_names()
        defaults = {
            name: field.default
            for base in reversed(type(self).__mro__)
            if issubclass(base, ModelParams) and is_builtin_module(base.__module__)
            for name, field in base.model_fields.items()
            if name in plugin_names
        }
        return self.model_copy(update=defaults) if defaults else self

    @property
    def has_parameter_budget(self) -> bool:
        """Whether `max_parameters` applies. `width` is then only a placeholder for the checks, and is not stored."""
        return False


class TrainingParams(ModelParams):
    """The hyperparameters of every network."""

    lr: Annotated[float, Field(gt=0)] = 3e-3
    optimizer: Literal["adam", "adamw", "muon"] = "adam"
    lr_schedule: Literal["constant", "cosine", "plateau"] = "constant"
    warmup_epochs: Annotated[int, Field(ge=0)] = 0
    halve_lr_every: Annotated[int, Field(ge=0)] = 0  # in epochs; 0 disables the halving
    weight_decay: Annotated[float, Field(ge=0)] = 0.0  # an L2 penalty with adam, and otherwise decoupled
    max_grad_norm: Annotated[float, Field(ge=0)] = 0.0  # 0 disables gradient clipping
    # The fraction of the epoch limit, at its end, in which batch normalization keeps its running statistics.
    frozen_norm_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.0
    class_weight: Literal["none", "balanced"] = "none"
    max_parameters: Annotated[int, Field(ge=0)] = 0  # if positive, it determines `width`
    batch_size: Annotated[int, Field(ge=1)] = 64
    weight_averaging: Annotated[float, Field(ge=0, le=1)] = 0.2  # the span of `WeightAverager`
    epoch_tolerance: Annotated[float, Field(ge=0)] = 1.0  # in standard errors of the validation score
    patience: Annotated[int, Field(ge=1)] = 50  # in epochs, for early stopping
    max_batch_gb: Annotated[float, Field(gt=0)] = 4.0
    random_ids: Annotated[int, Field(ge=0, le=4096)] = 0  # the number of random input features per vertex

    @property
    def stops_early(self) -> bool:
        """Whether `patience` can end training. It must not cut a cosine schedule short of its lowest rates."""
        return self.get_common_params().lr_schedule != "cosine"

    @property
    def has_parameter_budget(self) -> bool:
        return self.get_common_params().max_parameters > 0

    def with_width(self, width: int) -> Self:
        """Return a validated copy that has `width` instead of a parameter budget."""
        return self.parse(dict(self) | {"width": width, "max_parameters": 0})

    @model_validator(mode="after")
    def _round_placeholder_width(self) -> Self:
        """Make the placeholder a multiple of every head count, since the user cannot choose a width that is one."""
        if self.has_parameter_budget and hasattr(self, "width"):
            head_counts = [value for name, value in self if "head" in name and type(value) is int and value > 0]
            divisor = math.lcm(*head_counts)
            object.__setattr__(self, "width", math.ceil(self.width / divisor) * divisor)
        return self

    @model_serializer(mode="wrap")
    def _omit_placeholder_width(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        values: dict[str, Any] = serialize(self)
        if self.has_parameter_budget:
            values.pop("width", None)
        return values


class Architecture(FrozenModel):
    """The shape of a stack of layers. The defaults give a plain network, and match the defaults of `build_dag`."""

    depth: Depth = 4
    width: Annotated[int, Field(ge=1, le=MAX_WIDTH)] = 64
    readout: Readout = "last"
    pooling: Pooling = "sum"
    norm: Norm = "batch"
    dropout: Dropout = 0.0
    mlp_head: bool = False

    @property
    def num_pooled_depths(self) -> int:
        """The number of depths whose embeddings the readout pools."""
        return self.depth + 1 if self.readout == "all" else 1


class NetworkParams(TrainingParams, Architecture):
    """The architecture and training of a stack of layers. A model and its baseline share these and their defaults."""

    readout: Readout = "all"
    dropout: Dropout = 0.4
    mlp_head: bool = True
