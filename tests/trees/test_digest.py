from hypothesis import given
from hypothesis import strategies as st

from ntbench import build_dag
from ntbench.trees.digest import compute_dag_digest
from tests.helpers.graphs import build_graph_set, depths, graph_lists, redundancies
from tests.helpers.oracles import build_canonical_trees


@given(graph_lists, depths, redundancies, depths, redundancies, st.booleans())
def test_dag_digests_are_equal_exactly_if_every_vertex_has_the_same_tree(
    graphs, depth, k, other_depth, other_k, closure_labels
):
    data = build_graph_set(graphs)
    digest = compute_dag_digest(build_dag(data, depth=depth, k=k, closure_labels=closure_labels))
    other_digest = compute_dag_digest(build_dag(data, depth=other_depth, k=other_k, closure_labels=closure_labels))
    trees = build_canonical_trees(graphs, [depth], k, closure_labels=closure_labels)
    other_trees = build_canonical_trees(graphs, [other_depth], other_k, closure_labels=closure_labels)
    assert (digest == other_digest) == (trees == other_trees)
