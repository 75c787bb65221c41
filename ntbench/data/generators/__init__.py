"""Synthetic datasets.

The generators use NumPy's legacy `RandomState`, whose stream is frozen, so every installation gets the same graphs.
"""

from collections.abc import Callable
from functools import partial

from ntbench.data.generators.csl import generate_csl
from ntbench.data.generators.cuts import generate_cut_dataset
from ntbench.data.generators.cycles import generate_cycle_counts
from ntbench.data.generators.transfer import generate_neighbors_match, generate_ring_transfer
from ntbench.data.graphs.graphset import GraphSet

# The keys are the `source` of a card. A generator takes `LoadOptions` and, if its card says so, a `radius`.
GENERATORS: dict[str, Callable[..., GraphSet]] = {
    "csl": generate_csl,
    "cut-vertices": partial(generate_cut_dataset, level="vertex"),
    "cut-edges": partial(generate_cut_dataset, level="edge"),
    "cycle-counts": generate_cycle_counts,
    "ring-transfer": generate_ring_transfer,
    "neighbors-match": generate_neighbors_match,
}
