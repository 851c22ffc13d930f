"""What OpenStreetMap's tags allow each mode of travel to do.

Turn restrictions, rules that depend on the time, ferries and shortcuts across squares are not modelled.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Literal, NamedTuple

from osmium.osm import TagList

Mode = Literal["walking", "cycling", "driving"]


class RoadClass(IntEnum):
    MAIN = 0
    STREET = 1
    PATH = 2


class Rules(NamedTuple):
    highways: frozenset[str]  # open unless tagged otherwise
    own_keys: tuple[str, ...]  # name the mode, so they can also open other kinds of highway
    general_keys: tuple[str, ...]  # can close a highway, but not open another kind
    stopped_by: Callable[[str], bool]  # the kinds of barrier that block unless tagged otherwise


_MAIN_ROADS = {f"{kind}{link}" for kind in ("trunk", "primary", "secondary", "tertiary") for link in ("", "_link")}
_STREETS = frozenset({*_MAIN_ROADS, "unclassified", "residential", "living_street", "service", "road"})
_CYCLE_PATHS = {"cycleway", "path", "track", "pedestrian"}
_FOOTPATHS = {"footway", "steps", "corridor", "platform", "elevator", "bridleway"}
_NOT_BUILT = {"construction", "proposed", "planned", "abandoned", "disused", "razed", "no"}
_MOTORWAYS = {"motorway", "motorway_link"}
_WALLS = {"wall", "fence", "hedge", "retaining_wall", "city_wall", "ditch", "guard_rail", "handrail"}
_ONLY_ON_FOOT = {"stile", "turnstile", "full-height_turnstile", "kissing_gate"}
_OPEN_TO_CARS = {
    *("gate", "lift_gate", "swing_gate", "sliding_gate", "sliding_beam", "bump_gate", "hampshire_gate", "sally_port"),
    *(
        "toll_booth",
        "border_control",
        "checkpoint",
        "cattle_grid",
        "height_restrictor",
        "arch",
        "entrance",
        "kerb",
        "no",
    ),
}

RULES: dict[Mode, Rules] = {
    "walking": Rules(_STREETS | _CYCLE_PATHS | _FOOTPATHS, ("foot",), ("access",), lambda kind: kind in _WALLS),
    "cycling": Rules(
        _STREETS | _CYCLE_PATHS, ("bicycle",), ("vehicle", "access"), lambda kind: kind in _WALLS | _ONLY_ON_FOOT
    ),
    "driving": Rules(
        _STREETS | _MOTORWAYS,
        ("motorcar", "motor_vehicle"),
        ("vehicle", "access"),
        lambda kind: kind not in _OPEN_TO_CARS,
    ),
}

# A side path follows its road, so the road measures it even where the extract lacks the path.
_OPEN = {"yes", "designated", "official", "permissive", "destination", "customers", "dismount", "use_sidepath"}
_CLOSED = {"no", "private", "permit", "agricultural", "forestry", "delivery", "emergency", "military", "psv", "bus"}
_BOTH_WAYS, _FORWARD, _BACKWARD, _NEITHER_WAY = (True, True), (True, False), (False, True), (False, False)
_ONE_WAY = {
    **dict.fromkeys(["yes", "true", "1"], _FORWARD),
    **dict.fromkeys(["-1", "reverse"], _BACKWARD),
    # Its direction changes for hours at a time, so no route can rely on it. An alternating one changes in minutes.
    "reversible": _NEITHER_WAY,
}
_CYCLE_LANE_KEYS = ("cycleway", "cycleway:left", "cycleway:right", "cycleway:both")


def directions(tags: TagList, mode: Mode) -> tuple[bool, bool]:
    """Whether a highway may be travelled along, and against, the order of its nodes."""
    rules, highway = RULES[mode], tags["highway"]
    usual = highway in rules.highways and (mode == "driving" or tags.get("motorroad") != "yes")
    key, permitted = _permission(tags, rules)
    if highway in _NOT_BUILT or not permitted or not (usual or key in rules.own_keys):
        return _NEITHER_WAY
    for user in rules.own_keys:
        if own_rule := tags.get(f"oneway:{user}"):
            return _ONE_WAY.get(own_rule, _BOTH_WAYS)
    if mode == "walking":
        return _BOTH_WAYS
    implied = highway == "motorway" or tags.get("junction") in ("roundabout", "circular")
    rule = tags.get("oneway:vehicle") or tags.get("oneway") or ("yes" if implied else "no")
    allowed = _ONE_WAY.get(rule, _BOTH_WAYS)
    if mode == "cycling" and allowed != _BOTH_WAYS and _has_contraflow(tags, allowed):
        return _BOTH_WAYS
    return allowed


def class_of(highway: str) -> RoadClass:
    if highway in _MAIN_ROADS or highway in _MOTORWAYS:
        return RoadClass.MAIN
    return RoadClass.STREET if highway in _STREETS and highway != "service" else RoadClass.PATH


def blocks(tags: TagList, mode: Mode) -> bool:
    """Whether a barrier node stops the mode. Access tags decide; without them, a lock or the kind of barrier does."""
    key, permitted = _permission(tags, RULES[mode])
    if key:
        return not permitted
    high_kerb = mode == "driving" and tags.get("kerb") == "raised"
    return high_kerb or tags.get("locked") == "yes" or RULES[mode].stopped_by(tags["barrier"])


def _permission(tags: TagList, rules: Rules) -> tuple[str | None, bool]:
    """The most specific access key that has a known value, and whether it permits the mode."""
    for key in rules.own_keys + rules.general_keys:
        if (value := tags.get(key)) is None:
            continue
        values = set(value.replace(" ", "").split(";"))
        if values & _OPEN or values & _CLOSED:
            return key, bool(values & _OPEN)
    return None, True


def _has_contraflow(tags: TagList, traffic: tuple[bool, bool]) -> bool:
    against_traffic = "-1" if traffic == _FORWARD else "yes"
    return any(
        (tags.get(key) or "").startswith("opposite") or tags.get(f"{key}:oneway") in ("no", against_traffic)
        for key in _CYCLE_LANE_KEYS
    )
