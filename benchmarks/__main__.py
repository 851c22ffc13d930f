"""`python -m benchmarks [CASE ...] [--repeats N]` prints Markdown tables, and its progress to standard error."""

import argparse
import platform
import signal
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path

import psutil
from llvmlite.binding import get_host_cpu_name

from benchmarks import findings, fits, kernels, paper, pipeline, readers, workspace
from benchmarks.harness import Session, Table

CASES: dict[str, Callable[[Session], Table]] = {
    "stock": kernels.stock,
    "dense": kernels.dense,
    "distinct": kernels.distinct,
    "epoch": kernels.epoch,
    "untuned": kernels.untuned,
    "real": kernels.real,
    "table3": paper.table3,
    "table4": paper.table4,
    "month": pipeline.month,
    "growth": pipeline.growth,
    "kinds": pipeline.kinds,
    "tenfold": pipeline.tenfold,
    "workspace": workspace.workspace,
    "fits": fits.fits,
    "recurring": findings.recurring,
    "recovery": findings.recovery,
    "held_out": findings.held_out,
    "bursts": findings.bursts,
    "false_alarms": findings.false_alarms,
    "coverage": findings.coverage,
    "seeds": findings.seeds,
    "readers": readers.readers,
    "accuracy": pipeline.accuracy,
}
_LIBRARIES = {"numba", "numpy", "scikit-learn", "hdbscan", "fast-hdbscan", "quitefastmst", "duckdb", "dagster"}


def _hardware() -> str:
    versions = sorted(f"{d.name} {d.version}" for d in distributions() if d.name.replace("_", "-") in _LIBRARIES)
    return (
        f"{psutil.cpu_count()} cores ({platform.machine()}, {get_host_cpu_name()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, Python {platform.python_version()}, "
        f"{', '.join(versions)}. Runs are warm; peak memory is the largest process's, input included.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time odpipeline against its peers.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs; slow peers run once (default: 3)")
    parser.add_argument("--python", default=sys.executable, help="runs whole commands (default: this one)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no case is called {unknown[0]}; choose from {', '.join(CASES)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    # Treated as Ctrl-C is, so that no contender is left running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(_hardware(), flush=True)
    with tempfile.TemporaryDirectory(prefix="odpipeline-benchmarks-") as folder:
        session = Session(Path(folder), arguments.repeats, Path(arguments.python).absolute())
        for name in arguments.cases or CASES:
            print(CASES[name](session), flush=True)


if __name__ == "__main__":
    main()
