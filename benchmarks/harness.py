"""Times contenders, each in a process of its own, and lays the results out as Markdown.

A case is a function from a `Session` to a `Table`, listed in `__main__.py`. Most build a few `Contender`s (see
`command` for a command line) and hand them to `Session.compare`.
"""

import multiprocessing
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

COMPARISON = ("Work", "Contender", "Runs", "Median", "Spread", "Peak memory", "Time / ours", "Quality check")
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Contender:
    """The functions cross a process boundary, so they must be module-level functions or partials of them."""

    name: str
    run: Callable[..., Any]
    """The timed work. What it returns goes to the quality check."""
    prepare: Callable[[], Sequence[Any] | None] = tuple
    """Untimed, before every run. It may return arguments for `run`."""
    warm_up: Callable[[], Any] = tuple
    """Untimed, once: imports, compilation and caches."""
    most_runs: int | None = None
    limit_s: float = 600
    """A run that takes longer is stopped, and reported as such."""


@dataclass(frozen=True)
class Timing:
    seconds: list[float]
    """Empty if a run was stopped at the limit."""
    limit_s: float
    peak_bytes: int = 0
    """Of the largest single process, with its input and libraries."""
    result: Any = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds) if self.seconds else self.limit_s

    def cells(self) -> list[str]:
        """Runs, median, spread and peak memory."""
        if not self.seconds:
            return ["stopped", f"> {duration(self.limit_s)}", "", ""]
        spread = f"{duration(min(self.seconds))} to {duration(max(self.seconds))}" if len(self.seconds) > 1 else ""
        return [str(len(self.seconds)), duration(self.median), spread, f"{self.peak_bytes / 2**30:.2f} GiB"]

    def ratio_to(self, ours: Timing) -> str:
        return ("" if self.seconds else "> ") + ratio(self.median / ours.median)


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Sequence[str]]
    note: str = ""
    header: Sequence[str] = COMPARISON

    def __str__(self) -> str:
        lines = [f"| {' | '.join(row)} |" for row in (self.header, ["---"] * len(self.header), *self.rows)]
        return "\n\n".join(filter(None, [f"### {self.title}", "\n".join(lines), self.note])) + "\n"


def duration(seconds: float) -> str:
    return f"{seconds:,.0f} s" if seconds >= 99.5 else f"{seconds:#.3g} s"


def ratio(value: float) -> str:
    return f"{value:,.0f}x" if value >= 9.95 else f"{value:.2g}x" if value < 0.95 else f"{value:.1f}x"


def _execute(arguments: Sequence[str | Path], folder: Path | None) -> str:
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def command(name: str, arguments: Sequence[str | Path], folder: Path | None = None, **options: Any) -> Contender:
    """A contender that runs a command line, and whose result is what it prints. `options` are `Contender`'s."""
    return Contender(name, partial(_execute, tuple(arguments), folder), **options)


def _serve(contender: Contender, runs: int, pipe: Connection) -> None:
    contender.warm_up()
    for _ in range(runs):
        arguments = result = None  # Or the last run's would count towards this one's memory.
        arguments = contender.prepare() or ()
        pipe.send("started")
        start = time.perf_counter()
        result = contender.run(*arguments)
        pipe.send(time.perf_counter() - start)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    pipe.send((peak * _RSS_BYTES, result))


def _measure(contender: Contender, runs: int) -> Timing:
    # A fork server is small, so its children do not inherit this process's peak memory as spawned ones would.
    context = multiprocessing.get_context("forkserver")
    pipe, far_end = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(contender, runs, far_end))
    process.start()
    far_end.close()
    try:
        seconds = []
        for _ in range(runs):
            pipe.recv()
            if not pipe.poll(contender.limit_s):
                return Timing([], contender.limit_s)
            seconds.append(pipe.recv())
        return Timing(seconds, contender.limit_s, *pipe.recv())
    except EOFError:
        raise RuntimeError(f"{contender.name} failed, or ran out of memory.") from None
    finally:
        process.join(1)
        if process.is_alive():
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()
        process.join()


def _together(timings: Sequence[Timing]) -> Timing:
    seconds = [one.median for one in timings] if all(one.seconds for one in timings) else []
    return Timing(seconds, timings[0].limit_s, max(one.peak_bytes for one in timings), timings[-1].result)


@dataclass
class Session:
    folder: Path
    """Scratch space, shared by the cases of one run and removed after it."""
    repeats: int
    python: Path = Path(sys.executable)
    """Runs whole commands. Its environment need not have the peers."""
    _timings: dict[tuple[str, str], Timing] = field(default_factory=dict)

    def measure(self, work: str, contender: Contender) -> Timing:
        """Work that an earlier case has timed under the same two names is not timed again."""
        key = (work, contender.name)
        if key not in self._timings:
            print(f"{work}: {contender.name}", file=sys.stderr, flush=True)
            self._timings[key] = _measure(contender, min(self.repeats, contender.most_runs or self.repeats))
        return self._timings[key]

    def in_turns(self, work: str, ours: Contender, peer: Contender) -> tuple[Timing, Timing]:
        """Runs the peer before and after each run of ours, so that a change in the machine's speed affects both."""
        print(f"{work}: {ours.name}, in turns with {peer.name}", file=sys.stderr, flush=True)
        turns = [peer, *[ours, peer] * min(self.repeats, ours.most_runs or self.repeats)]
        timings = [_measure(contender, 1) for contender in turns]
        return _together(timings[1::2]), _together(timings[::2])

    def compare(
        self, work: str, ours: Contender, peers: Sequence[Contender], quality: Callable[[Any, Any], str]
    ) -> list[list[str]]:
        """Rows for a `Table`. `quality(result, our_result)` describes each contender's result, ours included."""
        rows = []
        for contender in (ours, *peers):
            timing, base = self.measure(work, contender), self.measure(work, ours)
            check = quality(timing.result, base.result) if timing.seconds and base.seconds else ""
            label, times = (work, "") if contender is ours else ("", timing.ratio_to(base))
            rows.append([label, contender.name, *timing.cells(), times, check])
        return rows
