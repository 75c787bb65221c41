"""The baseline for the DAG build: the same algorithm in plain Python, with sets and a dict."""

from itertools import pairwise

from ntbench import GraphSet

type ListGraph = tuple[list[list[int]], list[int]]  # (in-neighbors of each vertex, label of each vertex)


def convert_to_lists(data: GraphSet) -> list[ListGraph]:
    """Convert `data` to adjacency lists, with the vertices of each graph numbered from 0."""
    offsets = data.edge_offsets.tolist()
    sources = data.neighbours.tolist()
    labels = data.vertex_features.labels.tolist()
    graphs = []
    for start, stop in pairwise(data.graph_offsets.tolist()):
        neighbors = [[u - start for u in sources[offsets[v] : offsets[v + 1]]] for v in range(start, stop)]
        graphs.append((neighbors, labels[start:stop]))
    return graphs


def count_dag_size(graphs: list[ListGraph], depth: int, k: int) -> tuple[int, int]:
    """Merge the k-NTs of all vertices by label. Return `(node_count, edge_count)`."""
    node_ids: dict[tuple[int, tuple[int, ...]], int] = {}  # by (label, sorted child ids)
    for neighbors, labels in graphs:
        for root in range(len(labels)):
            first_depths = {root: 0}
            frontier = {root}
            frontiers = [frontier]
            for step in range(1, depth + 1):
                frontier = {u for v in frontier for u in neighbors[v] if step <= first_depths.setdefault(u, step) + k}
                frontiers.append(frontier)

            child_ids: dict[int, int] = {}  # the node of each vertex in the next deeper frontier
            while frontiers:
                child_ids = {
                    v: node_ids.setdefault(
                        (labels[v], tuple(sorted(child_ids[u] for u in neighbors[v] if u in child_ids))), len(node_ids)
                    )
                    for v in frontiers.pop()
                }
    return len(node_ids), sum(len(children) for _, children in node_ids)
