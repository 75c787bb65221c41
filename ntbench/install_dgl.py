"""`python -m ntbench.install_dgl` checks that DGL loads, and prints its version and directory. It changes nothing."""

import sys
from pathlib import Path

from ntbench.errors import NtbenchError
from ntbench.utils.dgl_finder import find_bundled_spec


def describe_dgl() -> str:
    """Import DGL, and return a sentence with its version, its origin and the devices that it has kernels for."""
    from ntbench.backend import dgl, dgl_has_cuda

    bundled_spec = find_bundled_spec()
    is_bundled = bundled_spec is not None and bundled_spec.origin == dgl.__file__
    origin = "bundled with ntbench" if is_bundled else "installed separately"
    devices = "the CPU and CUDA" if dgl_has_cuda() else "the CPU (ntbench supplies those for CUDA)"
    return f"DGL {dgl.__version__}, {origin}, loads from {Path(dgl.__file__).parent} and has kernels for {devices}."


if __name__ == "__main__":
    try:
        print(describe_dgl())
    except NtbenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
