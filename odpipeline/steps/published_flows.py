"""The step that decides which counts may be published. The report and the exports add none of their own."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.feedback.markdown import markdown_table
from odpipeline.reporting import days, totals
from odpipeline.reporting.flows import month_flows, with_families
from odpipeline.reporting.suppression import stated, suppression
from odpipeline.reporting.travel import place_ids, place_numbers
from odpipeline.settings.model import Settings
from odpipeline.spacetime.day_periods import day_periods
from odpipeline.steps.shared.stored_travel import FLOWS, TRAVEL_STEPS, read_travel
from odpipeline.warehouse.tables import patterns
from odpipeline.warehouse.tables import profiles as tables
from odpipeline.warehouse.tables.mobility import ENDS


def published_flows_step(settings: Settings) -> Step:
    return Step(
        FLOWS,
        "results",
        "The flows, places, hours, days and families that may be published, and how much is withheld.",
        _publish,
        [
            *(tables.PUBLISHED_FLOWS, tables.PUBLISHED_PLACES, tables.PUBLISHED_FAMILIES, tables.PUBLISHED_HOURS),
            *(tables.PUBLISHED_DAYS, tables.PUBLISHED_UNUSUAL_DAYS, tables.PUBLISHED_LASTING_CHANGES),
            tables.SUPPRESSION,
        ],
        reads=[*TRAVEL_STEPS, "usual_days"],
        settings=["timezone", "enrichment.day_period_starts", "privacy"],
        column_sources={name: [f"od_tensor.{name}"] for name in (*ENDS, "trips")}
        | {"period": ["od_tensor.slot_start"], "family": ["usual_days.family"]},
    )


def _publish(context: StepContext) -> None:
    min_devices, usual = context.settings.privacy.min_devices, context.upstream["usual_days"]
    travel = read_travel(context.upstream, min_devices)
    daily_trips = usual.read(patterns.DAILY_TRIPS)
    families = usual.read(patterns.PAIR_FAMILIES, *ENDS, "family").with_columns(place_numbers(travel.places))
    of_pair = travel.pairs.rows.join(families, on=ENDS, how="left", maintain_order="left")["family"]
    family = of_pair.cast(pl.Int32).to_numpy()[travel.pairs.of_cell]

    with ThreadPoolExecutor(1) as beside:
        hours = beside.submit(totals.hours, travel, family, daily_trips)
        flows = month_flows(travel, day_periods(context.settings.enrichment.day_period_starts))
        pairs = flows.pairs.join(families, on=ENDS)
        places = totals.places(travel, pairs)
        by_family = totals.families(travel, pairs, family, usual.read(patterns.CLUSTER_FAMILIES))
        published_pairs = pairs.filter("published").select(place_ids(travel.places))
        unusual, lasting = (
            days.of_published(usual.read(table), published_pairs, places)
            for table in (patterns.UNUSUAL_DAYS, patterns.LASTING_CHANGES)
        )
        context.write(tables.PUBLISHED_UNUSUAL_DAYS, days.unusual(travel, unusual))
        context.write(tables.PUBLISHED_LASTING_CHANGES, days.lasting(travel, lasting))
        context.write(tables.PUBLISHED_DAYS, days.daily(travel, daily_trips))
        context.write(tables.PUBLISHED_HOURS, hours.result())

    published = with_families(flows.published, families).with_columns(place_ids(travel.places))
    levels = suppression(flows, min_devices)
    context.write(tables.fitted(tables.PUBLISHED_FLOWS, published), published)
    context.write(tables.PUBLISHED_PLACES, places)
    context.write(tables.PUBLISHED_FAMILIES, by_family)
    context.write(tables.fitted(tables.SUPPRESSION, levels), levels)

    of_pairs = stated(levels, min_devices)["pairs"]
    context.note(trips=pairs["trips"].sum(), days_with_data=daily_trips["trips"].count())
    context.note(min_devices=min_devices, counts_devices=travel.has_devices)
    context.note(published_pairs=of_pairs["published"], withheld_trips=of_pairs["withheld_trips"])
    shown = by_family.drop_nulls("trips").select("family", "name", about_trips="trips", share="share")
    context.previews["family_table"] = markdown_table(shown)
