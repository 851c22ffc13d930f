"""How true the patterns are: on real months, and on simulated ones whose truth is known."""

import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics import adjusted_rand_score

import odpipeline
from benchmarks.harness import Session, Table
from benchmarks.real_months import DATA
from odpipeline.enrichment.population import Configuration, unit_labels
from odpipeline.patterns.activity import Activity
from odpipeline.patterns.counts import HOURS, KINDS, Counts, quotient
from odpipeline.patterns.families import find_families
from odpipeline.patterns.profiles import pair_profiles
from odpipeline.patterns.recurrence import recurrence, usual_days_of
from odpipeline.patterns.service import find_service
from odpipeline.patterns.tabular import counts_of
from odpipeline.patterns.usual import usual_month
from odpipeline.settings.patterns import UsualDays
from odpipeline.simulation.counts import DISTANCE_EFFECT, simulate_counts
from odpipeline.simulation.movement import TIMEZONE
from odpipeline.simulation.planted import RAIN_EFFECT, WARMTH_EFFECT
from odpipeline.simulation.workspace import simulate
from odpipeline.spacetime.clocks import local_time

_PAPERS = Configuration(100, 16, 0.1)
_SIMULATED_MONTHS = 200


def real_tables() -> Iterator[tuple[str, str, str, pl.DataFrame]]:
    metro = pl.read_parquet(DATA / "bengaluru" / "stationpair-hourly.parquet")
    time = pl.col("Date").str.to_datetime() + pl.duration(hours="Hour")
    ends = {"origin": "Origin Station", "destination": "Destination Station"}
    yield "Bengaluru", "Asia/Kolkata", "2025-08", metro.select(**ends, time=time, count="Ridership")
    taxis = pl.read_parquet(DATA / "nyc-taxi" / "green_tripdata_2025-11.parquet")
    ends = {"origin": "PULocationID", "destination": "DOLocationID", "time": "lpep_pickup_datetime"}
    yield "New York taxis", "America/New_York", "2025-11", taxis.select(**ends)
    bikes = pl.read_csv(DATA / "helsinki" / "trips-2016-10.csv", infer_schema=False)
    time = (pl.col("Departure") + "T00:00:00").str.head(19).str.to_datetime("%Y-%m-%dT%H:%M:%S")
    ends = {"origin": "Departure station name", "destination": "Return station name"}
    yield "Helsinki", "Europe/Helsinki", "2016-10", bikes.select(**ends, time=time)
    bikes = pl.read_csv(DATA / "edinburgh" / "2019-10.csv", infer_schema=False)
    time = local_time(pl.col("started_at").str.to_datetime("%Y-%m-%d %H:%M:%S%.f%:z"), "Europe/London")
    ends = {"origin": "start_station_id", "destination": "end_station_id"}
    yield "Edinburgh", "Europe/London", "2019-10", bikes.select(**ends, time=time)


@cache
def months() -> dict[str, Counts]:
    """The real months, read without the pipeline and without round trips, and a simulated one."""
    found = {}
    for name, zone, month, rows in real_tables():
        in_month = pl.col("time").dt.strftime("%Y-%m") == month
        found[name] = counts_of(rows.filter(in_month, pl.col("origin") != pl.col("destination")), zone)
    return found | {"Simulated, 1M trips": counts_of(simulate_counts(30, 1_000_000, seed=11).counts, TIMEZONE)}


def recurring(_: Session) -> Table:
    rows = []
    for name, counts in months().items():
        month = usual_month(counts, UsualDays())
        structure = usual_days_of(month)
        labels = unit_labels(structure, [_PAPERS], "compiled")[0][structure.units[:, 0]]
        families = len(month.families.rhythms)
        aris = np.array([recurrence(counts, UsualDays(seed=seed), families, _PAPERS)["ari"] for seed in range(5)])
        excluded = counts.trips.data[labels < 0].sum() / counts.trips.data.sum()
        recur = [f"{np.median(values):.2f} ({values.min():.2f} to {values.max():.2f})" for values in aris.T]
        rows.append([name, str(families), recur[0], str(labels.max() + 1), recur[1], f"{excluded:.1%}"])
    header = ["Month", "Families", "They recur", "Clusters", "They recur", "Trips excluded"]
    return Table("Recurrence between halves", rows, "Median and range of five random splits.", header)


