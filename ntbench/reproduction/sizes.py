"""Tables 3 to 5: dataset statistics, and the sizes of MUTAG's DAGs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ntbench.data.catalog.loader import load_dataset
from ntbench.data.graphs.graphset import GraphSet
from ntbench.experiment.results.export import Row
from ntbench.reproduction.paper import get_decimal_count, get_published_statistics, load_published_tables
from ntbench.reproduction.subset import TableSubset
from ntbench.structure.distances import find_pairs_within
from ntbench.trees.build import build_dag


@dataclass(frozen=True)
class SizeRow:
    """One value of Table 3, which has a `statistic`, or of Table 4 or 5, which has a `depth` and a `k`."""

    dataset_name: str
    measured: float
    published: float
    decimal_count: int  # the precision of `published`
    statistic: str | None = None
    depth: int | None = None
    k: int | None = None

    @property
    def matches_paper(self) -> bool:
        return round(self.measured, self.decimal_count) == self.published

    def to_dict(self) -> Row:
        """Return the row of `table.csv` and of the JSON output."""
        row: Row = {"dataset": self.dataset_name}
        if self.statistic:
            row["figure"] = self.statistic
        else:
            row |= {"depth": self.depth, "k": self.k}
        return row | {"ours": self.measured, "paper": self.published, "agrees": self.matches_paper}


def build_size_rows(subset: TableSubset) -> list[SizeRow]:
    """Measure every value of `subset`."""
    rows: list[SizeRow] = []
    for name in subset.dataset_names:
        dataset = load_dataset(name, "labels")
        if subset.table_name == "table3":
            rows += _iter_statistic_rows(name, dataset)
        else:
            rows += _iter_dag_size_rows(name, dataset, subset)
    return rows


def _iter_statistic_rows(name: str, dataset: GraphSet) -> Iterator[SizeRow]:
    statistics = _compute_statistics(dataset)
    for statistic, published in get_published_statistics(dataset.name).items():
        yield SizeRow(name, statistics[statistic], published, get_decimal_count("table3"), statistic=statistic)


def _compute_statistics(dataset: GraphSet) -> dict[str, float]:
    max_vertex_count = int(np.diff(dataset.graph_offsets).max())
    _, _, distances = find_pairs_within(dataset, max_vertex_count)
    if dataset.uses_degrees:
        # The paper's one-hot encoding covers every degree from 0 to the maximum, whether or not it occurs.
        feature_count = int(np.diff(dataset.edge_offsets).max()) + 1
    else:
        feature_count = dataset.vertex_features.num_labels
    return {
        "graphs": len(dataset),
        "vertices": dataset.num_vertices / len(dataset),
        "edges": dataset.num_edges / len(dataset),
        "classes": len(dataset.classes),
        "features": feature_count,
        "diameter": int(distances.max()),
    }


def _iter_dag_size_rows(name: str, dataset: GraphSet, subset: TableSubset) -> Iterator[SizeRow]:
    table = load_published_tables()[subset.table_name]
    decimal_count = get_decimal_count(subset.table_name)
    for depth, k in subset.depth_k_pairs:
        dag = build_dag(dataset, depth=depth, k=k, merge="vertex")
        total = dag.num_nodes if subset.table_name == "table4" else dag.num_edges
        yield SizeRow(name, total / len(dataset), table[depth][k], decimal_count, depth=depth, k=k)
