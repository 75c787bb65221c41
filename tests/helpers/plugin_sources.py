"""The source code of a plug-in, and of a module that it imports."""

# It refers to code and values in each of the ways that the code digest follows. `by_name` is looked up by a computed
# name, so only the output checksum covers it, and it does not reach workers unless a test replaces that lookup.
PLUGIN = """
import dgl, ntbench, numba, torch
import my_helpers

SCALE = {"x_dst": torch.tensor(1.5)}

@numba.njit
def get_exponent():
    return 1

def by_name(x):
    return x * 0.25

class Base(torch.nn.Module):
    @staticmethod
    def apply_activation(x):
        return x.tanh() ** get_exponent() + globals()["by_" + "name"](x)

class Layer(Base):
    linear: torch.nn.Linear

    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, graph, features):
        assert "a" in {"a", "b", "c"}
        x_src, x_dst = features
        return self.apply_activation(self.linear(SCALE["x_dst"] * x_dst + my_helpers.sum_neighbors(graph, x_src)))

@ntbench.register_backbone("mine", space={"unused": [1, 2]}, activate=True)
def build_layer(width, unused=1):
    return Layer(width)
"""

# The contents of my_helpers.py.
HELPERS = """
import dgl

def sum_neighbors(graph, x_src):
    return dgl.ops.copy_u_sum(graph, x_src)
"""
