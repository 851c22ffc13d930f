"""Shares work between threads. Results never depend on their number, which NUMBA_NUM_THREADS lowers."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from threading import Semaphore
from typing import Self, cast

import numba

from odpipeline.feedback.machine import usable_cpus
from odpipeline.feedback.progress import Progress

_LONGEST_SPAN = 1 << 14
_SHORTEST_SPAN = 512


def thread_count() -> int:
    # Not numba.get_num_threads(), which starts Numba's own threads. They do not survive a fork.
    return min(usable_cpus(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


class _Team:
    def __init__(self) -> None:
        self.cores = thread_count()
        self.idle_cores = Semaphore(self.cores - 1)
        # A thread that waits for its helpers takes up no core.
        self.pool = ThreadPoolExecutor(2 * self.cores)


_team: ContextVar[_Team | None] = ContextVar("the team whose work this is", default=None)


class Workers:
    """Threads that live for one call, so that concurrent callers and forked processes share nothing.

    Work that they do may use `Workers` too, and then gets whichever of the same cores fall idle.
    """

    def __init__(self) -> None:
        self._is_outermost = _team.get() is None
        self._team = _team.get() or _Team()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_outermost:
            self._team.pool.shutdown(cancel_futures=True)

    def map[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Waking a thread takes a while. So each is woken once and helps itself to items, as the caller does."""
        team, waiting = self._team, iter(range(len(items)))
        results: dict[int, Result] = {}
        helpers: list[Future[None]] = []

        def take_turns(before_each: Callable[[int], None] = lambda _: None) -> None:
            try:
                for at in waiting:
                    before_each(at)
                    with _team.set(team):
                        results[at] = work(items[at])
            finally:
                deque(waiting, maxlen=0)  # After a failure, nobody starts another.

        def recruit(at: int) -> None:
            while len(helpers) < min(team.cores, len(items) - at) - 1 and team.idle_cores.acquire(blocking=False):
                helpers.append(team.pool.submit(take_turns))
                helpers[-1].add_done_callback(lambda _: team.idle_cores.release())

        take_turns(recruit)
        if started := [helper for helper in helpers if not helper.cancel()]:
            team.idle_cores.release()
            for helper in started:
                helper.result()
            team.idle_cores.acquire()
        return [results[at] for at in range(len(items))]

    def both[One, Other](self, one: Callable[[], One], other: Callable[[], Other]) -> tuple[One, Other]:
        """Do two things at the same time."""
        return cast(tuple[One, Other], tuple(self.map(lambda work: work(), [one, other])))

    def spread[Result](
        self, work: Callable[[int, int], Result], size: int, stage: str, longest: int = _LONGEST_SPAN
    ) -> list[Result]:
        """Call `work(start, stop)` on spans that cover `range(size)`. Uneven work needs shorter ones."""
        span, progress = min(max(-(-size // self._team.cores), _SHORTEST_SPAN), longest), Progress(stage, size)

        def one_span(start: int) -> Result:
            progress.reach(start)
            return work(start, min(start + span, size))

        return self.map(one_span, range(0, size, span))
