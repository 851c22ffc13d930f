"""Less usual settings, each from raw files to the report."""

import pytest

OWN_TABLE = '[variables.jobs]\npath = "jobs.csv"\nkey = "sensor"\nvalues = ["jobs", "kind"]\n'


@pytest.mark.parametrize(
    ("settings", "first_feature"),
    [
        ('[tensor]\nslot_minutes = 15\nstructure = "wavelet"\nwavelet = "db2"', "wavelet_00"),
        (f'{OWN_TABLE}[tensor]\nslot_minutes = 30\nstructure = ["jobs"]', "jobs.origin_jobs"),
        (f'{OWN_TABLE}[enrichment]\ncandidates = ["jobs", "cyclic_hour", "straight_distance"]', "usual_00_24"),
        ('[tensor]\nstructure = "cuts"', "trips_00_24"),
    ],
)
def test_other_structures_slots_and_candidates(tiny, settings, first_feature):
    sensors = tiny.frame("SELECT sensor FROM sensors")["sensor"]
    rows = [f"{sensor},{number % 4 * 100},{'ab'[number % 2]}\n" for number, sensor in enumerate(sensors)]
    tiny.write("jobs.csv", "sensor,jobs,kind\n" + "".join(rows))
    tiny.add_settings(settings)
    assert tiny.compute()[-1] == "report"
    assert tiny.one("SELECT features[1] FROM decisions WHERE position = 0") == first_feature
    assert tiny.one("SELECT count(*) FROM decisions WHERE position > 0 AND verdict IS NULL") == 0


def test_only_the_required_settings(tiny):
    tiny.configure()
    assert tiny.compute()[-1] == "report"
    assert tiny.sql("SELECT candidate FROM decisions WHERE outcome = 'skipped' ORDER BY position") == [
        ("coordinates",),
        ("route_distance",),
    ]


def test_the_reference_engine_gives_evidence_and_a_report_too(tiny):
    tiny.edit("odpipeline.toml", "[source]", 'engine = "reference"\n[enrichment]\ncandidates = ["hour"]\n[source]')
    assert tiny.compute()[-1] == "report"
    assert tiny.sql("SELECT candidate, seeds FROM evidence") == [("hour", 5)]
