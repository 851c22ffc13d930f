"""Renders the monthly report: one HTML file that holds its own styles, scripts and data."""

from odpipeline.reporting.charts import hours_chart
from odpipeline.reporting.findings import headlines, notices
from odpipeline.reporting.phrases import month_name
from odpipeline.reporting.results import Results
from odpipeline.reporting.script_data import packed_data
from odpipeline.reporting.sections.changes import changes_section
from odpipeline.reporting.sections.days import daily_chart, days_section, weekday_holidays
from odpipeline.reporting.sections.effects import effects_section
from odpipeline.reporting.sections.method import method_section
from odpipeline.reporting.sections.quality import quality_section
from odpipeline.reporting.sections.rhythms import families_section, hours_section
from odpipeline.reporting.sections.whereabouts import flows_section
from odpipeline.reporting.templating import asset_text, template

_SCRIPTS = ("common.js", "map.js", "matrix.js", "flows.js", "places.js", "clusters.js", "start.js")


def render(results: Results) -> str:
    return template("report.html").render(
        title=f"Travel in {month_name(results.month)}",
        city=results.title,
        is_simulated=results.is_simulated,
        is_trial=bool(results.trial),
        timezone=results.timezone,
        notices=notices(results),
        headlines=headlines(results),
        daily=daily_chart(results),
        holidays=weekday_holidays(results),
        days=days_section(results),
        flows=flows_section(results),
        hours=hours_section(results),
        place_hours=[hours_chart("Departures", {}, "out"), hours_chart("Arrivals, by the hour they set out", {}, "in")],
        families=families_section(results),
        effects=effects_section(results),
        changes=changes_section(results),
        quality=quality_section(results),
        method=method_section(results),
        script=asset_text(*_SCRIPTS),
        data=packed_data(results),
    )
