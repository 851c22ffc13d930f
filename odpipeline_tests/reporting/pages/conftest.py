"""A small town with planted events, and a browser to read its reports in."""

import shutil
from datetime import date, datetime, timedelta
from unittest import mock

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from odpipeline_tests.support import City

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><a href='x'>&amp; {{ 7*7 }} 駅"
_NAMES = ["Álamo", "Birch", "Cedar", "Dale", "Elm", HOSTILE, "Gate", "Heath", "Isle", "Jetty", "Knoll"]
_HOLIDAYS = (date(2025, 4, 18), date(2025, 5, 1))
_SETTINGS = """
[sensors]
path = "stations.csv"
[enrichment]
candidates = ["duration", "straight_distance", "rain", "day_type"]
[variables.rain]
path = "private-folder/rain.csv"
key = "time"
values = ["rain_mm"]
[collect]
host = "broker.invalid"
topics = ["a"]
"""


def _mean_trips(day, origin, destination):
    """In April, three stations open on the 14th and Elm is shut for two days. In May there is a fair on the 14th."""
    is_new, at_elm = max(origin, destination) >= 8, 4 in (origin, destination)
    if (is_new and day < date(2025, 4, 14)) or (at_elm and day in (date(2025, 4, 8), date(2025, 4, 9))):
        return 0
    level = (0.6 if day.weekday() > 4 or day in _HOLIDAYS else 1) * (2.2 if day == date(2025, 5, 14) else 1)
    return level * (1 if is_new else 6 + 3 * ((origin + 2 * destination) % 5) + 9 * (origin == 1))


def _trips(random, rain):
    rows = []
    for day, wet in rain.items():
        for origin, destination in np.ndindex(len(_NAMES), len(_NAMES)):
            number = random.poisson(_mean_trips(day, origin, destination) * 0.95**wet) * (origin != destination)
            if (origin, destination) == (7, 0):
                number = 30 if day.month == 5 else day.day == 20
            for hour in random.normal(8.5 if origin < destination else 18.5, 1.5, int(number)).clip(0, 23):
                start = datetime(day.year, day.month, day.day) + timedelta(seconds=int(3600 * hour))
                minutes = 400 if day.month == 4 and random.random() < 0.25 else 4 + abs(origin - destination)
                rows.append((f"s{origin}", f"s{destination}", start, start + timedelta(minutes=minutes)))
    last = datetime(2025, 5, 29, 0, 10)
    rows += [("s0", "s1", last, last + timedelta(minutes=minutes)) for minutes in (5, 6, 7)]
    return pl.DataFrame(rows, schema=["origin", "destination", "start", "end"], orient="row")


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """April and May 2025, up to the first minutes of 29 May. Its reports say all they can, not five things."""
    city, random = City(tmp_path_factory.mktemp("town")), np.random.default_rng(0)
    days = pl.date_range(date(2025, 4, 1), date(2025, 5, 28), eager=True)
    rain = {day: float(random.choice([0, 0, 2, 4])) for day in days}
    hourly = [(datetime(day.year, day.month, day.day, hour), wet) for day, wet in rain.items() for hour in range(24)]
    places = [(f"s{n}", name, 40.4 + 0.01 * (n % 3), -3.7 + 0.007 * n) for n, name in enumerate(_NAMES)]
    for name, table in {
        "data/raw/trips.csv": _trips(random, rain),
        "private-folder/rain.csv": pl.DataFrame(hourly, schema=["time", "rain_mm"], orient="row"),
        "stations.csv": pl.DataFrame(places, schema=["sensor", "name", "lat", "lon"], orient="row"),
    }.items():
        city.write(name, table.write_csv(datetime_format="%F %T"))
    city.configure('kind = "trips"', _SETTINGS, first_month="2025-04")
    city.edit("odpipeline.toml", "[source]", 'title = "<b>Town</b>"\n[source]')
    with mock.patch("odpipeline.reporting.findings.MOST_HEADLINES", 99):
        for month in ("2025-04", "2025-05"):
            city.compute(month=month)
    return city


@pytest.fixture(scope="session")
def hostile():
    """A station's name that would run, or be read as a template, if it were not treated as text."""
    return HOSTILE


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_report(browser):
    """Opens a report offline. The test fails if the page asks for anything else, or raises an error."""
    pages, faults = [], []

    def open_page(city, name="2025-05", width=1200):
        address = (city.root / f"data/reports/{name}.html").as_uri()
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
        pages.append(page)
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.goto(address)
        if name != "index":
            page.wait_for_selector("body[data-ready]", timeout=10_000)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
