"""What OpenStreetMap's tags allow each mode of travel to do."""

from typing import Literal, NamedTuple

from osmium.osm import TagList

Mode = Literal["walking", "cycling", "driving"]


class Rules(NamedTuple):
    highways: frozenset[str]  # open unless tagged otherwise
    own_keys: tuple[str, ...]  # name the mode, so they can also open other kinds of highway
    general_keys: tuple[str, ...]  # can only close
    barriers: frozenset[str]  # block unless tagged otherwise


_MAIN_ROADS = {f"{kind}{link}" for kind in ("trunk", "primary", "secondary", "tertiary") for link in ("", "_link")}
_STREETS = frozenset({*_MAIN_ROADS, "unclassified", "residential", "living_street", "service", "road"})
_CYCLE_PATHS = {"cycleway", "path", "track", "pedestrian"}
_FOOTPATHS = {"footway", "steps", "corridor", "platform", "elevator", "bridleway"}
_NOT_BUILT = {"construction", "proposed", "planned", "abandoned", "disused", "razed", "no"}
_WALLS = frozenset({"wall", "fence"})
_CAR_BARRIERS = {"bollard", "block", "chain", "cycle_barrier", "jersey_barrier", "bus_trap", "stile", "turnstile"}

RULES: dict[Mode, Rules] = {
    "walking": Rules(_STREETS | _CYCLE_PATHS | _FOOTPATHS, ("foot",), ("access",), _WALLS),
    "cycling": Rules(_STREETS | _CYCLE_PATHS, ("bicycle",), ("vehicle", "access"), _WALLS | {"stile", "turnstile"}),
    "driving": Rules(
        _STREETS | {"motorway", "motorway_link"},
        ("motorcar", "motor_vehicle"),
        ("vehicle", "access"),
        _WALLS | _CAR_BARRIERS,
    ),
}

# A side path follows its road, so the road measures it even where the extract lacks the path.
_OPEN = {"yes", "designated", "official", "permissive", "destination", "customers", "dismount", "use_sidepath"}
_CLOSED = {"no", "private", "permit", "agricultural", "forestry", "delivery", "emergency", "military", "psv", "bus"}
_BOTH_WAYS, _FORWARD, _BACKWARD, _NEITHER_WAY = (True, True), (True, False), (False, True), (False, False)
_ONE_WAY = {"yes": _FORWARD, "true": _FORWARD, "1": _FORWARD, "-1": _BACKWARD, "reverse": _BACKWARD}
_CYCLE_LANE_KEYS = ("cycleway", "cycleway:left", "cycleway:right", "cycleway:both")


def directions(tags: TagList, mode: Mode) -> tuple[bool, bool]:
    """Whether a highway may be travelled along, and against, the order of its nodes."""
    rules, highway = RULES[mode], tags["highway"]
    usual = highway in rules.highways and (mode == "driving" or tags.get("motorroad") != "yes")
    if highway in _NOT_BUILT or not _is_open(tags, rules, usual):
        return _NEITHER_WAY
    own_rule = tags.get(f"oneway:{rules.own_keys[0]}")
    if own_rule is not None or mode == "walking":
        return _ONE_WAY.get(own_rule or "no", _BOTH_WAYS)
    implied = highway == "motorway" or tags.get("junction") in ("roundabout", "circular")
    allowed = _ONE_WAY.get(tags.get("oneway") or ("yes" if implied else "no"), _BOTH_WAYS)
    if mode == "cycling" and allowed != _BOTH_WAYS and _has_contraflow(tags, allowed):
        return _BOTH_WAYS
    return allowed


def blocks(tags: TagList, mode: Mode) -> bool:
    """Whether a barrier node stops the mode."""
    return not _is_open(tags, RULES[mode], usual=tags["barrier"] not in RULES[mode].barriers)


def _is_open(tags: TagList, rules: Rules, usual: bool) -> bool:
    """The most specific key with a known value decides."""
    for key in rules.own_keys + rules.general_keys:
        if (value := tags.get(key)) is None:
            continue
        values = set(value.replace(" ", "").split(";"))
        if values & _OPEN:
            return usual or key in rules.own_keys
        if values & _CLOSED:
            return False
    return usual


def _has_contraflow(tags: TagList, traffic: tuple[bool, bool]) -> bool:
    against_traffic = "-1" if traffic == _FORWARD else "yes"
    return any(
        (tags.get(key) or "").startswith("opposite") or tags.get(f"{key}:oneway") in ("no", against_traffic)
        for key in _CYCLE_LANE_KEYS
    )
