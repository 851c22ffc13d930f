import numpy as np
import polars as pl
import pytest

from odpipeline.mobility import batches


@pytest.mark.parametrize("memory_gb", [1, 1e-5], ids=["in memory", "spilled"])
def test_buckets_come_whole_and_in_order(monkeypatch, tmp_path, memory_gb):
    monkeypatch.setattr(batches, "BATCH_ROWS", 300)
    buckets = np.minimum(np.random.default_rng(0).integers(0, 80, 3000), 60) * (batches.BUCKETS // 61)
    rows = pl.DataFrame({"bucket": buckets}).with_row_index()
    given = (batches.Bucketed.of(part, part["bucket"].to_numpy()) for part in rows.iter_slices(400))
    regrouped = list(batches.in_whole_buckets(given, tmp_path, memory_gb))
    assert pl.concat(batch.sort("bucket", maintain_order=True) for batch in regrouped).equals(
        rows.sort("bucket", "index")
    )
    assert len(regrouped) > 5 and sum(batch["bucket"].n_unique() for batch in regrouped) == 61
    assert not any(tmp_path.iterdir())
