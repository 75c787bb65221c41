"""The converters for DGL and PyTorch Geometric. They rely on duck typing, and import neither library."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from ntbench.data.converters.arguments import build_from_arguments
from ntbench.data.converters.tensor_dataset import GraphArrays, TensorKey, build_tensor_dataset
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.column_values import as_array
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError

_PYG_FEATURE_NAMES = ("x", "edge_attr", "edge_weight")


def from_dgl(graphs: Any, targets: Any = None, *, name: str = "graphs", **options: Any) -> GraphSet:
    """Build a GraphSet from one DGLGraph, a batch, a list of graphs, or a dataset of (graph, target) pairs.

    `ndata` and `edata` are the columns that the options of `load_dataset` refer to, and `train_mask`, `val_mask` and
    `test_mask` define the split. `targets` may be the dict of labels that `dgl.load_graphs` returns.
    """
    graph_list = _list_graphs(graphs, graph_attribute="ndata")
    if graph_list and all(isinstance(item, tuple) and len(item) == 2 for item in graph_list):
        if targets is None:
            targets = _concatenate_targets([target for _, target in graph_list], options.get("level", "graph"))
        graph_list = [graph for graph, _ in graph_list]
    graph_labels = {}
    if isinstance(targets, Mapping):
        graph_labels = {key: as_array(values) for key, values in targets.items()}
        targets = None
    raw_dataset = build_tensor_dataset(
        [extract_dgl_arrays(graph) for graph in graph_list],
        graph_labels,
        name=name,
        format_name="DGL",
        source_name=name,
        infer_target=targets is None,
    )
    return build_from_arguments(raw_dataset, targets, options, integers_are_classes=True)


def from_pyg(graphs: Any, targets: Any = None, *, name: str = "graphs", **options: Any) -> GraphSet:
    """Build a GraphSet from one PyTorch Geometric `Data`, a `Batch`, or a dataset or list of `Data`.

    `x`, `edge_attr` and `edge_weight` are the features. `y` is the target: of vertices if it has one row per vertex,
    and otherwise of graphs. The masks define the split. Other tensors, such as `pos`, are features only if `inputs`
    names them.
    """
    if hasattr(graphs, "to_data_list"):
        graph_list = graphs.to_data_list()
    else:
        graph_list = _list_graphs(graphs, graph_attribute="to_dict")
    batches = _extract_pyg_arrays(graph_list)
    raw_dataset = build_tensor_dataset(
        batches,
        graph_labels={},
        name=name,
        format_name="PyTorch Geometric",
        source_name=name,
        infer_target=targets is None,
        allow_unnamed_target=False,
    )
    column_names = {column.name for column in raw_dataset.columns}
    default_inputs = [key for key in _PYG_FEATURE_NAMES if key in column_names and key != options.get("target")]
    return build_from_arguments(raw_dataset, targets, {"inputs": default_inputs} | options, integers_are_classes=True)


def extract_dgl_arrays(graph: Any) -> GraphArrays:
    """Convert a homogeneous DGLGraph, which may be a batch, to NumPy arrays."""
    if not hasattr(graph, "ndata") or len(graph.ntypes) != 1 or len(graph.etypes) != 1:
        raise NtbenchError(f"Expected a DGLGraph with one node type and one edge type, got {graph!r:.80}.")
    tensors: dict[TensorKey, np.ndarray] = {}
    for key, tensor in graph.ndata.items():
        tensors["vertex", key] = as_array(tensor)
    for key, tensor in graph.edata.items():
        tensors["edge", key] = as_array(tensor)
    edges = np.stack([as_array(vertices) for vertices in graph.edges()], axis=1)
    return GraphArrays(as_array(graph.batch_num_nodes()), edges, tensors)


def _list_graphs(graphs: Any, graph_attribute: str) -> list[Any]:
    """Return one graph or a collection of graphs as a list. The class of a single graph has `graph_attribute`."""
    # A dataset forwards attribute lookups to its graphs, so test the class and not the instance.
    is_graph = hasattr(type(graphs), graph_attribute)
    is_collection = isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")
    if is_graph or not is_collection:
        return [graphs]
    if hasattr(graphs, "__len__"):
        return [graphs[index] for index in range(len(graphs))]
    return list(graphs)


def _concatenate_targets(graph_targets: list[Any], level: str) -> list[np.ndarray]:
    """Turn the target tensor of each graph into one row per graph, vertex or edge, as `level` says."""
    arrays = [as_array(target) for target in graph_targets]
    if level == "graph":
        return [array.ravel() for array in arrays]
    return list(chain.from_iterable(arrays))


def _extract_pyg_arrays(graphs: list[Any]) -> list[GraphArrays]:
    stores = [_read_pyg_store(graph, index) for index, graph in enumerate(graphs)]
    edge_arrays = [store.get("edge_index", np.empty((2, 0), np.int64)).T for store in stores]
    vertex_counts = [graph.num_nodes or 0 for graph in graphs]
    row_counts: dict[TaskLevel, list[int]] = {"vertex": vertex_counts, "edge": [len(edges) for edges in edge_arrays]}
    levels = {key: _infer_pyg_level(key, stores, row_counts) for key in set(chain.from_iterable(stores))}

    batches = []
    for store, edges, vertex_count in zip(stores, edge_arrays, vertex_counts, strict=True):
        tensors: dict[TensorKey, np.ndarray] = {}
        for key, array in store.items():
            tensors[levels[key], key] = array.reshape(1, -1) if levels[key] == "graph" else array
        batches.append(GraphArrays(np.array([vertex_count]), edges, tensors))
    return batches


def _read_pyg_store(graph: Any, index: int) -> dict[str, np.ndarray]:
    """Return the tensors, arrays and scalars of a homogeneous `Data` as arrays."""
    if not hasattr(graph, "to_dict") or not hasattr(graph, "num_nodes") or hasattr(graph, "node_types"):
        raise NtbenchError(f"Graph {index} must be a `Data` with one node type, got {graph!r:.60}.")
    store = {key: as_array(value) for key, value in graph.to_dict().items() if _is_array_like(value)}
    if hasattr(graph, "adj_t") and "edge_index" not in store:
        raise NtbenchError(f"Graph {index} has `adj_t` instead of `edge_index`. Load it without ToSparseTensor.")
    return store


def _is_array_like(value: Any) -> bool:
    is_tensor = hasattr(value, "detach")
    return is_tensor or isinstance(value, np.ndarray | int | float | str)


def _infer_pyg_level(
    key: str, stores: list[dict[str, np.ndarray]], row_counts: dict[TaskLevel, list[int]]
) -> TaskLevel:
    """Return the level whose `row_counts` the tensor `key` has in all graphs, or else `graph`.

    All graphs are compared because in a graph with one vertex, a vertex tensor looks like a graph tensor.
    """
    leading_shapes = [store[key].shape[:1] if key in store else None for store in stores]
    candidates: list[TaskLevel] = ["edge", "vertex"] if "edge" in key else ["vertex", "edge"]
    for level in candidates:
        if leading_shapes == [(count,) for count in row_counts[level]]:
            return level
    return "graph"
