"""Sentences for months that the town does not have, from its results with one thing changed."""

from dataclasses import replace
from datetime import date
from unittest import mock

import polars as pl
import pytest

from odpipeline.reporting.findings import headlines
from odpipeline.reporting.overview import render_overview
from odpipeline.reporting.page import render
from odpipeline.reporting.results import MonthSummary
from odpipeline.reporting.sections.changes import changes_section
from odpipeline.reporting.sections.effects import effect_sentence
from odpipeline.reporting.sections.method import method_section
from odpipeline.warehouse.tables.patterns import POOLED_EFFECTS
from odpipeline.warehouse.tables.profiles import EXCLUSION_SHARES, PUBLISHED_LASTING_CHANGES


@pytest.fixture(scope="module")
def may(town):
    with (
        mock.patch("odpipeline.reporting.page.render", wraps=render) as rendering,
        mock.patch("odpipeline.reporting.findings.MOST_HEADLINES", 99),
    ):
        town.materialise("report", month="2025-05")
    return rendering.call_args.args[0]


def said(results):
    with mock.patch("odpipeline.reporting.findings.MOST_HEADLINES", 99):
        return [headline.sentence for headline in headlines(results)]


@pytest.mark.parametrize(
    ("verdict", "warning"), [("do not recur", "Do not rely on these families"), ("partly recur", "only partly recur")]
)
def test_families_that_do_not_recur_are_said_not_to_and_make_no_finding(may, verdict, warning):
    doubted = replace(may, recurrence=may.recurrence | {"families": {"verdict": verdict, "explanation": "Doubt."}})
    assert [warning in render(results) for results in (may, doubted)] == [False, True]
    assert ["daily rhythms" in " ".join(said(results)) for results in (may, doubted)] == [True, False]
    assert [bool(changes_section(results)["families"]) for results in (may, doubted)] == [True, False]

    def index(said_of_them):
        months = [
            MonthSummary(month, 30, 30, 1, 0, may.families.to_dicts(), {"families": said_of_them}, [], [], True, True)
            for month in ("2025-04", "2025-05")
        ]
        return render_overview("", months, POOLED_EFFECTS.from_rows([]), is_simulated=False)

    assert [may.families["name"][0] in index(one) for one in ("recur", verdict)] == [True, False]


def test_a_drift_is_told_by_its_ends_and_a_step_by_its_day(may):
    falling = replace(may, days=may.days.with_columns(trips=1000 - 20 * pl.col("day").dt.day().cast(pl.Int64)))
    # The ordinary working days start with 2, 5, 6, 7 and 8 May, and end with 22, 23, 26, 27 and 28.
    drift = (
        "Trips fell during the month, from about 888 on its first five ordinary working days to 496 on its last five."
    )
    assert drift in said(falling)
    step = {"day": date(2025, 5, 12), "scope": "city", "trips_before": 1234, "trips_after": 870}
    stepped = said(replace(falling, lasting_changes=PUBLISHED_LASTING_CHANGES.from_rows([step])))
    assert "From Monday 12 May on, there were about 870 trips a day, against 1,230 before." in stepped
    assert drift not in stepped


def test_a_withheld_count_that_may_be_large_is_not_called_the_largest_change(may):
    summary = may.changes.summary | {"leader_under_threshold": False}
    section = changes_section(replace(may, changes=may.changes._replace(summary=summary)))
    known = may.changes.flows.drop_nulls().row(0, named=True)
    assert f"shown in both months, the one that changed most was {may.route(known)}" in section["lead"]
    assert [cell.text for _, cell in section["flows"].rows[0]][1::2] == ["none or withheld", ""]


def test_a_withheld_share_is_not_shown_as_zero(may):
    shares = [{"by": "hour", "label": "03"}, {"by": "hour", "label": "08", "of_cells": 0.0, "of_trips": 0.25}]
    mask = may.method.mask | {"retained_cells": 1}
    method = may.method._replace(mask=mask, exclusion=EXCLUSION_SHARES.from_rows(shares))
    (table,) = method_section(replace(may, method=method))["exclusion"]
    assert [[cell.text for _, cell in row] for row in table.rows] == [
        ["03", "withheld", "withheld"],
        ["08", "0%", "25%"],
    ]


@pytest.mark.parametrize(
    ("candidate", "feature", "against", "start"),
    [
        ("weather", "wet", "0", "Hours with “wet” had 37% fewer trips than hours without"),
        ("weather", "sky=snow", "clear", "“snow” had 37% fewer trips than “clear”"),
        ("day_period", "day_period=06-12", "12-21", "Per hour, 06:00\N{EN DASH}12:00 had 37% fewer trips than 12:00"),
    ],
)
def test_an_effect_says_what_it_is_compared_with(candidate, feature, against, start):
    sizes = {"per": 1, "change_pct": -37, "low_pct": -45, "high_pct": -28, "resampled": "days"}
    assert effect_sentence(sizes | {"candidate": candidate, "feature": feature, "against": against}).startswith(start)
