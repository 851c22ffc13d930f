import base64
import gzip
import json
import re

import pytest

from odpipeline_tests.support import City


@pytest.fixture(scope="session")
def finished(tiny_run_template):
    """The tiny simulated month, for tests that only read."""
    return City(tiny_run_template)


@pytest.fixture(scope="session")
def page_of():
    """A report's markup without its scripts, and the data that they draw."""

    def read(city, month="2025-05"):
        page = (city.root / f"data/reports/{month}.html").read_text(encoding="utf-8")
        markup, packed = re.match(r'(.*?)<script id="data"[^>]*>([^<]*)', page, re.DOTALL).groups()
        return markup, json.loads(gzip.decompress(base64.b64decode(packed)))

    return read


@pytest.fixture(scope="session")
def journeys(finished):
    """Each transition with its day, hour, period, family and cluster, worked out in SQL from the catalogue."""
    return finished.frame(
        """WITH local AS (SELECT *, date_trunc('hour', departed_at) AS slot_start,
                                 timezone('Europe/Madrid', departed_at) AS at_local FROM transitions),
           labels AS (FROM epoch_labels WHERE candidate = (SELECT arg_max(candidate, epoch) FROM decision_record))
           SELECT device, origin, destination, cell_id, day, kind, hour(at_local) AS hour, family, label AS cluster,
                  CASE WHEN hour BETWEEN 6 AND 11 THEN '06-12' WHEN hour BETWEEN 12 AND 20 THEN '12-21'
                       ELSE '21-06' END AS period,
                  origins.name AS origin_name, destinations.name AS destination_name,
                  origins.name || ' → ' || destinations.name AS pair_name
           FROM local JOIN od_tensor USING (origin, destination, slot_start)
           JOIN pair_families USING (origin, destination)
           JOIN daily_trips ON day = at_local::DATE
           JOIN sensors origins ON origins.sensor = origin
           JOIN sensors destinations ON destinations.sensor = destination
           LEFT JOIN labels USING (cell_id)"""
    )
