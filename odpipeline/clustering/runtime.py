"""How functions are compiled.

Kernels inline code from one another's modules, so an edit to any file in this package compiles them all again.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from odpipeline.feedback.progress import log

# Kernels never allocate, so they can do without reference counts, which threads would contend for.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the interpreter lock, and is cached on disk if possible.

    Numba tries NUMBA_CACHE_DIR, the source's folder and the user's home, and raises if it can write to none.
    """
    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:
        _warn_of_no_cache()
        return numba.njit(nogil=True, **options)(function)


@cache
def _warn_of_no_cache() -> None:
    log.warning(
        "Compiled code cannot be saved beside odpipeline or in the home folder, so every run compiles it again. "
        "Set NUMBA_CACHE_DIR to a writable folder to save that time."
    )


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `compiled`, for a function that creates no arrays and may call `inline` functions."""
    # Numba names the cache after the function, and would miss a change to code that it inlines from another module.
    function.__qualname__ += f"_{_SOURCES:08x}"
    return compiled(function, **_OPTIONS)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, **_INLINE_OPTIONS)(function)


@intrinsic
def _as_int64(_: Any, value: Any) -> Any:
    return numba.int64(numba.int64), lambda context, builder, signature, values: values[0]


# An integer as int64. Numba would compile a helper again for every other integer type and every literal passed to it.
as_int64: Callable[[Any], int] = cast(Any, _as_int64)


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view. It protects the caller's data, and spares a second compilation for read-only input."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned(size: int, dtype: DTypeLike) -> np.ndarray:
    """An uninitialised flat array that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(size * np.dtype(dtype).itemsize + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    return raw[skip : skip + raw.size - 64].view(dtype)
