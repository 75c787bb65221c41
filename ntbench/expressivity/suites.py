"""Suites of graphs that are hard to distinguish. Published suites are downloaded, and the others are generated."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from ntbench.data.catalog.download import Download
from ntbench.data.generators.csl import SKIP_LENGTHS, VERTEX_COUNT
from ntbench.data.generators.graph_builders import (
    Edges,
    build_cycle,
    build_example_c9,
    build_example_c10,
    build_graph_set,
)
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.readers import graph6, read_path
from ntbench.data.schema.options import LoadOptions
from ntbench.structure.subgraph_bags import select_graphs

_GITHUB_URL = "https://raw.githubusercontent.com"
_BREC_URL = f"{_GITHUB_URL}/GraphPKU/BREC/966b5ed5c27bf6372ea081f90ef8c8b2a3342ebc/customize/Data/raw"
_MATLANG_URL = f"{_GITHUB_URL}/balcilar/gnn-matlang/0d90cb17056c1599bbd627f9c6cd994b160feadd/dataset"
_EXP_URL = f"{_GITHUB_URL}/SamirMoustafa/k-RedundancyGNNs/a13386313af0470bdb4d60eae29446d490613a6c/data/EXP/EXP/raw"
_BREC_SHA256_BY_CATEGORY = {
    "basic": "adef7f761b803026b515d94172399f5db72fe73859b0e489a1edfaa5874aeec2",
    "regular": "e9e85ff2003f50676e2a2ac7ef70b8ad919598c3042aaf8f5f6f43184bfdc663",
    "str": "6de58d99b80b7ace4529d17cf8fe3d000b496b3c2a7ab7f59fe3f28f61746d6f",
    "extension": "9b76b59842f997a502a83724daba033d793c5fbc9c2aa758834beb78d2309d4a",
    "cfi": "e8d56d7c0a22768da8dfdcaae800bc8dc815fb10b1bf1b52dc7893ed68c4e92f",
    "4vtx": "a9e593c485f3fa08d3db967d7c545a4f5cf7f417f016c9a77a5c1cc646786cea",
    "dr": "11b861e1439ddee4c58fa04b523e874c25fdbb4ba867f3ac9104711cb3739d89",
}
_SR25_SHA256 = "f55f86eb48cd61c3315c62341cc3a8c59289c58504edb3ab859d7ef2068b9aa4"
_GRAPH8C_SHA256 = "0002354f1ab3344a2706626a037ad15367bf23a2163aa68f552c3a169ca9a036"
_EXP_SHA256 = "6efacebaa87fcc118cb5d71547a5e9668edf8e54647690b95df5fdbaca08a71a"


@dataclass(frozen=True)
class Suite:
    """Graph pairs to distinguish.

    With `categories`, pair i consists of the graphs 2i and 2i + 1, and belongs to `categories[i]`. Without them, all
    pairs of graphs are compared.
    """

    graphs: GraphSet
    categories: list[str] | None = None

    @classmethod
    def from_graphs(cls, graphs: GraphSet, categories: list[str] | None = None) -> Self:
        """Give all vertices one label if they have no features. Degree labels would add one round to every test."""
        if graphs.uses_degrees:
            graphs = replace(graphs, vertex_features=Features.from_columns(graphs.num_vertices, None, None))
        return cls(graphs, categories)

    def take_every(self, stride: int) -> Suite:
        """Return every `stride`-th listed pair, or every `stride`-th graph if all pairs are compared."""
        if stride == 1:
            return self
        graphs = self.graphs
        if self.categories:
            indices = np.arange(len(graphs)).reshape(-1, 2)[::stride].ravel()
            categories = self.categories[::stride]
        else:
            indices = np.arange(0, len(graphs), stride)
            categories = None
        sample = replace(
            select_graphs(graphs, indices), name=f"{graphs.name} (1 in {stride})", uses_degrees=graphs.uses_degrees
        )
        if graphs.task and graphs.targets is not None and graphs.level == "graph":
            sample = sample.with_task(graphs.task, graphs.targets[indices])
        return Suite(sample, categories)


def _load_brec_suite() -> Suite:
    """Load BREC (Wang and Zhang 2024), which has one file of graph6 strings per category."""
    encoded_graphs = []
    categories = []
    for category, sha256 in _BREC_SHA256_BY_CATEGORY.items():
        download = Download(file=f"brec/{category}.npy", url=f"{_BREC_URL}/{category}.npy", sha256=sha256)
        category_graphs = download.load(np.load).astype(str).ravel().tolist()
        encoded_graphs += category_graphs
        categories += [category] * (len(category_graphs) // 2)
    vertex_graphs, edges = graph6.decode_graph6(encoded_graphs)
    return Suite.from_graphs(GraphSet.from_edges(edges, vertex_graphs, name="brec", directed=False), categories)


def _load_exp_suite() -> Suite:
    """Load EXP (Abboud et al. 2021).

    Each pair encodes a satisfiable and an unsatisfiable formula. Vertex labels distinguish clauses from variables.
    """
    download = Download(file="expressivity/GRAPHSAT.json", url=f"{_EXP_URL}/GRAPHSAT.json", sha256=_EXP_SHA256)
    formulas = download.load(lambda path: json.loads(path.read_bytes()))
    vertex_counts = np.array([len(formula["x"]) for formula in formulas])
    starts = vertex_counts.cumsum() - vertex_counts
    edges = [np.transpose(formula["edge_index"]) + start for formula, start in zip(formulas, starts, strict=True)]
    vertex_graphs = np.arange(len(formulas)).repeat(vertex_counts)
    labels = np.concatenate([formula["x"] for formula in formulas])
    graphs = GraphSet.from_edges(np.concatenate(edges), vertex_graphs, vertex_labels=labels, name="exp")
    return Suite.from_graphs(graphs, ["exp"] * (len(formulas) // 2))


def _load_graph6_suite(name: str, file_name: str, sha256: str) -> Suite:
    """Load a graph6 file that Balcilar et al. (2021) packaged."""

    def read_graphs(path: Path) -> GraphSet:
        return replace(read_path(path, LoadOptions()), name=name)

    download = Download(file=f"expressivity/{file_name}", url=f"{_MATLANG_URL}/{name}/raw/{file_name}", sha256=sha256)
    return Suite.from_graphs(download.load(read_graphs))


def _generate_csl_suite() -> Suite:
    """Generate one circular skip link graph per skip length."""
    edge_lists = [build_cycle(0, VERTEX_COUNT) + build_cycle(0, VERTEX_COUNT, skip) for skip in SKIP_LENGTHS]
    return Suite.from_graphs(build_graph_set(edge_lists, name="csl"))


def _generate_biconnectivity_suite() -> Suite:
    """Generate examples of Zhang et al. (2023). In each pair, only the second graph has a cut vertex or cut edge."""
    pairs = {f"C9({m},{k})": build_example_c9(m, k) for m, k in [(1, 4), (1, 6), (2, 2), (4, 1)]}
    pairs["C10(4)"] = build_example_c10(4)
    return _build_suite("biconnectivity", pairs)


def _generate_paper_suite() -> Suite:
    """Generate the examples of Bause et al."""
    pairs = {
        "hexagon, triangles": (build_cycle(0, 6), build_cycle(0, 3) + build_cycle(3, 3)),
        "decalin, bicyclopentyl": build_example_c10(5),
        "Figure 8": (build_cycle(0, 3), [(0, 1), (0, 2)]),
    }
    return _build_suite("paper", pairs)


def _build_suite(name: str, pair_by_category: dict[str, tuple[Edges, Edges]]) -> Suite:
    edge_lists = [edges for pair in pair_by_category.values() for edges in pair]
    return Suite.from_graphs(build_graph_set(edge_lists, name=name), list(pair_by_category))


SUITES: dict[str, Callable[[], Suite]] = {
    "brec": _load_brec_suite,
    "exp": _load_exp_suite,
    "csl": _generate_csl_suite,
    "sr25": partial(_load_graph6_suite, "sr25", "sr251256.g6", _SR25_SHA256),
    "graph8c": partial(_load_graph6_suite, "graph8c", "graph8c.g6", _GRAPH8C_SHA256),
    "biconnectivity": _generate_biconnectivity_suite,
    "paper": _generate_paper_suite,
}
