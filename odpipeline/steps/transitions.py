"""The step that turns detections or trips into transitions."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.feedback.progress import Progress
from odpipeline.mobility import fast_links, faulty_sensors
from odpipeline.mobility.batches import in_parallel
from odpipeline.mobility.coded import read_part
from odpipeline.mobility.judged import Judged, lost_pairs
from odpipeline.mobility.moves import MoveRules, Moves
from odpipeline.mobility.trips import has_direction, trip_transitions
from odpipeline.settings.model import Settings
from odpipeline.steps.shared import accounting, lost_moves
from odpipeline.steps.shared.stored_places import detectors
from odpipeline.warehouse.tables import mobility as tables


def transitions_step(settings: Settings) -> Step:
    kind = settings.source.kind
    sources = {
        "detections": {"device": ["device"], "origin": ["sensor"], "destination": ["sensor"]}
        | {name: ["seen_at"] for name in ("departed_at", "arrived_at", "duration_s")},
        "trips": {name: [name] for name in tables.TRIPS.schema} | {"duration_s": ["departed_at", "arrived_at"]},
        "counts": {},
    }[kind]
    return Step(
        "transitions",
        "movement",
        tables.TRANSITIONS.description,
        {"detections": _from_detections, "trips": _from_trips, "counts": _from_counts}[kind],
        [tables.TRANSITIONS, tables.DROPPED, tables.ROW_COUNTS],
        reads=["sensors", "detections"],
        settings=["source.kind", "transitions", *(["minutes_past_month_end"] if kind == "detections" else [])],
        checks=[accounting.ROWS_ADD_UP, accounting.FEW_ROWS_LOST, lost_moves.NO_FAULTY_SENSOR],
        column_sources={name: [f"detections.{source}" for source in names] for name, names in sources.items()},
        revision=2,
    )


class _Outcome:
    """Writes the transitions of each batch, and sums up the rest."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        self.moves, self.round_trips, self.dropped = 0, 0, Counter[str]()
        self._lost: dict[str, list[pl.DataFrame]] = defaultdict(list)

    def add(self, judged: Judged) -> None:
        self._context.write(tables.TRANSITIONS, judged.transitions)
        self.moves += judged.moves
        self.round_trips += judged.round_trips
        self.dropped += judged.dropped
        for cause, pairs in judged.lost.items():
            self._lost[cause].append(pairs)

    def suspects(self, sensors: pl.DataFrame, moves_at: np.ndarray) -> dict[int, str]:
        return {
            suspect.code: lost_moves.losses_at(sensors, suspect, cause)
            for cause, lost in self._lost.items()
            for suspect in faulty_sensors.where_losses_gather(pl.concat(lost), moves_at)
        }

    def close(self, came_in: int, faulty: Iterable[str]) -> None:
        kept = self._context.rows_written(tables.TRANSITIONS)
        lost_moves.close_moves(self._context, came_in, kept, self.dropped, self.round_trips, list(faulty))