def recovery(_: Session) -> Table:
    bands, scores, numbers = [(10, 30), (30, 100), (100, 300), (300, np.inf)], [], []
    for seed in range(11, 16):
        city = simulate_counts(seed=seed)
        found = odpipeline.usual_days(city.counts, TIMEZONE)
        pairs = found.pair_families.join(city.pairs, on=["origin", "destination"])
        in_bands = (pairs.filter(pl.col("trips").is_between(*band, closed="left")) for band in bands)
        scores.append([adjusted_rand_score(band["family"], band["family_right"]) for band in in_bands])
        numbers.append(found.cluster_families.height)
    header = ["A pair's trips", *(f"{low} to {high - 1}" for low, high in bands[:-1]), f"{bands[-1][0]} or more"]
    note = f"Mean of five simulated cities with six true families. Found: {', '.join(map(str, numbers))}."
    return Table("True families recovered", [["ARI", *(f"{ari:.2f}" for ari in np.mean(scores, axis=0))]], note, header)


def held_out(_: Session) -> Table:
    rows = [[name, *(f"{loss:.3f}" for loss in held_out_losses(counts))] for name, counts in months().items()]
    note = (
        "Minus the log of the probability given to each held-out trip's kind of day and hour; lower is better. "
        "Fitted on alternate days, and scored on the others. The own average's smoothing is tuned on the scored days."
    )
    return Table("Predicting held-out days", rows, note, ["Month", "Profile", "Own smoothed average", "City's curve"])


def held_out_losses(counts: Counts) -> tuple[float, float, float]:
    service, fitted = find_service(counts), np.arange(counts.days) % 2 == 0
    unseen = Activity(counts, service).rows(~fitted)
    seen = Activity(counts, service._replace(city=service.city._replace(absent=service.city.absent | ~fitted)))
    rows = seen.rows(fitted)
    trips, scored = (part.trips.toarray().reshape(-1, KINDS, HOURS) for part in (rows, unseen))  # type: ignore[union-attr]
    scored *= (rows.days > 0).all(axis=1)[:, None, None]

    def loss(daily: np.ndarray) -> float:
        expected = np.maximum(daily, 1e-12) * np.maximum(unseen.days, 1e-12)[..., None]
        return float(-(scored * np.log(expected / expected.sum(axis=(1, 2), keepdims=True))).sum() / scored.sum())

    city = (trips.sum(axis=0) + 0.5) / np.bincount(counts.kind, seen.pace)[:, None]
    own = quotient(trips, rows.days[..., None])
    smoothed = min(
        loss(gaussian_filter1d(own, width, mode="wrap") + quotient(floor, rows.days[..., None]))
        for width in (0.1, 0.5, 1, 2)
        for floor in (0.01, 0.03, 0.1, 0.3, 1)
    )
    return loss(pair_profiles(seen, find_families(seen, 0))), smoothed, loss(city[None])


def bursts(_: Session) -> Table:
    rows = []
    for name in ("Bengaluru", "Simulated, 1M trips"):
        for busy in (50, 100, 200):
            rounds = [burst_scores(months()[name], np.random.default_rng(seed), busy) for seed in range(5)]
            planted, found, flagged = np.mean(rounds, axis=0)
            rows.append([name, f"{busy} or more", f"{planted * len(rounds):.0f}", f"{found:.1%}", f"{flagged:.2%}"])
    note = "A burst doubles one day of a pair. The last column is of the untouched month, with its real events."
    return Table(
        "Unusual days", rows, note, ["Month", "The pair's daily trips", "Bursts planted", "Found", "Pair-days flagged"]
    )


def burst_scores(counts: Counts, rng: np.random.Generator, least: int = 100) -> tuple[int, float, float]:
    month = usual_month(counts, UsualDays())
    pair, day, _ = counts.pair_days
    key = pair * KINDS + counts.kind[day]
    busy = (np.bincount(key, counts.of_pair_day)[key] >= least * np.bincount(key)[key]) & (
        month.activity.counts.of_pair_day > 0
    )
    shuffled = rng.permutation(np.flatnonzero(busy))
    chosen = rng.permutation(shuffled[np.unique(pair[shuffled], return_index=True)[1]])[:200]
    factor = np.ones(len(pair))
    factor[chosen] = 2
    burst = usual_month(counts.with_trips(counts.trips.data * counts.over_pair_days(factor)), UsualDays())
    flagged = set(burst.surprises["pair"].unusual.select("series", "day").rows())
    found = np.mean([place in flagged for place in zip(pair[chosen], day[chosen], strict=True)])
    return len(chosen), float(found), month.surprises["pair"].unusual.height / len(pair)


