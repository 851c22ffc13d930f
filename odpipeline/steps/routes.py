"""The step that finds route distances between sensors."""

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.feedback.progress import log
from odpipeline.feedback.wording import some_of
from odpipeline.settings.model import Settings
from odpipeline.sources.keyed_tables import read_routes
from odpipeline.warehouse.tables import mobility as tables
from odpipeline.warehouse.tables.roads import ROAD_LINES


def routes_step(settings: Settings) -> list[Step]:
    if settings.routes is None:
        return []
    step = Step(
        "routes",
        "movement",
        "Route distances between sensors. A month takes over another's unless the sensors or the network differ.",
        _routes,
        [tables.ROUTES, ROAD_LINES],
        reads=["sensors"],
        settings=["routes"],
        paths=[settings.routes.path or settings.routes.network],
        column_sources={
            "origin": ["sensors.sensor"],
            "destination": ["sensors.sensor"],
            "distance_m": ["sensors.lat", "sensors.lon"] if settings.routes.network else [],
        },
        same_every_month=True,
        revision=2,
    )
    return [step]


def _routes(context: StepContext) -> None:
    # SciPy's graph routines and the OpenStreetMap reader are slow to import, and most runs need neither.
    from odpipeline.mobility.roads import route_distances

    file, root = context.settings.routes, context.workspace.root
    sensors = context.upstream["sensors"].read(tables.SENSORS)
    if file and file.path:
        pairs, unused = read_routes(root, file, sensors["sensor"])
        context.note(rows_unused=unused)
    elif file:
        placed = sensors.drop_nulls()
        if placed.is_empty():
            log.warning("The sensors have no coordinates, so they have no routes.")
            return
        pairs, unsnapped, unreachable, lines = route_distances(root / file.network, placed, file.mode, file.max_snap_m)
        context.write(ROAD_LINES, lines)
        context.note(unreachable_pairs=unreachable, sensors_off_the_network=unsnapped)
        if unsnapped:
            log.warning("Over %g m from any connected street: %s.", file.max_snap_m, some_of(unsnapped))
        if unreachable:
            log.warning("%s of %s pairs have no route.", f"{unreachable:,}", f"{unreachable + pairs.height:,}")
    context.write(tables.ROUTES, pairs)
    context.note(pairs=pairs.height)
