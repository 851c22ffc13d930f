"""A one-line name from a rule, such as "Quick morning trips from Central on busy pairs"."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from odpipeline.reporting.traits import Trait

COMPASS = {"north": ("south", "north"), "east": ("west", "east")}
_TIMES_OF_DAY = {
    5: "night",
    10: "morning",
    11.5: "late morning",
    14: "midday",
    17.5: "afternoon",
    22: "evening",
    24: "night",
}
_VOLUMES = ((4.5, "quiet"), (15, "medium-volume"), (50, "busy"), (math.inf, "very busy"))


class Range(NamedTuple):
    """A condition in the trait's own units: from `at_least` to below `below`. None leaves that side open."""

    trait: Trait
    at_least: float | None
    below: float | None


def span(low: float | None, high: float | None, unit: str, between: str = "-") -> str:
    if low is None:
        return f"under {high:g}{unit}"
    return f"{low:g}{unit} or more" if high is None else f"{low:g}{between}{high:g}{unit}"


def name_of(ranges: Sequence[Range], phrases: Sequence[str]) -> str:
    """`phrases` are the conditions as the rule words them."""
    adjectives: list[str] = []
    sizes, places, others = [], [], []
    for part, phrase in zip(ranges, phrases, strict=True):
        kind = part.trait.kind
        if adjective := _adjective(part):
            adjectives.insert(0 if kind in ("duration", "distance") else len(adjectives), adjective)
        elif kind in ("duration", "distance"):
            sizes.append(phrase)
        elif kind == "sensor":
            places.append(phrase)
        elif kind in ("hour", "indicator", "number"):
            others.append(phrase)
    places += filter(None, (_place(end, ranges) for end in ("origin", "destination")))
    places.sort(key=lambda place: not place.startswith("from"))
    if len(places) == 2 and places[0].replace("from the", "to the", 1) == places[1]:
        places = [places[0].replace("from", "within", 1)]
    size = [size if size.startswith("under") else f"of {size}" for size in sizes[:1]]
    says_enough = len(adjectives + size + places) > 1 or any(part.trait.kind == "hour" for part in ranges)
    words = [*adjectives, "trips", *size, *places, *_pairs(ranges, briefly=says_enough)]
    name = ", ".join([" ".join(words) if len(words) > 1 or others else "mixed trips", *others])
    return name[0].upper() + name[1:]


def _adjective(part: Range) -> str | None:
    trait, low, high = part
    match trait.kind:
        case "weekend":
            return "weekend" if low else "weekday"
        case "hour":
            return _time_of_day(low or 0, high or 24)
        case "duration":
            return "quick" if high and high <= 600 else "lengthy" if low and low >= 900 else None
        case "distance":
            return "local" if high and high <= 1200 else "long-distance" if low and low >= 2500 else None
    return None


def _time_of_day(start: float, end: float) -> str | None:
    hours = (end - start) % 24 or 24
    if hours <= 7:
        return next(name for until, name in _TIMES_OF_DAY.items() if (start + hours / 2) % 24 < until)
    if 11 <= start < end:
        return "afternoon and evening"
    if 5 <= start < end <= 22:
        return "daytime"
    return "night" if hours <= 12 and (start >= 18 or start <= 1) and end <= 9 else None


def _place(end: str, ranges: Sequence[Range]) -> str | None:
    """Where a range lies in the outer thirds of its trait, a word for that side."""
    sides = {}
    for trait, low, high in ranges:
        if trait.kind == "sensor" and trait.name == end:
            return None
        if trait.kind == "position" and trait.name.startswith(end):
            first, last, axis = trait.edges[0], trait.edges[-1], trait.name.split("_")[1]
            middle = ((first if low is None else low) + (last if high is None else high)) / 2
            lean = (middle - (first + last) / 2 * (axis == "out")) / (last - first or 1)
            if abs(lean) >= 1 / 6:
                sides[axis] = COMPASS.get(axis, ("centre", "outskirts"))[int(lean > 0)]
    where = "-".join(sides[axis] for axis in COMPASS if axis in sides) or sides.get("out")
    return where and f"{'from' if end == 'origin' else 'to'} the {where}"


def _pairs(ranges: Sequence[Range], *, briefly: bool) -> list[str]:
    """How busy the pairs are, and at which times."""
    volume, used, unused = "", [], []
    for trait, low, high in (part for part in ranges if part.trait.kind == "trips"):
        start, end = map(int, trait.name.split("_")[1:])
        if end - start == 24:
            typical = math.sqrt((low or 1) * (high or 4 * (low or 1)))
            volume = next(word for below, word in _VOLUMES if typical < below) + " "
        elif low:
            used.append((start, end))
        else:
            unused.append((start, end))
    if (0, 12) in used and (12, 24) in used:
        timing = " used before and after noon"
    else:
        start, end = (used or unused or [(0, 24)])[-1]
        when = f"in the {_time_of_day(start, end)}" if end - start < 12 else "after noon" if start else "before noon"
        timing = f" {'used' if used else 'little used'} {when}" if used or unused else ""
    timing = "" if briefly else timing.replace("in the night", "at night").replace("in the midday", "at midday")
    return [f"on {volume}pairs{timing}"] if volume or timing else []
