"""Running the Triton kernels on CPU tensors, in Triton's interpreter."""

import numpy as np
import pytest


@pytest.fixture
def triton_interpreter(monkeypatch):
    """Interpret every Triton kernel during the test, or skip it if Triton is not installed.

    TRITON_INTERPRET=1 takes effect only if it is set before Triton is imported, which torch may do at any time, and it
    would also apply to the GPU tests of the same process. This fixture works whenever the kernels were imported.
    """
    # The interpreter of Triton 3.6 cannot run a `for` loop with NumPy 2.5.
    triton = pytest.importorskip("triton", minversion="3.9")
    from triton.runtime.interpreter import InterpretedFunction, _patch_lang

    def interpret_kernel(kernel, *args, **kwargs):
        with np.errstate(all="ignore"):  # A GPU does not warn about NaN.
            return InterpretedFunction(kernel.fn).run(*args, **kwargs)

    def interpret_function(function, *args, **kwargs):
        return InterpretedFunction(function.fn).rewrite()(*args, **kwargs)

    monkeypatch.setattr(triton.JITFunction, "run", interpret_kernel)
    monkeypatch.setattr(triton.JITFunction, "__call__", interpret_function)
    # A launch patches `triton.language`, whereas library functions such as `tl.sum` call `triton.language.core`.
    patches = _patch_lang(triton.language.sum.fn)
    yield
    patches.restore()
