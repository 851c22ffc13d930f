"""Stored results are recomputed only if a step's revision says so, which is why it must not be forgotten."""

import numpy as np
import polars as pl

from odpipeline_tests.engine import pins


def test_no_result_changes_without_its_revision(tmp_path):
    found, pinned = pins.outputs(tmp_path), pins.read_pins()
    assert pins.unrevised(found, pinned) == [], f"Raise the revision of these steps, then run `{pins.REFRESH}`."
    assert pins.outdated(found, pinned) == [], f"Run `{pins.REFRESH}`."


def test_only_the_step_that_changed_is_blamed_and_the_last_bit_is_forgiven():
    def made(values, revision="1"):
        summary = {"made": {"table": pins.summary(pl.DataFrame({"value": values}))}, "given": ""}
        return {
            "first": summary | {"revision": revision, "reads": ""},
            "next": summary | {"revision": "1", "reads": "first"},
        }

    values = np.array([0.1, -0.2, 0.3])
    assert pins.outdated(made(np.nextafter(values, 1)), made(values)) == []
    for changed in (values * 1.001, values[::-1], -values):
        assert pins.unrevised(made(changed), made(values)) == ["first"]
        assert pins.unrevised(made(changed, "2"), made(values)) == []
