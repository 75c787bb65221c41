"""ntbench: graph neural networks on k-redundant neighborhood trees, measured fairly."""

import lazy_loader

from ntbench.utils.environment import configure_environment
from ntbench.version import VERSION

__version__ = VERSION

configure_environment()

# The names in __init__.pyi are imported on first use, so that `ntbench --help` does not import torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
