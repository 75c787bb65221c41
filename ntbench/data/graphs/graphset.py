"""The `GraphSet` type: all graphs of a dataset as flat, immutable arrays."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ntbench.data.graphs.array_ops import encode_vertex_pairs, expand_ranges, freeze_arrays
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.folds import SplitConfig
from ntbench.data.graphs.provenance import Provenance
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.data.tasks.task import LEVEL_PLURALS, Task, TaskLevel
from ntbench.errors import NtbenchError

_DIGEST_LENGTH = 16


class FromEdgesKeywords(TypedDict, total=False):
    """The keywords of `GraphSet.from_edges`. It repeats keys of `LoadKeywords`, which is in a higher layer."""

    vertex_labels: ArrayLike | None
    vertex_attributes: ArrayLike | None
    edge_labels: ArrayLike | None
    edge_attributes: ArrayLike | None
    level: TaskLevel
    groups: ArrayLike | None
    split: ArrayLike | None
    name: str
    features: Literal["labels", "all"] | None
    target: str | Sequence[str] | None
    inputs: str | Sequence[str] | None
    task: str | None
    metric: str | None
    split_column: str | None
    directed: bool | None


class EdgeItems(NamedTuple):
    """The items of an edge-level task, in input order."""

    endpoints: np.ndarray  # [item_count, 2] source and destination vertices
    features: Features
    input_rows: np.ndarray  # [item_count] the row of each edge in the input


@dataclass(frozen=True, eq=False, repr=False)
class GraphSet:
    """Graphs with their features and targets, stored as one disjoint union in CSR format.

    Graph `g` has the vertices `graph_offsets[g]:graph_offsets[g + 1]`, and vertex `v` has the in-neighbors
    `neighbours[edge_offsets[v]:edge_offsets[v + 1]]`. An undirected edge is stored as two arcs.
    """

    name: str
    graph_offsets: np.ndarray  # [graph_count + 1]
    edge_offsets: np.ndarray  # [vertex_count + 1]
    neighbours: np.ndarray  # [arc_count] int32; this spelling is an array name in stored records
    vertex_features: Features
    edge_features: Features  # one label per arc
    uses_degrees: bool = False  # the input has no vertex features, so the in-degree is the only one
    smiles: tuple[str, ...] | None = None  # one per graph, for molecules
    task: Task | None = None
    targets: np.ndarray | None = None  # one row per item, as `Task` describes
    edge_items: EdgeItems | None = None  # set for an edge-level task
    split_config: SplitConfig = field(default_factory=SplitConfig)
    provenance: Provenance = field(default_factory=Provenance)
    card: str | None = None  # the name of the catalog card with the same graphs, graph order and task
    has_card_features: bool = True  # the features are exactly those of the card's published results
    censoring: np.ndarray | None = None  # which `targets` are bounds, as `Task` describes; None if none is

    def __post_init__(self) -> None:
        freeze_arrays(self.graph_offsets, self.edge_offsets, self.neighbours)
        if self.targets is not None:
            freeze_arrays(self.targets)
        if self.censoring is not None:
            freeze_arrays(self.censoring)

    @staticmethod
    def from_edges(
        edges: ArrayLike,
        graph_of_vertex: ArrayLike,
        targets: ArrayLike | None = None,
        **options: Unpack[FromEdgesKeywords],
    ) -> GraphSet:
        """Build a GraphSet from an edge list.

        Args:
            edges: (source, destination) pairs of zero-based vertex indices. List an undirected edge in both
                directions, or pass `directed=False`. A repeated pair counts once.
            graph_of_vertex: The graph id of each vertex. Graphs are sorted by id.
            targets: One value or one row per item. The task is inferred from the values, as for a table.
            vertex_labels, edge_labels: Integers, one value or one row per vertex or pair.
            vertex_attributes, edge_attributes: Floats, one value or one row per vertex or pair. Without vertex labels
                and attributes, the in-degree is the vertex label.
            level: "graph", "vertex" or "edge": the items for which `targets`, `groups` and `split` have one row.
            groups: Group ids. All items of a group stay in the same set of a fold.
            split: "train", "validation" or "test", or the index of the fold that tests the item.
            name: The name of the dataset.
            task, metric, directed: As for `load_dataset`, whose other options also apply.
        """
        from ntbench.data.converters.arrays import from_edges

        return from_edges(edges, graph_of_vertex, targets, **options)

    def __len__(self) -> int:
        return len(self.graph_offsets) - 1

    def __repr__(self) -> str:
        task_title = self.task.title if self.task else "no target"
        return f"GraphSet({self.name!r}, graphs={len(self)}, vertices={self.num_vertices}, {task_title})"

    @property
    def num_vertices(self) -> int:
        return len(self.edge_offsets) - 1

    @cached_property
    def directed(self) -> bool:
        """Whether some arc lacks its reverse."""
        sources, destinations = self.get_arcs()
        arc_keys = destinations * self.num_vertices + sources  # ascending, because the arcs are in CSR order
        reverse_keys = sources * self.num_vertices + destinations
        return not np.array_equal(arc_keys, np.sort(reverse_keys))

    @property
    def num_edges(self) -> int:
        """The number of edges, in which an undirected edge counts once."""
        sources, destinations = self.get_arcs()
        return len(sources) if self.directed else int(np.count_nonzero(sources <= destinations))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.task.classes if self.task else ()

    @property
    def level(self) -> TaskLevel:
        return self.task.level if self.task else "graph"

    @property
    def num_items(self) -> int:
        """The number of graphs, vertices or edges at the task's level, including those without a target."""
        if self.edge_items:
            return len(self.edge_items.endpoints)
        return self.num_vertices if self.level == "vertex" else len(self)

    @cached_property
    def digests(self) -> dict[str, str]:
        """Content hashes under the keys "graphs", "features" and "targets". Stored records depend on their values."""
        smiles_bytes = np.frombuffer(" ".join(self.smiles or ()).encode(), np.uint8)
        graph_arrays = [self.graph_offsets, self.edge_offsets, self.neighbours, smiles_bytes]

        feature_arrays = []
        for features in (self.vertex_features, self.edge_features):
            feature_arrays += [features.labels, features.categories, features.attributes]

        target_arrays = [np.array([self.level, *self.classes])]
        if self.targets is not None:
            target_arrays.append(self.targets)
        if self.censoring is not None:
            target_arrays.append(self.censoring)
        if self.edge_items:
            target_arrays.append(self.edge_items.endpoints)
        return {
            "graphs": _digest_arrays(graph_arrays),
            "features": _digest_arrays(feature_arrays),
            "targets": _digest_arrays(target_arrays),
        }

    @property
    def fingerprint(self) -> str:
        """A hash of the graphs, features and targets."""
        return _digest_arrays([np.array(list(self.digests.values()))])

    @property
    def bare_fingerprint(self) -> str:
        """A hash of the graphs and targets, which is the same for every choice of features."""
        return _digest_arrays([np.array([self.digests["graphs"], self.digests["targets"]])])

    def get_counts(self) -> dict[str, int]:
        """Return the numbers of graphs, vertices, edges and classes, under those keys."""
        return {
            "graphs": len(self),
            "vertices": self.num_vertices,
            "edges": self.num_edges,
            "classes": len(self.classes),
        }

    def get_task(self) -> Task:
        """Return the task, or raise an NtbenchError if there is no target to learn or only one class."""
        if self.task is None:
            raise NtbenchError(f"{self.name} has no target to learn. {self.provenance.target_hint}".strip())
        if len(self.classes) == 1:
            raise NtbenchError(
                f"Every {self.level} of {self.name} is in class {self.classes[0]}; training needs two classes."
            )
        return self.task

    def get_labeled_subset(self, items: np.ndarray) -> LabeledSubset:
        """Return the item indices `items` with their targets and censoring."""
        assert self.targets is not None
        return LabeledSubset(items, self.targets[items], None if self.censoring is None else self.censoring[items])

    def with_task(self, task: Task, targets: np.ndarray | None = None) -> Self:
        """Return a copy with `task`, uncensored `targets` and, for an edge-level task, the edge items."""
        edge_items = self._build_edge_items(directed=task.one_way) if task.level == "edge" else None
        return replace(self, task=task, targets=targets, censoring=None, edge_items=edge_items)

    def without_targets(self) -> Self:
        """Return the copy that models get. It also lacks ids, groups and folds, which could leak the targets."""
        provenance = Provenance(inputs=self.provenance.inputs)
        return replace(self, targets=None, censoring=None, split_config=SplitConfig(), provenance=provenance)

    def without_edge_features(self) -> Self:
        return replace(self, edge_features=Features.from_columns(len(self.neighbours), None, None))

    def get_arcs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(sources, destinations)` of all arcs, as int64."""
        destinations = np.arange(self.num_vertices).repeat(np.diff(self.edge_offsets))
        return self.neighbours.astype(np.int64), destinations

    def get_graph_vertices(self, graphs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return `(vertices, positions)` for `graphs`, where `vertices[i]` belongs to `graphs[positions[i]]`."""
        return expand_ranges(self.graph_offsets, self.validate_indices(graphs, "graph"))

    def get_item_vertices(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `(vertices, positions)` for `items`, where `vertices[i]` belongs to `items[positions[i]]`."""
        if self.level == "graph":
            return self.get_graph_vertices(items)
        vertices = self.edge_items.endpoints[items] if self.edge_items else items[:, None]
        return vertices.ravel(), np.arange(len(items)).repeat(vertices.shape[1])

    def get_vertex_graphs(self, vertices: np.ndarray) -> np.ndarray:
        """Return the index of the graph that contains each vertex."""
        return np.searchsorted(self.graph_offsets, vertices, side="right") - 1

    def get_item_graphs(self, items: np.ndarray) -> np.ndarray:
        """Return the index of the graph that contains each item."""
        if self.level == "graph":
            return items
        vertices = self.edge_items.endpoints[items, 0] if self.edge_items else items
        return self.get_vertex_graphs(vertices)

    def get_item_units(self, items: np.ndarray) -> np.ndarray:
        """Return the index of each item's unit of splitting and batching, which is its graph or the item itself."""
        if self.task and self.task.unit == "graph":
            return self.get_item_graphs(items)
        return items

    def validate_indices(self, indices: ArrayLike, level: TaskLevel) -> np.ndarray:
        """Return a user's graph or vertex indices as an array. Raise an NtbenchError if they are invalid."""
        array = np.asarray(indices)
        count = len(self) if level == "graph" else self.num_vertices
        if array.ndim != 1 or len(array) == 0 or array.dtype.kind not in "iu":
            raise NtbenchError(f"Expected a non-empty list of integer {level} indices, got {indices!r:.60}.")
        for index in (array.min(), array.max()):
            if not 0 <= index < count:
                raise NtbenchError(
                    f"There is no {level} {index}: {self.name} has {LEVEL_PLURALS[level]} 0 to {count - 1}."
                )
        return array

    def _build_edge_items(self, *, directed: bool) -> EdgeItems:
        """Return the arcs that the input lists, in its order. Unless `directed`, keep one per pair of vertices."""
        endpoints = np.column_stack(self.get_arcs())
        input_rows = self.provenance.arc_rows
        if input_rows is None:
            input_rows = np.arange(len(endpoints))
        added_reverse_count = np.count_nonzero(input_rows < 0)
        arcs = np.argsort(input_rows)[added_reverse_count:]
        if not directed:
            pair_keys = encode_vertex_pairs(np.sort(endpoints[arcs]), self.num_vertices)
            _, first_indices = np.unique(pair_keys, return_index=True)
            arcs = arcs[np.sort(first_indices)]
        return EdgeItems(endpoints[arcs], self.edge_features.take(arcs), input_rows[arcs])


def _digest_arrays(arrays: list[np.ndarray]) -> str:
    """Return a truncated SHA-256 of the shapes and bytes of `arrays`."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:_DIGEST_LENGTH]