def _from_detections(context: StepContext) -> None:
    """A device with a move that is too fast waits until the whole month shows whether others travel as it does."""
    settings, sensors, outcome = context.settings, detectors(context), _Outcome(context)
    rules = MoveRules(sensors, settings.transitions, settings.max_minutes)
    parts = context.upstream["detections"].paths(tables.DETECTIONS)

    def first_look(part: Path) -> tuple[Judged, pl.DataFrame, np.ndarray]:
        moves = rules.moves(read_part(part, tables.DETECTIONS, sensors["sensor"]))
        none = np.zeros_like(moves.too_fast)
        judged = rules.judge(moves, ~moves.of_devices_too_fast(), none, none)
        return judged, fast_links.fast_moves(moves), faulty_sensors.durations_at(moves, sensors.height)

    progress, fast, durations = Progress("Finding transitions", len(parts)), {}, np.zeros((), dtype=np.int32)
    for part, (judged, too_fast, seen) in zip(parts, in_parallel(first_look, parts), strict=True):
        outcome.add(judged)
        fast[part], durations = too_fast, durations + seen
        progress.reach(len(fast))

    moves_at, every_fast = durations.sum(axis=(0, 2)), pl.concat(fast.values())
    links = fast_links.fast_links(every_fast, rules)
    impossible = fast_links.impossible_among(every_fast, links)
    lost = lost_pairs(impossible["origin"].to_numpy(), impossible["destination"].to_numpy())
    misplaced = faulty_sensors.where_losses_gather(lost, moves_at)
    at_fault = [suspect.code for suspect in misplaced]

    def second_look(part: Path) -> Judged:
        rows = read_part(part, tables.DETECTIONS, sensors["sensor"]).filter(
            pl.col("device").is_in(fast[part]["device"].unique().implode())
        )
        return _judged_with_speed(rules, rules.moves(rows), links, at_fault)

    for judged in in_parallel(second_look, [part for part in parts if fast[part].height]):
        outcome.add(judged)

    linked = np.unique(links.select("origin", "destination").to_numpy()).tolist()
    faulty = {
        code: lost_moves.degree_off_at(sensors, code)
        for code in linked
        if faulty_sensors.remoteness(sensors, code).is_a_degree_off
    }
    faulty |= outcome.suspects(sensors, moves_at)
    if not settings.source.has_events and (skew := faulty_sensors.skewed_clock(durations)):
        faulty[skew.code] = lost_moves.clock_at(sensors, skew)
    faulty |= {suspect.code: lost_moves.losses_at(sensors, suspect, "impossible") for suspect in misplaced}
    outcome.close(int(moves_at.sum()) // 2, faulty.values())
    context.note(trips=context.facts["rows"], has_devices=True, fast_moves_kept=every_fast.height - impossible.height)


def _judged_with_speed(rules: MoveRules, moves: Moves, links: pl.DataFrame, at_fault: list[int]) -> Judged:
    """An impossible move at a faulty sensor is left out, but says nothing about its device."""
    impossible = np.zeros_like(moves.too_fast)
    impossible[fast_links.impossible_among(fast_links.fast_moves(moves), links)["row"].to_numpy()] = True
    excused = np.isin(moves.origin, at_fault) | np.isin(moves.destination, at_fault)
    return rules.judge(moves, np.ones_like(impossible), impossible, impossible & ~excused)


def _from_trips(context: StepContext) -> None:
    settings, stored, outcome = context.settings, context.upstream["detections"], _Outcome(context)
    sensors = context.upstream["sensors"].read(tables.SENSORS)

    def judge(part: Path) -> Judged:
        return trip_transitions(
            read_part(part, tables.TRIPS, sensors["sensor"]), settings.transitions, settings.max_minutes
        )

    for judged in in_parallel(judge, stored.paths(tables.TRIPS)):
        outcome.add(judged)
    totals = stored.read(tables.SENSOR_DAYS).group_by("sensor").agg(pl.sum("rows"))
    moves_at = sensors.join(totals, "sensor", how="left", maintain_order="left")["rows"].fill_null(0).to_numpy()
    outcome.close(stored.facts["rows"], outcome.suspects(sensors, moves_at).values())
    context.note(trips=context.facts["rows"], has_devices=stored.facts.get("has_devices", False))


def _from_counts(context: StepContext) -> None:
    """Counts go to the tensor as they are, so this only accounts for the round trips among them."""
    stored, kept = context.upstream["detections"], has_direction(context.settings.transitions)
    sums = stored.scan(tables.COUNTS).group_by(kept=kept).agg(pl.len(), pl.sum("trips")).collect(engine="streaming")
    (rows, trips), (round_rows, round_trips) = (
        sums.filter(kept=value).select(pl.sum("len", "trips")).row(0) for value in (True, False)
    )
    lost_moves.close_moves(context, stored.facts["rows"], rows, Counter(no_direction=round_rows), round_rows)
    context.note(trips=round(trips, 3), round_trips_left_out=round(round_trips, 3), has_devices=False)
