"""Shows people one generation of each month: in the catalogue, and as reports and exports."""

import shutil
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import duckdb
import polars as pl

from odpipeline.engine.execution import storage_faults_explained
from odpipeline.engine.workspace import Workspace
from odpipeline.spacetime.months import Month
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.graph import steps_of
from odpipeline.steps.shared import lineage
from odpipeline.warehouse import durable
from odpipeline.warehouse.catalogue import Contents, build_catalogue, catalogue_stamp
from odpipeline.warehouse.manifest import Manifest, fingerprint
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.table import Table
from odpipeline.warehouse.tables import provenance
from odpipeline.warehouse.tables.every import STORED_TABLES, VIEWS


def publish(workspace: Workspace, month: Month, *, finished: bool, catalogue_is_current: bool = False) -> None:
    """A run that failed, or is still under way, does not displace a complete earlier generation."""
    store = workspace.store(month)
    with workspace.holding(month), storage_faults_explained(workspace), workspace.lock("catalogue"):
        if not store.purge_marker.exists():
            store.forget(set(store.manifests()) - set(steps_of(workspace.settings)))
        before, current = store.published(), store.coherent(store.manifests())
        if finished or DECISIONS in current or DECISIONS not in before:
            if DECISIONS in current:
                lineage.extend_history(store, current)
            _deliver(workspace, store, before, current)
            if current != before:
                store.publish(current)
        if current != before or not catalogue_is_current:
            refresh_catalogue(workspace)
        store.sweep()


def _deliver(
    workspace: Workspace, store: MonthStore, before: Mapping[str, Manifest], current: Mapping[str, Manifest]
) -> None:
    for step, manifest in current.items():
        names = {file.name: store.path(manifest, file) for file in manifest.files if file.table is None}
        for name, stored in names.items():
            if _size_and_time(workspace.data / name) != _size_and_time(stored):
                durable.remove_unfinished(workspace.data / name)
                with durable.replacing(workspace.data / name) as unfinished:
                    shutil.copy2(stored, unfinished)
        for file in before[step].files if step in before else []:
            if file.table is None and file.name not in names:
                (workspace.data / file.name).unlink(missing_ok=True)


def _size_and_time(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


def refresh_catalogue(workspace: Workspace) -> None:
    with workspace.lock("catalogue"):
        stores = [workspace.store(month) for month in workspace.stored_months()]
        published = {store: store.published() for store in stores}
        whole = {store: [found for found in published[store].values() if store.is_whole(found)] for store in stores}
        stored_paths = [
            str(store.path(found, file)) for store in stores for found in whole[store] for file in found.files
        ]
        history = [str(path) for store in stores for path in sorted(store.history.glob("*.parquet"))]
        stamp = fingerprint([version("odpipeline"), stored_paths, history])
        if not stores or stamp == catalogue_stamp(workspace.catalogue):
            return
        contents = {}
        for table in STORED_TABLES:
            paths = {
                store.month: [path for found in whole[store] for path in store.paths(found, table)] for store in stores
            }
            rows = sum(found.rows(table.name) for store in stores for found in whole[store])
            contents[table] = Contents({month: files for month, files in paths.items() if files}, rows)
        try:
            build_catalogue(workspace.catalogue, {**contents, **_provenance(published)}, VIEWS, stamp)
        except duckdb.Error:
            removed = [store.remove_damaged(found) for store in stores for found in whole[store]]
            if not any(removed):
                raise
            refresh_catalogue(workspace)


def _provenance(published: Mapping[MonthStore, Mapping[str, Manifest]]) -> dict[Table, pl.DataFrame]:
    by_table: dict[Table, list[pl.DataFrame]] = {table: [] for table in provenance.PROVENANCE_TABLES}
    for store, manifests in published.items():
        epochs = [epoch | {"files": list(epoch["files"])} for epoch in lineage.epoch_lineages(manifests)]
        frames = (
            provenance.LINEAGE.from_rows(lineage.input_rows(manifests)),
            provenance.EPOCH_LINEAGE.from_rows(epochs),
            lineage.read_history(store),
        )
        for months, frame in zip(by_table.values(), frames, strict=True):
            months.append(frame.select(pl.repeat(store.month, pl.len()).alias("month"), pl.all()))
    return {table: pl.concat(months) for table, months in by_table.items()}
