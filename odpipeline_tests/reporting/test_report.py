import base64
import html
import re
import shutil
from datetime import datetime, timedelta

import polars as pl
import pytest

from odpipeline.engine.workspace import Workspace
from odpipeline_tests.support import needs_real_data

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><a href='x'>&amp; {{ 7*7 }} $\\x$ 駅"


def test_the_funnel_adds_up_from_raw_rows_to_retained_cells(finished, page_of):
    lines = re.findall(r'<tr class="(stage|loss)">.*?class="n">−?([\d,]+)', page_of(finished)[0])
    raw = finished.one("SELECT rows_in FROM row_counts WHERE stage = 'detections'")
    left = raw
    for kind, figure in lines:
        count = int(figure.replace(",", ""))
        assert kind == "loss" or count == left
        left -= count if kind == "loss" else 0
    assert left == finished.one("SELECT count(*) FROM hdbscan_mask WHERE retained") < raw


def test_the_findings_come_first_and_every_decision_has_its_verdict(finished, page_of):
    markup = page_of(finished)[0]
    origin, destination, trips = finished.sql(
        """SELECT a.name, b.name, count(*) FROM transitions JOIN sensors a ON a.sensor = origin
           JOIN sensors b ON b.sensor = destination GROUP BY ALL ORDER BY 3 DESC"""
    )[0]
    assert f"from {origin} to {destination}.</a> It carried {trips} trips" in markup.partition("</section>")[0]
    assert "Simulated data" in markup
    verdicts = finished.frame("SELECT verdict FROM decisions WHERE verdict NOT NULL")["verdict"].to_list()
    assert re.findall(r">(stable|fragile|chance)</span>", markup) == verdicts


def test_the_key_charts_are_in_the_assets_metadata(finished):
    workspace = Workspace(finished.root)
    previews = workspace.store(workspace.month("2025-05")).manifest("report").previews
    for name in ("decisions_chart", "excluded_chart", "flow_map"):
        assert base64.b64decode(re.search(r"base64,(.*)\)", previews[name]).group(1)).startswith(b"\x89PNG")


def test_a_study_joins_the_report_once_it_has_been_run(tiny, page_of):
    assert "None has been run" in page_of(tiny)[0]
    tiny.compute("study_recursion")
    assert tiny.compute() == ["report"]
    assert tiny.facts("study_recursion")["summary"] in html.unescape(page_of(tiny)[0])


def test_two_clusters_without_coordinates_routes_or_an_accepted_candidate(city, page_of):
    """Ten quiet pairs at 08:15 and ten busier ones at 18:45, in slots of 15 minutes."""
    trips = []
    for day in range(1, 29):
        for pair in range(20):
            start = datetime(2025, 5, day, 8, 15) if pair < 10 else datetime(2025, 5, day, 18, 45)
            trips += [(f"=A{pair}", "hub", start, start + timedelta(minutes=5))] * (1 if pair < 10 else 16)
    table = pl.DataFrame(trips, schema=["origin", "destination", "start", "end"], orient="row")
    source = city.write("private-folder/trips.csv", table.write_csv(datetime_format="%F %T"))
    rest = '[tensor]\nslot_minutes = 15\n[enrichment]\ncandidates = ["coordinates", "route_distance"]\n'
    city.configure('kind = "trips"', rest + '[collect]\nhost = "broker.invalid"\ntopics = ["a"]', path=source)
    city.compute()

    markup, data = page_of(city)
    assert data["clusters"]["rule"] == ["18:00-19:00", "08:00-09:00"]
    assert data["clusters"]["prototype"] == ["=A10 → hub, Thu 1 May 18:45, 5 min", None]
    assert "No variable was tested" in markup and "set on a circle" in markup
    assert "trips.csv" in markup and not re.search("private-folder|broker.invalid", markup)
    assert (city.root / "data/exports/2025-05/flows.csv").read_text().splitlines()[1] == "'=A0,hub,28"


@needs_real_data
def test_edinburghs_flows_match_a_count_of_its_trips(city, page_of):
    city.use_example("edinburgh").compute(month="2019-10")
    flows = pl.read_csv(city.root / "data/exports/2019-10/flows.csv", schema_overrides=[pl.String, pl.String, pl.Int64])
    counted = city.sql("SELECT origin, destination, count(*) FROM transitions GROUP BY ALL HAVING count(*) >= 16")
    assert sorted(flows.rows()) == sorted(counted)
    assert "Simulated data" not in page_of(city, "2019-10")[0]


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_the_report_works_offline_in_a_browser_and_names_stay_text(tiny):
    playwright = pytest.importorskip("playwright.sync_api")
    sensors = pl.read_csv(tiny.root / "data/sensors.csv")
    tiny.write("data/sensors.csv", sensors.with_columns(name=pl.lit(HOSTILE) + pl.col("sensor")).write_csv())
    tiny.compute()
    report = tiny.root / "data/reports/2025-05.html"
    assert report.stat().st_size < 10e6

    def busiest(period, family):
        query = f"FROM published_flows WHERE period = '{period}' AND family IS NOT DISTINCT FROM {family}"
        return tiny.sql(f"SELECT origin, destination, trips {query} ORDER BY trips DESC, origin, destination")

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        requests, faults = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-ready]")
        assert page.locator(".chart:has(.main-svg)").count() == 5

        for period, family, stored in (("12-21", "all", "NULL"), ("all", "1", "1"), ("all", "0", "0")):
            page.select_option("#map-period", period)
            page.select_option("#map-family", family)
            flows = busiest(period, stored)
            assert page.inner_text("#map-list td") == f"{HOSTILE}{flows[0][0]} → {HOSTILE}{flows[0][1]}"
            assert page.locator("#map-chart path.point").count() == len(flows) + sensors.height + (
                len(busiest(period, 0)) + 3 if family == "1" else 0
            )
        assert page.text_content("#excluded-origin .ytick text").startswith("</script><img")

        page.click(".card [data-select=cluster-family]")
        assert page.locator("#cluster-rows tr").count() == tiny.one("SELECT clusters FROM cluster_families LIMIT 1")
        page.select_option("#cluster-family", "all")
        page.fill("#cluster-search", "no such words")
        assert page.inner_text("#cluster-status") == "No published cluster matches."
        page.fill("#cluster-search", "ONERROR")
        page.click("#cluster-rows button")
        assert HOSTILE in page.inner_text(".profile")

        assert (page.title(), page.locator("main img, main a[href='x']").count()) == ("Movement in May 2025", 0)
        assert (requests, faults) == ([report.as_uri()], [])
