"""The in-place sum `ops.scatter_add_`."""

import torch
from torch.testing import assert_close

from ntbench.models.nn import ops


def test_scatter_add_matches_index_add_and_has_correct_gradient():
    initial = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    rows = torch.randn(2, 3, dtype=torch.float64, requires_grad=True)
    sources = torch.tensor([0, 1, 1])
    destinations = torch.tensor([3, 3, 0])

    def add_to_copy(initial, rows):
        return ops.scatter_add_(initial.clone(), rows, sources, destinations)

    assert_close(add_to_copy(initial, rows), initial.index_add(0, destinations, rows[sources]))
    assert torch.autograd.gradcheck(add_to_copy, (initial, rows))
