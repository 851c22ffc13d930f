"""The report's first screen and main charts as Markdown, for the asset's metadata in the Dagster UI."""

import base64

from odpipeline.feedback.markdown import escaped
from odpipeline.reporting.charts import Chart
from odpipeline.reporting.findings import headlines, notices
from odpipeline.reporting.results import Results
from odpipeline.reporting.sections.days import daily_chart
from odpipeline.reporting.sections.rhythms import rhythm_charts
from odpipeline.reporting.templating import template


def previews(results: Results) -> dict[str, str]:
    lines = [f"- **{escaped(notice)}**" for notice in notices(results)]
    lines += [f"- {escaped(headline.sentence)}" for headline in headlines(results)]
    charts = {"daily_chart": [daily_chart(results)], "hours_chart": rhythm_charts(results.hours.filter(scope="city"))}
    pictures = {name: "\n\n".join(map(_picture, some)) for name, some in charts.items() if some}
    return {"findings": "\n".join(lines), **pictures}


def _picture(chart: Chart) -> str:
    drawing = template("picture.svg").render(chart=chart)
    return f"![{chart.caption}](data:image/svg+xml;base64,{base64.b64encode(drawing.encode()).decode()})"
