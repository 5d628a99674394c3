"""How numba kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, without the GIL: numba's own threads abort when two tasks call in at once."""
    return _compiled(function)


def in_place_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile one that makes no array. It counts no references, which can take half the time of a short kernel."""
    return _compiled(function, _nrt=False)


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "arcp"}}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package nor the home folder is writable.
        return njit(**options)(function)
