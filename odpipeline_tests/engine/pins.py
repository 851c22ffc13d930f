"""Pins what each step makes of one fixed input, so that its results cannot change without its revision.

`python -m odpipeline_tests.engine.pins` writes pins.json again. It refuses while a revision has to be raised, unless
it is given `--force`, which suits a change to this file or a revision that was raised and has not been released.
"""

import hashlib
import json
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from odpipeline.steps.graph import open_workspace
from odpipeline.warehouse.manifest import fingerprint
from odpipeline_tests.support import City, released_workspace

PINS = Path(__file__).with_name("pins.json")
REFRESH = "python -m odpipeline_tests.engine.pins"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?:e[-+]?\d+)?")
_SENSORS = '[sensors]\npath = "sensors.csv"\n'
_WHOLE_RUN = """
[routes]
path = "routes.csv"
[enrichment]
candidates = ["coordinates", "duration", "hour", "day_period", "day_type", "route_distance"]
"""


def outputs(folder):
    """A summary of every result, by "kind of source/step". The input is the stored June of the released workspaces."""
    released = {kind: released_workspace(folder / f"released-{kind}", kind) for kind in ("detections", "trips")}
    rows = {
        kind: pl.read_parquet(city.root / f"data/warehouse/2025-06/detections/*/{kind}-*")
        for kind, city in released.items()
    }
    trips = rows["trips"].rename({"departed_at": "start", "arrived_at": "end"})
    raw = {
        "detections": rows["detections"].select(
            pl.format("device-{}", "device").alias("device"), "sensor", time="seen_at"
        ),
        "trips": trips,
        "counts": trips.group_by("origin", "destination", time=pl.col("start").dt.truncate("1h"))
        .len("count")
        .sort(pl.all()),
    }
    found = {}
    for kind, table in raw.items():
        city, is_whole = City(folder / kind), kind == "detections"
        city.configure(f'kind = "{kind}"', _SENSORS + _WHOLE_RUN * is_whole, first_month="2025-06")
        city.write("data/raw/june.csv", table.write_csv())
        shutil.copy(released["detections"].root / "data/sensors.csv", city.root)
        city.write("routes.csv", _routes(pl.read_csv(city.root / "sensors.csv")).write_csv())
        city.compute(None if is_whole else "od_tensor")
        for study in (name for name, step in open_workspace(city.root).steps.items() if step.on_demand and is_whole):
            city.compute(study)
        found |= _summaries(open_workspace(city.root), kind, with_products=is_whole)
    return found


def _routes(sensors):
    pairs = sensors.join(sensors, how="cross").filter(pl.col("sensor") != pl.col("sensor_right"))
    blocks = sum((pl.col(name) - pl.col(f"{name}_right")).abs() for name in ("lat", "lon"))
    return pairs.select(origin="sensor", destination="sensor_right", distance_m=(blocks * 1e5).round())


def _summaries(workspace, kind, *, with_products):
    stores = [workspace.store(workspace.month("2025-06")), *[workspace.product_store] * with_products]
    makers = workspace.steps | workspace.products
    found = {}
    for store, manifest in [(one, made) for one in stores for made in one.manifests().values()]:
        maker, inputs = makers[manifest.step], manifest.inputs
        tables = {one.name: summary(store.scan(manifest, one).collect()) for one in maker.tables if not one.measured}
        files = {file.name: _text_summary(store.path(manifest, file)) for file in manifest.deliverables}
        checks = {name: check.passed for name, check in manifest.findings.items()}
        same_month = [wanted.step for wanted in getattr(maker, "consults", ()) if not wanted.months_back]
        found[f"{kind}/{manifest.step}"] = {
            "revision": inputs.code,
            "given": fingerprint([inputs.settings, inputs.versions]),
            "reads": " ".join(f"{kind}/{name}" for name in [*maker.reads, *same_month]),
            "made": tables | files | {"facts and checks": [fingerprint([sorted(manifest.facts), checks])[:12]]},
        }
    return found


def summary(rows):
    """A digest of everything but the floats, then a weighted sum of each column of floats, to compare loosely."""
    digest, sums = hashlib.sha256(str(rows.schema).encode()), []
    for column in rows:
        while column.dtype == pl.List:
            column = column.explode(empty_as_null=True)
        if column.dtype == pl.Struct:
            inner, *inner_sums = summary(column.struct.unnest())
            digest.update(inner.encode())
            sums += inner_sums
        elif column.dtype.is_float():
            values = column.cast(pl.Float64).to_numpy()
            digest.update(np.isfinite(values).tobytes())
            sums.append(_weighted_sum(values[np.isfinite(values)]))
        else:
            digest.update(json.dumps(column.to_physical().to_list()).encode())
    return [digest.hexdigest()[:12], *sums]


def _weighted_sum(values):
    # Weights notice values that change places. A shift of each value's sign keeps the sum from cancelling.
    return float(f"{(np.abs(values) + values / 2) @ (1 + np.arange(len(values)) % 7):.10g}")


def _text_summary(path):
    """Pages hold timings and packed data, and matrices are binary, so only their words or their names count."""
    if path.suffix not in (".csv", ".json", ".geojson", ".html"):
        return [""]
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".html":
        return [fingerprint(_NUMBER.sub("", re.sub(r"(?s)<script.*?</script>|base64,[^\"')]*", "", text)))[:12]]
    numbers = np.array(re.findall(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?", text), float)
    return [fingerprint(_NUMBER.sub("", text))[:12], _weighted_sum(numbers)]


def is_same(made, pinned):
    return made.keys() == pinned.keys() and all(
        one[0] == pinned[name][0]
        and len(one) == len(pinned[name])
        and np.allclose(one[1:], pinned[name][1:], 1e-6, 1e-9)
        for name, one in made.items()
    )


def outdated(found, pinned):
    """The results that differ from their pins in any way."""
    return sorted(
        name
        for name in found.keys() | pinned.keys()
        if name not in found
        or name not in pinned
        or found[name] | {"made": None} != pinned[name] | {"made": None}
        or not is_same(found[name]["made"], pinned[name]["made"])
    )


def unrevised(found, pinned):
    """The results that changed though their revision, their settings and what they read did not."""
    changed = {name for name in found if name not in pinned or not is_same(found[name]["made"], pinned[name]["made"])}
    return sorted(
        name
        for name in changed & pinned.keys()
        if found[name] | {"made": None} == pinned[name] | {"made": None}
        and changed.isdisjoint(found[name]["reads"].split())
    )


def read_pins():
    return json.loads(PINS.read_text())


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        results = outputs(Path(scratch))
    if "--force" not in sys.argv and (names := unrevised(results, read_pins())):
        sys.exit(f"Raise the revision of these steps first: {', '.join(names)}.")
    PINS.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(results[name])}' for name in sorted(results)) + "\n}\n")
