"""Conversion between a `GraphSet`, without its targets, and the named arrays that a record stores.

The array names and the keys of the JSON metadata are part of the record format.
"""

import json
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import EdgeItems, GraphSet
from ntbench.data.graphs.provenance import FeatureColumn, Provenance
from ntbench.data.tasks.task import Task


def to_arrays(data: GraphSet) -> dict[str, np.ndarray]:
    """Return the graphs and features of `data` as arrays that can be saved without pickling."""
    metadata = {
        "name": data.name,
        "uses_degrees": data.uses_degrees,
        "inputs": data.provenance.inputs,
        "smiles": data.smiles,
        "keeps_fragments": data.provenance.keeps_fragments,
        "graph_column": data.provenance.graph_column,
        "decimal_mark": data.provenance.decimal_mark,
    }
    arrays = {
        "graph_offsets": data.graph_offsets,
        "edge_offsets": data.edge_offsets,
        "neighbours": data.neighbours,
        "about": np.frombuffer(json.dumps(metadata).encode(), np.uint8),
        **_serialize_features(data.vertex_features, "vertices"),
        **_serialize_features(data.edge_features, "arcs"),
    }
    if data.edge_items:
        arrays["edges.ends"] = data.edge_items.endpoints
        arrays |= _serialize_features(data.edge_items.features, "edges")
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray], task: Task) -> GraphSet:
    """Restore a GraphSet, with `task` but without targets, from the result of `to_arrays`."""
    metadata = json.loads(arrays["about"].tobytes())
    inputs = {level: [FeatureColumn(*column) for column in columns] for level, columns in metadata["inputs"].items()}
    edge_items = None
    if "edges.ends" in arrays:
        endpoints = arrays["edges.ends"]
        edge_items = EdgeItems(endpoints, _deserialize_features(arrays, "edges"), input_rows=np.arange(len(endpoints)))
    return GraphSet(
        name=metadata["name"],
        graph_offsets=arrays["graph_offsets"],
        edge_offsets=arrays["edge_offsets"],
        neighbours=arrays["neighbours"],
        vertex_features=_deserialize_features(arrays, "vertices"),
        edge_features=_deserialize_features(arrays, "arcs"),
        uses_degrees=metadata["uses_degrees"],
        smiles=None if metadata["smiles"] is None else tuple(metadata["smiles"]),
        task=task,
        edge_items=edge_items,
        provenance=Provenance(
            inputs=inputs,
            keeps_fragments=metadata.get("keeps_fragments", True),
            graph_column=metadata.get("graph_column"),
            decimal_mark=metadata.get("decimal_mark"),
        ),
    )


def _serialize_features(features: Features, prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in vars(features).items()}


def _deserialize_features(arrays: Mapping[str, np.ndarray], prefix: str) -> Features:
    return Features(**{field.name: arrays[f"{prefix}.{field.name}"] for field in fields(Features)})
