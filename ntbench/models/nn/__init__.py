"""The torch modules and autograd operations that networks share, with their Numba kernels."""
