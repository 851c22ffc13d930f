"""Removes the device-level tables of old months. What was computed from them stays, and stays up to date."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from odpipeline.engine.publishing import drop_trial, refresh_all_months, remove_replaced
from odpipeline.engine.selection import monthly
from odpipeline.engine.workspace import Workspace
from odpipeline.spacetime.months import Month
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import Manifest
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.tables.every import STORED_TABLES

_DEVICE_LEVEL = [table.name for table in STORED_TABLES if table.device_level]


class Holding(NamedTuple):
    month: str
    table: str
    rows: int
    size: int


def device_level_holdings(workspace: Workspace, before: Month) -> list[Holding]:
    holdings = []
    for month in (month for month in workspace.stored_months() if month < before):
        store = workspace.store(month)
        for table in _DEVICE_LEVEL:
            if files := _files_of(store, table):
                rows = sum(manifest.rows(table) for manifest in store.manifests().values())
                holdings.append(Holding(month.key, table, rows, sum(file.stat().st_size for file in files)))
    return holdings


def is_finished(workspace: Workspace, month: Month) -> bool:
    return set(monthly(workspace.steps)) <= set(workspace.store(month).published())


def purge_months(workspace: Workspace, months: Sequence[Month]) -> None:
    """Records first and deletes last, so that an interrupted purge is finished by the next."""
    stores = [workspace.store(month) for month in months]
    with ExitStack() as held:
        for month in sorted(months):
            held.enter_context(workspace.holding(month))
        for store in stores:
            _record_purge(workspace, store)
        try:
            refresh_all_months(workspace)
        finally:
            for file in [file for store in stores for table in _DEVICE_LEVEL for file in _files_of(store, table)]:
                file.unlink()
        for store in stores:
            remove_replaced(workspace, store)


def _record_purge(workspace: Workspace, store: MonthStore) -> None:
    durable.write_text(store.purge_marker, "")
    drop_trial(workspace, store)
    # Results of a later run that did not finish can no longer be completed, so the published ones stand.
    kept = {step: _without_devices(manifest) for step, manifest in (store.published() or store.manifests()).items()}
    if not store.lost_records():
        store.publish(kept if store.published() else store.coherent(kept))
    store.settle(kept)


def _files_of(store: MonthStore, table: str) -> list[Path]:
    """Every file of the table on the disk, whether it is current, replaced, damaged or half written."""
    return list(store.folder.glob(f"*/*/{table}-*"))


def _without_devices(manifest: Manifest) -> Manifest:
    return manifest.model_copy(update={"files": [file for file in manifest.files if file.table not in _DEVICE_LEVEL]})
