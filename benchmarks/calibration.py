"""How often random variables escape the verdict `chance`, and how often planted effects do.

    python -m benchmarks.calibration WORKSPACE [--month 2025-05] [--trials 1000] [--planted 0.2]

The month must have been run. Each variable is tested against Epoch 0 and against the last accepted epoch.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from odpipeline.engine.result import Result
from odpipeline.enrichment.association import explained_shares, reaches
from odpipeline.enrichment.variable import Variable
from odpipeline.mobility.cells import Cells, Units
from odpipeline.settings.evidence import Evidence
from odpipeline.steps.epochs import chain_of, epoch_name, read_epoch
from odpipeline.steps.graph import open_workspace
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSORS

Draw = Callable[[np.random.Generator], Variable]


class Trials:
    """A month's retained cells and reference partitions, and made-up variables over them."""

    def __init__(self, root: Path, month_key: str | None = None) -> None:
        workspace = open_workspace(root)
        month = workspace.month(month_key or workspace.settings.first_month)
        store = workspace.store(month)
        results = {name: Result(store, manifest) for name, manifest in store.published().items()}
        rows = results["od_tensor"].read(OD_TENSOR).filter(results["hdbscan_mask"].read(HDBSCAN_MASK)["retained"])
        self.cells = cells = Cells(rows, results["sensors"].read(SENSORS), month, workspace.settings)
        epochs = [read_epoch(results[epoch_name(name)]) for name in chain_of(workspace.settings)]
        self.references = [epoch.labels for epoch in epochs if epoch.decision.is_epoch]
        self.sensors = cells.at_ends("origin", "destination")
        self.levels = {
            "cell": Units(rows, np.arange(rows.height), "cell"),
            "pair": cells.pairs,
            "sensor": self.sensors,
            "day": cells.days,
        }
        self.ends = cells.pair_ends("origin", "destination").of_cell

    def random(self) -> dict[str, Draw]:
        return {f"random by {name}": partial(_noise, units) for name, units in self.levels.items()} | {
            "random by pair, the same both ways": self._symmetric,
            "distance between random places": self._distance,
            "random day types, in spells": self._day_types,
            "weather, hourly correlation 0.9": partial(self._weather, 0.9),
            "weather, hourly correlation 0.99": partial(self._weather, 0.99),
            "weather, a random walk": partial(self._weather, 1.0),
        }

    def escapes(self, draw: Draw, reference: np.ndarray, trials: int, planted_share: float = 0) -> int:
        """A trial stops as soon as its verdict is settled, which for most takes a few permutations."""
        options, escaped = Evidence(), 0
        fatal = int(options.significance * (options.permutations + 1))
        for trial in range(trials):
            rng = np.random.default_rng(trial)
            variable = draw(rng)
            labels = _planted(variable, reference, planted_share, rng)
            shares = explained_shares(variable, labels, options.permutations, trial, self.ends)
            as_high = filter(partial(reaches, real=next(shares)), shares)
            escaped += len(list(islice(as_high, fatal))) < fatal
        return escaped

    def _symmetric(self, rng: np.random.Generator) -> Variable:
        values = rng.normal(size=(self.sensors.keys.height,) * 2)
        return _variable(self.cells.pairs, values[self.ends.min(axis=1), self.ends.max(axis=1)])

    def _distance(self, rng: np.random.Generator) -> Variable:
        places = rng.normal(size=(self.sensors.keys.height, 2))[self.ends]
        return _variable(self.cells.pairs, np.linalg.norm(places[:, 0] - places[:, 1], axis=1))

    def _day_types(self, rng: np.random.Generator) -> Variable:
        spells = _autocorrelated(0.5, self.cells.days.keys.height, rng)
        return _variable(self.cells.days, (spells > np.quantile(spells, 0.7)).astype(float))

    def _weather(self, correlation: float, rng: np.random.Generator) -> Variable:
        """With a daily cycle on top, as temperature has."""
        slots = self.cells.day_slots
        hours = (slots.keys["time"] - slots.keys["time"][0]).dt.total_hours().to_numpy()
        series = _autocorrelated(correlation, hours.max() + 1, rng)
        return _variable(slots, series[hours] / series.std() + np.sin(hours * np.pi / 12))


def _planted(variable: Variable, reference: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The partition if that share of the cells went to one of two new clusters, as their value is high or low."""
    values = variable.values()[:, 0]
    return np.where(rng.random(len(values)) < share, reference.max() + 1 + (values > values.mean()), reference)


def _variable(units: Units, values: np.ndarray) -> Variable:
    of_cell = units.of_cell.reshape(len(units.of_cell), -1)
    return Variable("trial", ("value",), values[:, None], of_cell, units.level, "made up", units_per_day=units.per_day)


def _noise(units: Units, rng: np.random.Generator) -> Variable:
    return _variable(units, rng.normal(size=units.keys.height))


def _autocorrelated(correlation: float, length: int, rng: np.random.Generator) -> np.ndarray:
    return lfilter([1], [1, -correlation], rng.normal(size=2 * length))[length:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--month")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--planted", type=float, default=0, help="the share of cells whose cluster the variable sets")
    given = parser.parse_args()
    month = Trials(given.workspace, given.month)
    print(f"Escapes in {given.trials:,} trials, against Epoch 0 and against the last accepted epoch")
    for name, draw in month.random().items():
        first, last = (month.escapes(draw, month.references[end], given.trials, given.planted) for end in (0, -1))
        print(f"{name:<38}{first / given.trials:>7.1%}{last / given.trials:>7.1%}", flush=True)


if __name__ == "__main__":
    main()
