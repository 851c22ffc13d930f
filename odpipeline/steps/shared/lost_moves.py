"""Weighs the moves that the transition rules leave out, and names the sensors that seem to be at fault."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check
from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.faulty_sensors import Skew, Suspect, remoteness
from odpipeline.steps.shared import accounting
from odpipeline.warehouse.tables.mobility import REASONS

NO_FAULTY_SENSOR = Check(
    "no_faulty_sensor", "Losses do not gather at one sensor, and no sensor's clock looks wrong.", warns=True
)


def close_moves(
    context: StepContext, moves: int, kept: int, dropped: Counter[str], round_trips: int, faulty: Sequence[str] = ()
) -> None:
    """Accounts for the moves, trips or counts. `faulty` has a sentence for each sensor that seems to be at fault."""
    settings, month = context.settings, context.month.key
    noun = "moves between sensors" if settings.source.kind == "detections" else settings.source.kind
    faults = Counter({reason: rows for reason, rows in dropped.items() if REASONS[reason].kind == "fault"})
    notable = Counter(fixed_device=dropped["fixed_device"], flicker=dropped["flicker"])
    if settings.source.kind == "counts" or context.upstream["sensors"].facts.get("zones"):
        # Journeys within a zone are real. They are only not between zones.
        notable["no_direction"] = round_trips
    if settings.source.kind == "detections" and not settings.source.has_events:
        # A device that is next seen hours later has stopped somewhere, as most do.
        notable["too_long"] = faults["too_long"]
    faults -= notable

    def described(losses: Counter[str]) -> list[str]:
        return [
            f"{rows:,} ({rows / moves:.0%}) {_why(context, reason, round_trips)}"
            for reason, rows in losses.most_common()
            if rows >= 0.005 * moves and rows
        ]

    never_journeys = sum(dropped[reason] for reason in ("fixed_device", "between_journeys", "flicker"))
    share = faults.total() / max(moves - never_journeys, 1)
    lost_before = context.upstream["detections"].facts["lost_share"]
    if 1 - (1 - lost_before) * (1 - share) > settings.transitions.max_lost_share and faults:
        earlier = (
            f"Another {lost_before:.0%} of its rows are unreadable or at unknown sensors."
            if lost_before > 0.005
            else ""
        )
        cause = " ".join(filter(None, [earlier, *(faulty or [_likely_cause(context, faults)])]))
        raise PipelineError(f"{month} loses too many of its {moves:,} {noun}: {'; '.join(described(faults))}. {cause}")
    if not kept:
        why = (
            f"every move was left out: {'; '.join(described(dropped))}"
            if moves
            else "no device was seen at two sensors"
        )
        raise PipelineError(f"{month} is empty: {settings.source.path} gives no transitions, since {why}.")

    # Many riders bring a bike back to where they took it. Only a month that is mostly round trips is at fault.
    notable["no_direction"] = round_trips
    faults = Counter({reason: dropped[reason] for reason in faults}) - notable
    is_large = faults.total() > settings.transitions.large_loss_share * (moves - never_journeys)
    large = faults if is_large else Counter()
    for reason, rows in notable.items():
        if rows > (2 if reason in ("too_long", "flicker") else 1) * accounting.MANY_ROWS * moves:
            large[reason] += rows
    accounting.record(context, moves, kept, dropped)
    context.note(round_trips=round_trips)
    accounting.check_losses(context, f"{moves:,} {noun}", described(large))
    context.check(NO_FAULTY_SENSOR, not faulty, " ".join(faulty) or "No sensor stands out.")


def _why(context: StepContext, reason: str, round_trips: int) -> str:
    settings = context.settings
    match reason:
        case "too_long":
            return f"take over {settings.max_minutes:g} minutes (too_long; see max_minutes)"
        case "impossible_speed":
            return f"are impossibly fast (over {settings.transitions.max_speed_kmh:g} km/h)"
        case "flicker" if not context.upstream["sensors"].facts.get("with_coordinates"):
            return f"{REASONS[reason].words}, or identifiers shared by many devices: a [sensors] table would tell which"
        case "no_direction":
            clock = "are at two sensors at once" if settings.source.kind == "detections" else "end before they start"
            if not round_trips:
                return f"{clock} (no_direction)"
            return f"have no direction (no_direction; {round_trips:,} end where they began: see keep_round_trips)"
    return REASONS[reason].words


def _likely_cause(context: StepContext, faults: Counter[str]) -> str:
    source = context.settings.source
    match faults.most_common(1)[0][0]:
        case "shared_identifier" | "impossible_speed":
            return (
                f"The identifiers in {source.path} are not single devices: each seems to be shared by many. "
                "If they are single devices, check the sensors' coordinates and clocks."
            )
        case "unmatched_tap":
            return "Check that events lists the values of both taps in and taps out."
        case "too_long":
            return "Check that both times are in one time zone, and the unit of any duration."
    if source.kind == "detections":
        return "The clock may be too coarse to tell which sensor a device reached first."
    return "Check that origin, destination, start and end are mapped to the right columns."


def _named(sensors: pl.DataFrame, code: int) -> str:
    sensor, name = sensors["sensor"][code], sensors["name"][code]
    return f"sensor {sensor}" if name in (None, sensor) else f"sensor {sensor} ({name})"


def losses_at(sensors: pl.DataFrame, suspect: Suspect, cause: str) -> str:
    """`cause` is impossible, too_long or backwards."""
    if cause == "impossible":
        remote = remoteness(sensors, suspect.code)
        what, advice = "are impossibly fast", "Its clock or its coordinates are probably wrong."
        if remote.is_remote:
            advice = f"Its coordinates are probably wrong: it lies {remote.nearest_km:,.0f} km from the nearest sensor."
    elif cause == "too_long":
        what, advice = "take too long", "Its clock may be wrong, unless it is far from the others."
    else:
        what, advice = "end before they start", "Its clock is probably wrong."
    return (
        f"At {_named(sensors, suspect.code)}, {suspect.lost:,} moves ({suspect.share:.0%}) {what}, against "
        f"{suspect.share_elsewhere:.0%} elsewhere. {advice}"
    )


def clock_at(sensors: pl.DataFrame, skew: Skew) -> str:
    return (
        f"Moves to {_named(sensors, skew.code)} usually take {skew.minutes_in} minutes, and those from it "
        f"{skew.minutes_out}. Its clock may be {'ahead' if skew.minutes_in > skew.minutes_out else 'behind'}."
    )


def degree_off_at(sensors: pl.DataFrame, code: int) -> str:
    return (
        f"Very fast moves at {_named(sensors, code)} were kept, since many devices make them alike. But it lies a "
        "whole degree from the other sensors: check its coordinates."
    )
