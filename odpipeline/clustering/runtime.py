"""How functions are compiled, and how their work is shared between threads.

Results never depend on the number of threads. NUMBA_NUM_THREADS lowers that number.
Kernels inline code from one another's modules, so an edit to any file in this package compiles them all again.
"""

import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Any, Self, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from odpipeline.feedback.machine import usable_cpus
from odpipeline.feedback.progress import Progress, log

# Kernels never allocate, so they can do without reference counts, which threads would contend for.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_LONGEST_SPAN = 1 << 14
_SHORTEST_SPAN = 512
_share: ContextVar[int] = ContextVar("share of the threads", default=0)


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


def thread_count() -> int:
    """All the cores or, within the work of `Workers.map`, that work's share of them."""
    # Not numba.get_num_threads(), which starts Numba's own threads. They do not survive a fork.
    return _share.get() or min(usable_cpus(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


class Workers:
    """Threads that live for one call, so that concurrent callers and forked processes share nothing."""

    def __init__(self) -> None:
        self._count = thread_count()
        self._pool = ThreadPoolExecutor(self._count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Call `work` on each item. It may use `Workers` of its own."""

        def with_its_share(item: Item) -> Result:
            with _share.set(max(self._count // len(items), 1)):
                return work(item)

        return self._each(with_its_share, items)

    def both[One, Other](self, one: Callable[[], One], other: Callable[[], Other]) -> tuple[One, Other]:
        """Do two things at the same time."""
        return cast(tuple[One, Other], tuple(self._each(lambda work: work(), [one, other])))

    def spread[Result](
        self, work: Callable[[int, int], Result], size: int, stage: str, longest: int = _LONGEST_SPAN
    ) -> list[Result]:
        """Call `work(start, stop)` on spans that cover `range(size)`. Uneven work needs shorter ones."""
        span, progress = min(max(-(-size // self._count), _SHORTEST_SPAN), longest), Progress(stage, size)

        def one_span(start: int) -> Result:
            progress.reach(start)
            return work(start, min(start + span, size))

        return self._each(one_span, range(0, size, span))

    def _each[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Waking a thread takes a while. So each is woken once and helps itself to items, as the caller does."""
        results: dict[int, Result] = {}
        waiting = iter(range(len(items)))

        def take_turns() -> None:
            try:
                for at in waiting:
                    results[at] = work(items[at])
            finally:
                deque(waiting, maxlen=0)  # After a failure, nobody starts another.

        helpers = [self._pool.submit(take_turns) for _ in range(min(self._count, len(items)) - 1)]
        take_turns()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [results[at] for at in range(len(items))]
