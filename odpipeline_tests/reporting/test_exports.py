import csv
import json
import tracemalloc

import geojson
import numpy as np
import openmatrix
import polars as pl
import pytest
from openmatrix import validator

from odpipeline.reporting import exports

FOLDER = "data/exports/2025-05"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_csv_files_have_flowmap_gls_columns_and_join_up(finished):
    flows, locations = (rows_of(finished.root / FOLDER / f"{name}.csv") for name in ("flows", "locations"))
    assert (list(flows[0]), list(locations[0])) == (["origin", "dest", "count"], ["id", "name", "lat", "lon"])
    places = [(row["id"], row["name"], float(row["lat"]), float(row["lon"])) for row in locations]
    assert places == finished.sql("SELECT sensor, name, lat, lon FROM sensors")
    assert {row[end] for row in flows for end in ("origin", "dest")} <= {row["id"] for row in locations}


def test_the_flow_lines_are_valid_geojson_and_agree_with_the_matrices(finished):
    lines = geojson.loads((finished.root / FOLDER / "flows.geojson").read_text(encoding="utf-8"))
    assert lines.is_valid
    places = {sensor: [lon, lat] for sensor, lon, lat in finished.sql("SELECT sensor, lon, lat FROM sensors")}
    zones = {row["sensor"]: int(row["zone"]) for row in rows_of(finished.root / FOLDER / "zones.csv")}
    with openmatrix.open_file(finished.root / FOLDER / "matrices.omx") as file:
        assert file.list_matrices() == ["trips_06_12", "trips_12_21", "trips_21_06"]
        assert {file[name].dtype for name in file.list_matrices()} == {np.dtype("float64")}
        assert all(check(file)[0] for check in (validator.check1, validator.check2, validator.check3, validator.check4))
        for line, flow in zip(lines.features, rows_of(finished.root / FOLDER / "flows.csv"), strict=True):
            ends = flow["origin"], flow["dest"]
            assert line.geometry.type == "LineString"
            assert np.allclose(line.geometry.coordinates, [places[end] for end in ends], rtol=0, atol=1e-6)
            assert line.properties["count"] == int(flow["count"])
            entry = tuple(file.mapping("zone")[zones[end]] for end in ends)
            assert all((line.properties[name] or 0) == file[name][entry] for name in file.list_matrices())


def test_the_decision_record_has_each_verdict_beside_its_outcome(finished):
    record = json.loads((finished.root / FOLDER / "decision_record.json").read_text(encoding="utf-8"))
    found = [(row["candidate"], row["outcome"], row["verdict"], row["entropy"]) for row in record["decisions"]]
    assert found == finished.sql("SELECT candidate, outcome, verdict, entropy FROM decisions")
    assert record["decisions"][1]["verdict"] in ("stable", "fragile", "chance")


def test_the_same_month_gives_the_same_bytes(tiny):
    files = [*sorted((tiny.root / FOLDER).iterdir()), tiny.root / "data/reports/2025-05.html"]
    before = [path.read_bytes() for path in files]
    for path in files:
        path.unlink()
    steps = ["published_flows", "cluster_profiles", "month_comparison", "exports", "report"]
    assert tiny.materialise(*steps) == steps
    assert [path.name for path, content in zip(files, before, strict=True) if path.read_bytes() != content] == []


@pytest.mark.parametrize(
    ("name", "written"),
    [
        *((name, f"'{name}") for name in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "  =1", "'=1", '"=1')),
        ("Gate;=1+1", "Gate;'=1+1"),
        *((name, name) for name in ("-12", "'s-Gravenweg", 'A, "B" - C', "駅")),
    ],
)
def test_names_do_not_become_formulas(tmp_path, name, written):
    exports.write_csv(pl.DataFrame({"name": [name], "lon": [-3.5]}), tmp_path / "names.csv")
    assert rows_of(tmp_path / "names.csv") == [{"name": written, "lon": "-3.5"}]


def test_twenty_thousand_zones_need_no_dense_matrix(tmp_path):
    sensors = pl.DataFrame({"sensor": [f"{number:05}" for number in range(20_000)]}).with_row_index("zone", 1)
    flows = pl.DataFrame(
        {"origin": ["00000", "19999", "00127"], "destination": ["19999", "19998", "00128"], "trips": [16, 17, 18]}
    ).with_columns(period=pl.lit("06-12"))
    tracemalloc.start()
    exports.write_matrices(flows, sensors, ["06-12"], tmp_path / "large.omx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6
    with openmatrix.open_file(tmp_path / "large.omx") as file:
        matrix = file["trips_06_12"]
        assert [matrix[0, 19_999], matrix[19_999, 19_998], matrix[127, 128], matrix[9_000].sum()] == [16, 17, 18, 0]
