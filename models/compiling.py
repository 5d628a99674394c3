"""How numba kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, without the GIL: numba's own threads abort when two tasks call in at once."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "arcp"}}
    try:
        return njit(cache=True, **options)(function)  # type: ignore[call-overload]
    except RuntimeError:  # Neither the package nor the home folder is writable.
        return njit(**options)(function)  # type: ignore[call-overload]
