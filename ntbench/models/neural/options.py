"""The hyperparameters that only the networks of a backbone have."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ntbench.models.core.params import ModelParams, NetworkParams
from ntbench.trees.config import MAX_DEPTH
from ntbench.utils.validation import FrozenModel

PositionalEncoding = Literal["none", "rwse", "laplacian"]


class LayerOptions(FrozenModel):
    """What follows each layer. Neither option prevents rows from being merged."""

    skip_connections: bool = False
    feed_forward: bool = False


class BackboneOptions(LayerOptions):
    """The additions to a plain stack of layers. A model on trees applies those declared here after its trees."""

    graph_layers: Annotated[int, Field(ge=0, le=MAX_DEPTH)] = 0  # A baseline has `depth + graph_layers` layers.
    virtual_node: bool = False
    positional_encoding: PositionalEncoding = "none"

    @property
    def needs_vertex_rows(self) -> bool:
        """Whether vertices with equal trees can have different embeddings, whatever the depth."""
        return self.virtual_node or self.positional_encoding != "none"

    @property
    def has_graph_stage(self) -> bool:
        """Whether a model on trees continues on one row per vertex."""
        return self.graph_layers > 0 or self.needs_vertex_rows


class BackboneParams(NetworkParams, BackboneOptions):
    """The hyperparameters that a backbone's model on trees and its baseline share."""


def get_backbone_options(params: FrozenModel) -> BackboneOptions:
    """Extract the options from `params`. Those that it lacks, or that a plug-in redefines, keep their defaults."""
    values = get_common_values(params)
    return BackboneOptions(**{name: values[name] for name in BackboneOptions.model_fields if name in values})


def get_common_values(params: FrozenModel) -> dict[str, Any]:
    """Return the values that ntbench's own code reads, by name. `params` may be a bare `Architecture`."""
    return dict(params.get_common_params() if isinstance(params, ModelParams) else params)