def false_alarms(_: Session) -> Table:
    days, rows = pl.datetime_range(pl.datetime(2025, 5, 1), pl.datetime(2025, 5, 31, 23), "1h", eager=True), []
    mean = np.tile(1 + np.hanning(HOURS), 31) * np.where(days.dt.weekday() > 5, 30, 50)
    for noise in (0.03, 0.1, 0.2):
        rng, scores = np.random.default_rng(0), []
        for _month in range(_SIMULATED_MONTHS):
            factor, drop = rng.lognormal(0, noise, 31), rng.integers(31)
            factor[drop] *= 0.33
            city = {"origin": "a", "destination": "b", "time": days, "count": rng.poisson(mean * factor.repeat(HOURS))}
            flagged = usual_month(counts_of(pl.DataFrame(city)), UsualDays(families=1), scopes=[]).surprises["city"]
            hits = flagged.unusual["day"].to_numpy() == drop
            scores.append([hits.any(), np.count_nonzero(~hits)])
        found, false = np.mean(scores, axis=0)
        rows.append([f"{noise:.0%}", f"{found:.0%}", f"{false:.2f}"])
    note = f"{_SIMULATED_MONTHS} simulated months each, with one day at a third of its usual trips."
    return Table("The city's days", rows, note, ["Day-to-day noise", "That day is found", "Other days flagged a month"])


def seeds(session: Session) -> Table:
    metro, town = session.folder / "seeds-metro", session.folder / "seeds-town"
    metro.mkdir()
    shutil.copy(Path(__file__).parents[1] / "examples" / "bengaluru" / "odpipeline.toml", metro)
    (metro / "input").symlink_to(DATA / "bengaluru")
    simulate(town, sensors=40, detections=1_200_000, seed=11, planted=True)
    rows = []
    for name, folder in (("Bengaluru", metro), ("Simulated, 1.2M detections", town)):
        command = [str(session.python), "-m", "odpipeline", "run", "--until", "evidence"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        with duckdb.connect(folder / "data" / "catalog.duckdb", read_only=True) as catalogue:
            judged = catalogue.sql("SELECT candidate, seeds_agreeing, seeds FROM evidence").fetchall()
        rows.append([name, ", ".join(f"{candidate} {agreeing} of {tried}" for candidate, agreeing, tried in judged)])
    return Table("Decisions under five seeds", rows, header=["Month", "Seeds that agree with the decision"])


def coverage(_: Session) -> Table:
    rows = [
        [feature, f"{covered:.1%}", f"{truth:+.1f}%", f"{estimate:+.1f}%"]
        for feature, covered, truth, estimate in planted_effects(range(1_000, 1_000 + _SIMULATED_MONTHS)).iter_rows()
    ]
    note = f"{_SIMULATED_MONTHS} simulated months of 20 sensors and 60,000 trips, with day-to-day noise of 15%."
    return Table("Planted effects", rows, note, ["Variable", "Intervals that cover", "Truth", "Mean estimate"])


def planted_effects(seeds: range) -> pl.DataFrame:
    """By feature: the share of intervals that cover the truth, and the truth and the mean estimate per unit."""
    truths = {"rain_mm": RAIN_EFFECT, "temperature_c": WARMTH_EFFECT, "distance_km": DISTANCE_EFFECT}
    found = []
    for seed in seeds:
        city = simulate_counts(20, 60_000, seed=seed, day_noise=0.15)
        distances = city.pairs.select("origin", "destination", distance_km=pl.col("distance_m") / 1000)
        found.append(odpipeline.effects(city.counts, {"weather": city.weather, "distance": distances}, TIMEZONE))
    per_unit = ((pl.col("change_pct", "low_pct", "high_pct") / 100 + 1) ** (1 / pl.col("per")) - 1) * 100
    rows = pl.concat(found).with_columns(per_unit, truth=100 * pl.col("feature").replace_strict(truths))
    return rows.group_by("feature", maintain_order=True).agg(
        covered=pl.col("truth").is_between("low_pct", "high_pct").mean(),
        truth=pl.first("truth"),
        estimate=pl.mean("change_pct"),
    )
