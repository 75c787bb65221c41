"""The definitions of Bause et al., implemented literally and without regard for speed.

The *canonical form* of a tree is `(label of the root, sorted tuple of (edge label, canonical form of the child))`.
"""

from collections import Counter
from dataclasses import dataclass

import networkx as nx


@dataclass
class Node:
    vertex: int
    children: list  # of (edge label, Node)


def build_unfolding_tree(graph, vertex, height):
    in_edges = graph.in_edges(vertex, data="label") if height else []
    return Node(vertex, [(label, build_unfolding_tree(graph, source, height - 1)) for source, _, label in in_edges])


def iter_nodes(node, depth=0):
    """Yield `(node, depth)` for every node of the tree."""
    yield node, depth
    for _, child in node.children:
        yield from iter_nodes(child, depth + 1)


def build_neighborhood_tree(graph, vertex, height, k):
    """Implement Definition 1: keep a node u if depth(u) <= depth(w) + k for every node w of the same vertex."""
    tree = build_unfolding_tree(graph, vertex, height)
    if k == "full":
        return tree
    min_depths = {}
    for node, depth in iter_nodes(tree):
        min_depths[node.vertex] = min(depth, min_depths.get(node.vertex, depth))

    def prune_subtree(node, depth):
        kept = [(label, child) for label, child in node.children if depth + 1 <= min_depths[child.vertex] + k]
        return Node(node.vertex, [(label, prune_subtree(child, depth + 1)) for label, child in kept])

    return prune_subtree(tree, 0)


def get_canonical_form(node, get_label):
    """Return a value that is equal for two trees exactly if they are isomorphic under `get_label(vertex)`."""
    children = sorted((edge_label, get_canonical_form(child, get_label)) for edge_label, child in node.children)
    return get_label(node.vertex), tuple(children)


def compute_closure_pairs(graph, root):
    """Return the closure pair of every vertex that has a path to `root`."""
    distances = nx.shortest_path_length(graph, target=root)
    pairs = {}
    for vertex, distance in distances.items():
        neighbor_distances = [distances[neighbor] for neighbor in graph.successors(vertex) if neighbor in distances]
        nearer_count = sum(neighbor_distance < distance for neighbor_distance in neighbor_distances)
        pairs[vertex] = max(nearer_count - 1, 0), neighbor_distances.count(distance)
    return pairs


def build_canonical_trees(graphs, heights, k, merge="label", closure_labels=False):
    """For each vertex of `graphs`, return the canonical form of its k-NT of each height.

    With `merge="vertex"`, a node's label is `(graph index, vertex)`. With `closure_labels`, that label becomes
    `(label, closure pair)`.
    """
    trees = []
    for graph_index, graph in enumerate(graphs):
        labels = dict(graph.nodes(data="label"))
        if merge == "vertex":
            labels = {vertex: (graph_index, vertex) for vertex in graph}
        for vertex in range(len(graph)):
            roots = [build_neighborhood_tree(graph, vertex, height, k) for height in heights]
            tree_labels = labels
            if closure_labels:
                tree_labels = {u: (labels[u], pair) for u, pair in compute_closure_pairs(graph, vertex).items()}
            trees.append([get_canonical_form(root, tree_labels.get) for root in roots])
    return trees


def get_children(form):
    _, edges = form
    return [child for _, child in edges]


def get_subtrees(form):
    """Return the distinct canonical forms of all subtrees, `form` included."""
    return {form}.union(*map(get_subtrees, get_children(form)))


def get_all_subtrees(trees):
    """Return the distinct subtrees of the result of `build_canonical_trees`."""
    return {subtree for forms in trees for form in forms for subtree in get_subtrees(form)}


def get_height(form):
    return max((get_height(child) + 1 for child in get_children(form)), default=0)


def compute_top_down_levels(forms):
    """Implement Algorithm 2: remove one graph's DAG layer by layer from its roots, and number the layers bottom-up."""
    parents = {form: {other for other in forms if form in get_children(other)} for form in forms}
    layers = []
    removed = set()
    layer = {form for form in forms if not parents[form]}
    while any(map(get_children, layer)):
        removed |= layer
        layers.append(set(filter(get_children, layer)))
        layer = {child for form in layer for child in get_children(form) if parents[child] <= removed}
    levels = Counter({form: level for level, layer in enumerate(reversed(layers), 1) for form in layer})
    return {form: levels[form] for form in forms}
