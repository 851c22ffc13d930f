"""Rules in original units."""

from collections.abc import Sequence
from typing import Any

from odpipeline.reporting.naming import COMPASS, Range, name_of, span
from odpipeline.reporting.rules import Rule
from odpipeline.reporting.traits import Traits

_PAIR_HAS = "pair has "
_READING_ORDER = ("weekend", "hour", "duration", "distance", "sensor", "position", "trips", "indicator", "number")


class Wording:
    def __init__(self, traits: Traits, sensor_ids: Sequence[str], sensor_names: Sequence[str]) -> None:
        self._traits, self._ids, self._names = traits.each, sensor_ids, sensor_names

    def describe(self, rule: Rule) -> dict[str, Any]:
        ranges = []
        for number, low, high in sorted(rule, key=lambda part: (_READING_ORDER.index(self._kind(part[0])), part)):
            trait = self._traits[number]
            bounds = trait.edges[low - 1] if low else None, trait.edges[high] if high < len(trait.edges) else None
            if bounds != (None, None):
                ranges.append(Range(trait, *(None if bound is None else float(bound) for bound in bounds)))
        phrases = list(map(self._phrase, ranges))
        return {
            "name": name_of(ranges, phrases),
            "rule": _joined(ranges, phrases) or "any cell",
            "conditions": list(map(self._stored, ranges)),
        }

    def _kind(self, trait: int) -> str:
        return self._traits[trait].kind

    def _stored(self, part: Range) -> dict[str, Any]:
        if part.trait.kind == "sensor":
            return {"trait": part.trait.name, "sensor": self._ids[int(part.at_least or 0)]}
        return {"trait": part.trait.name, "at_least": part.at_least, "below": part.below}

    def _phrase(self, part: Range) -> str:
        trait, low, high = part
        match trait.kind:
            case "hour":
                return f"{low or 0:02.0f}:00-{high or 24:02.0f}:00"
            case "weekend":
                return "Sat-Sun" if low else "Mon-Fri"
            case "duration":
                return span(low and low / 60, high and high / 60, " min")
            case "distance":
                return span(low and low / 1000, high and high / 1000, " km")
            case "sensor":
                return f"{'from' if trait.name == 'origin' else 'to'} {self._names[int(low or 0)]}"
            case "position":
                return _position(part)
            case "trips":
                return _pair_trips(part)
            case "indicator":
                column, _, category = trait.name.partition("=")
                return f"{column} is {'' if low else 'not '}{category or 'true'}"
        return f"{trait.name} {span(low, high, '', ' to ')}"


def _joined(ranges: list[Range], phrases: list[str]) -> str:
    """Says "pair has" once, however many of its cuts the rule mentions."""
    kinds = [part.trait.kind for part in ranges]
    return ", ".join(
        phrase.removeprefix(_PAIR_HAS) if kind == before == "trips" else phrase
        for phrase, kind, before in zip(phrases, kinds, [None, *kinds], strict=False)
    )


def _position(part: Range) -> str:
    end, axis, _ = part.trait.name.split("_")
    verb, (_, low, high) = "starting" if end == "origin" else "ending", part
    if axis == "out":
        return f"{verb} {span(low or None, high, ' km') if low or high else 'any distance'} from centre"
    backward, forward = COMPASS[axis]
    if low is not None and low >= 0:
        where = f"{span(low or None, high, ' km')} {forward}" if low or high else forward
    elif high is not None and high <= 0:
        where = f"{span(-high or None, low and -low, ' km')} {backward}" if low or high else backward
    elif low is not None and high is not None:
        where = f"{-low:g} km {backward} to {high:g} km {forward}"
    else:
        where = f"no more than {-low:g} km {backward}" if low is not None else f"no more than {high:g} km {forward}"
    return f"{verb} {where} of centre"


def _pair_trips(part: Range) -> str:
    _, start, end = part.trait.name.split("_")
    when = "that day" if (start, end) == ("00", "24") else f"at {start}-{end} h"
    least, most = int(part.at_least or (start == "00" and end == "24")), part.below and int(part.below) - 1
    count = f"{least}+" if most is None else "no" if most == 0 else str(most) if most == least else f"{least}-{most}"
    return f"{_PAIR_HAS}{count} {'trip' if count == '1' else 'trips'} {when}"
