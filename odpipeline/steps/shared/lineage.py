"""Answers where a month's decisions came from, and keeps the decisions that it had before."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import polars as pl

from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import epoch_name
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import Manifest, ancestry, differences
from odpipeline.warehouse.parquet import scan_parquet, write_compressed
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.table import Table
from odpipeline.warehouse.tables.enrichment import DECISION_RECORD, EPOCH_DECISIONS
from odpipeline.warehouse.tables.provenance import DECISION_HISTORY, EPOCH_LINEAGE, LINEAGE, PROVENANCE_TABLES
from odpipeline.warehouse.validation import typed, validate


def input_rows(manifests: Mapping[str, Manifest]) -> list[dict[str, Any]]:
    return [
        {
            "asset": step,
            "data_version": manifest.version,
            "run_id": manifest.run_id,
            "computed_at": manifest.computed_at,
        }
        | {"kind": kind, "name": name, "value": value}
        for step, manifest in manifests.items()
        for kind, name, value in [*manifest.inputs.entries(), ("code", "release", manifest.release)]
    ]


def files_behind(manifests: Mapping[str, Manifest], step: str) -> dict[str, str]:
    return {
        name: digest for source in ancestry(manifests, [step]).values() for name, digest in source.inputs.files.items()
    }


def epoch_lineages(manifests: Mapping[str, Manifest]) -> list[dict[str, Any]]:
    """For each epoch in order: its decision, and everything that it was made from."""
    lineages = []
    for step, manifest in manifests.items():
        if manifest.rows(EPOCH_DECISIONS.name):
            sources = ancestry(manifests, [step]).values()
            decision = {name: manifest.facts.get(name) for name in DECISION_RECORD.schema if name != "position"}
            lineages.append(
                decision
                | {"candidate": step.removeprefix(epoch_name("")), "data_version": manifest.version}
                | {"run_id": manifest.run_id, "computed_at": manifest.computed_at, "release": manifest.release}
                | {key: value for other in manifests.values() for key, value in other.remarks.get(step, {}).items()}
                | {"files": files_behind(manifests, step)}
                | {"settings": {key: value for source in sources for key, value in source.inputs.settings.items()}}
                | {"overrides": {source.step: source.overrides for source in sources if source.overrides}}
                | {"upstream": {source.step: source.version for source in sources if source is not manifest}}
            )
    return sorted(lineages, key=lambda lineage: len(lineage["upstream"]))


def read_history(store: MonthStore) -> pl.DataFrame:
    revisions = [DECISION_HISTORY.from_rows([])]
    for path in sorted(store.history.glob("*.parquet")):
        try:
            revisions.append(scan_parquet(path).collect())
        except pl.exceptions.ComputeError:
            continue  # a damaged revision must not hide the others
    return pl.concat(revisions, how="diagonal_relaxed")


def extend_history(store: MonthStore, manifests: Mapping[str, Manifest]) -> None:
    """Adds the current decision record, unless it and its inputs are those of the latest revision."""
    if DECISIONS not in manifests or not store.is_whole(manifests[DECISIONS]):
        return
    record = store.scan(manifests[DECISIONS], DECISION_RECORD).collect()
    inputs = {f"outcome of {name}": outcome for name, outcome in record.select("candidate", "outcome").iter_rows()}
    for step, source in ancestry(manifests, [DECISIONS]).items():
        inputs[f"code of {step}"] = source.inputs.code
        inputs |= {key: value for key, value in source.inputs.flat().items() if key.startswith(("file ", "setting "))}
        inputs |= {f"code of {name}": version for name, version in source.inputs.versions.items()}
    history = read_history(store)
    changes = differences(json.loads(history["inputs"][-1]), inputs) if history.height else []
    if history.height and not changes:
        return
    revision = len(list(store.history.glob("*.parquet"))) + 1
    rows = record.with_columns(
        revision=revision,
        recorded_at=datetime.now(UTC),
        run_id=pl.lit(manifests[DECISIONS].run_id),
        changes=pl.lit(changes, pl.List(pl.String)),
        inputs=pl.lit(json.dumps(inputs)),
    )
    validate(DECISION_HISTORY, rows := typed(DECISION_HISTORY, rows))
    with durable.replacing(store.history / f"{revision:06}.parquet") as unfinished:
        write_compressed(rows, unfinished)


def provenance_tables(published: Mapping[MonthStore, Mapping[str, Manifest]]) -> dict[Table, pl.DataFrame]:
    by_table = {table: [pl.DataFrame(schema={"month": pl.String, **table.schema})] for table in PROVENANCE_TABLES}
    for store, manifests in published.items():
        epochs = [epoch | {"files": list(epoch["files"])} for epoch in epoch_lineages(manifests)]
        frames = (LINEAGE.from_rows(input_rows(manifests)), EPOCH_LINEAGE.from_rows(epochs), read_history(store))
        for months, frame in zip(by_table.values(), frames, strict=True):
            months.append(frame.with_columns(month=pl.lit(store.month)))
    return {table: pl.concat(months, how="diagonal_relaxed") for table, months in by_table.items()}
