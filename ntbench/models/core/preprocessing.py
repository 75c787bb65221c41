"""The conversion of a dataset to a model's input: the common feature options, followed by `Model.prepare`."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.core.model import Model
from ntbench.models.core.params import ModelParams
from ntbench.structure.counts import count_cliques, count_cycles

_count_triangles = partial(count_cliques, max_size=3)
_count_small_cliques = partial(count_cliques, max_size=5)
_count_short_cycles = partial(count_cycles, max_size=6)
_COUNT_FUNCTIONS = {
    "triangles": [_count_triangles],
    "cliques": [_count_small_cliques],
    "cycles": [_count_short_cycles],
    "all": [_count_small_cliques, _count_short_cycles],
}


def get_preprocessing_key(model: Model, params: ModelParams) -> Hashable:
    """Return a cache key. Configurations with equal keys can share the result of `preprocess`."""
    return model.name, params.counts, _has_random_ids(params), model.structure(params)


def preprocess[ParamsT: ModelParams, PreparedT](
    model: Model[ParamsT, PreparedT], graphs: GraphSet, params: ParamsT
) -> PreparedT:
    """Check the size of `graphs`, apply the feature options in `params`, and return the result of `model.prepare`."""
    model.check_size(graphs, params)
    return model.prepare(build_model_inputs(model, graphs, params), model.structure(params))


def build_model_inputs(model: Model, graphs: GraphSet, params: ModelParams) -> GraphSet:
    """Return `graphs` with the vertex features that `model` gets under `params.counts` and `params.random_ids`."""
    features = graphs.vertex_features
    if not model.reads_attributes:
        features = features.without_attributes()
    if params.counts != "none":
        counts = np.hstack([count(graphs) for count in _COUNT_FUNCTIONS[params.counts]])
        if model.reads_attributes:
            features = features.append_columns(attributes=np.log1p(counts))
        else:
            features = features.append_columns(counts)
    if _has_random_ids(params):
        # Random ids are drawn once per distinct label, so each vertex needs a label of its own.
        features = features.with_unique_labels()
    return replace(graphs, vertex_features=features)


def _has_random_ids(params: ModelParams) -> bool:
    return getattr(params, "random_ids", 0) > 0
