"""The values of k and depth that a default search can afford on a dataset, as measured on a sample of its graphs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ntbench.data.graphs.chunking import take_graphs
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.experiment.search.space import SearchSpace, list_values
from ntbench.models.core.model import Model
from ntbench.models.core.preprocessing import build_model_inputs
from ntbench.trees.config import TREE_SHAPE_PARAM_NAMES

MAX_NODES_PER_VERTEX = 12  # twice the rows per vertex of the deepest baseline in the default space

_BASELINE_ROWS_FACTOR = 2
_SAMPLE_GRAPH_COUNT = 64  # the default batch size
_MAX_SAMPLE_VERTEX_COUNT = 10_000
_BUILD_LIMIT_FACTOR = 2  # A build stops at this multiple of the size of a DAG that meets the budget in nodes and edges.


class DagBudget:
    """Keeps a search to the tree shapes whose batches have at most `MAX_NODES_PER_VERTEX` DAG nodes per vertex.

    It applies to a network on trees whose k and depth both have their default ranges, if batches consist of whole
    graphs. It reads no target. With a recipe, the limit is at least twice the greatest depth in the space, and the
    shape of the first trial is always allowed.
    """

    def __init__(self, model: Model, space: SearchSpace, graphs: GraphSet, has_recipe: bool = False) -> None:
        self._model = model
        self._space = space
        self._graphs = graphs
        has_default_shapes = space.packaged_names.issuperset(TREE_SHAPE_PARAM_NAMES)
        self._applies = has_default_shapes and model.is_iterative and graphs.get_task().unit == "graph"
        # A recipe can add k="full", which has no rank among the integers.
        self._applies = self._applies and "full" not in (list_values(space.searched["k"]) or ())
        self._is_affordable_by_shape: dict[tuple[int, int], bool] = {}
        self._max_nodes_per_vertex = MAX_NODES_PER_VERTEX
        if self._applies and has_recipe:
            initial_params = space.get_initial_params(model.Params().model_dump())
            self._is_affordable_by_shape[initial_params["k"], initial_params["depth"]] = True
            _, depths = self._get_shape_values()
            self._max_nodes_per_vertex = max(MAX_NODES_PER_VERTEX, _BASELINE_ROWS_FACTOR * depths[-1])

    def reduce_shape(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return `params` with k and depth lowered until they are affordable, or to their lowest values.

        k is lowered first, because the baseline shares the depth.
        """
        if not self._applies:
            return dict(params)
        k_values, depths = self._get_shape_values()
        shapes = [(k, depth) for depth in depths for k in k_values if k <= params["k"] and depth <= params["depth"]]
        k, depth = next((shape for shape in reversed(shapes) if self._is_affordable(*shape)), shapes[0])
        return {**params, "k": k, "depth": depth}

    def list_excluded_shapes(self) -> list[tuple[int, int]]:
        """Return each `(k, depth)` of the space that `reduce_shape` never returns."""
        if not self._applies:
            return []
        k_values, depths = self._get_shape_values()
        _, *shapes = [(k, depth) for k in k_values for depth in depths]
        return [shape for shape in shapes if not self._is_affordable(*shape)]

    def _get_shape_values(self) -> list[list[int]]:
        return [sorted(list_values(self._space.searched[name]) or ()) for name in TREE_SHAPE_PARAM_NAMES]

    def _is_affordable(self, k: int, depth: int) -> bool:
        if (k, depth) not in self._is_affordable_by_shape:
            self._is_affordable_by_shape[k, depth] = self._measure_shape(k, depth)
        return self._is_affordable_by_shape[k, depth]

    def _measure_shape(self, k: int, depth: int) -> bool:
        """Build the DAG of the sample, and return whether it is within the budget."""
        sample = self._sample
        values = self._space.base_params | {"k": k, "depth": depth}
        # Closure labels never shrink a DAG, so a shape that is affordable with them is also affordable without.
        if "closure_labels" in self._space.searched.keys() - self._model.own_param_names:
            values["closure_labels"] = True
        params = self._model.Params.parse(values)
        max_size = _BUILD_LIMIT_FACTOR * self._max_nodes_per_vertex * (sample.num_vertices + len(sample.neighbours))
        params = params.model_copy(update={"max_dag_size": min(max_size, getattr(params, "max_dag_size", max_size))})
        try:
            dag = self._model.build_dag(build_model_inputs(self._model, sample, params), params)
        except TooLargeError:
            return False
        return dag is None or dag.num_nodes <= self._max_nodes_per_vertex * sample.num_vertices

    @cached_property
    def _sample(self) -> GraphSet:
        """Graphs at evenly spaced ranks of size."""
        graphs_by_size = np.argsort(np.diff(self._graphs.graph_offsets), kind="stable")
        graph_count = len(graphs_by_size)
        affordable_count = max(1, _MAX_SAMPLE_VERTEX_COUNT * graph_count // self._graphs.num_vertices)
        strata = np.array_split(graphs_by_size, min(_SAMPLE_GRAPH_COUNT, graph_count, affordable_count))
        return take_graphs(self._graphs, np.sort([stratum[len(stratum) // 2] for stratum in strata]))
