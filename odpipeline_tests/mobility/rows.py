"""Small hand-made sources, and what the steps up to the tensor say about them."""

from datetime import datetime, timedelta

from odpipeline.steps.graph import open_workspace

MAY = datetime(2025, 5, 10, 8)
PLACED = "origin,origin_name,origin_lat,origin_lon,destination,destination_name,destination_lat,destination_lon"


def at(seconds, start=MAY):
    return start + timedelta(seconds=seconds)


def write(city, name, header, rows):
    city.write(f"data/raw/{name}", "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def write_trips(city, name, ends, header="origin,destination", start=MAY):
    """A ten-minute trip every seven minutes, between each of `ends` in turn."""
    rows = [(pair, at(420 * n, start), at(420 * n + 600, start)) for n, pair in enumerate(ends)]
    write(city, name, f"{header},start,end", rows)


def failed_checks(city, step, month="2025-05"):
    """What each failed check says, other than that of days without data."""
    workspace = open_workspace(city.root)
    findings = workspace.store(workspace.month(month)).manifest(step).findings
    return {
        name: finding.description
        for name, finding in findings.items()
        if not finding.passed and name != "every_day_has_data"
    }
