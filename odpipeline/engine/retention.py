"""Removes the device-level tables of old months. What was computed from them stays, and stays up to date."""

import shutil
from pathlib import Path
from typing import NamedTuple

from odpipeline.engine.publishing import refresh_catalogue, remove_replaced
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


def purge(workspace: Workspace, month: Month) -> None:
    """Records first and deletes last, so that an interrupted purge is finished by the next."""
    store = workspace.store(month)
    with workspace.holding(month), workspace.lock("catalogue"):
        durable.write_text(store.purge_marker, "")
        store.drop_trial()
        shutil.rmtree(workspace.trials / month.key, ignore_errors=True)
        # Results of a later run that did not finish can no longer be completed, so the published ones stand.
        kept = {step: _without_devices(manifest) for step, manifest in (store.published() or store.manifests()).items()}
        if not store.lost_records():
            store.publish(store.coherent(kept))
        store.settle(kept)
        try:
            refresh_catalogue(workspace)
        finally:
            for table in _DEVICE_LEVEL:
                for file in _files_of(store, table):
                    file.unlink()
        remove_replaced(workspace, store)
    workspace.scratch.remove_abandoned()


def _files_of(store: MonthStore, table: str) -> list[Path]:
    """Every file of the table on the disk, whether it is current, replaced, damaged or half written."""
    return list(store.folder.glob(f"*/*/{table}-*"))


def _without_devices(manifest: Manifest) -> Manifest:
    return manifest.model_copy(update={"files": [file for file in manifest.files if file.table not in _DEVICE_LEVEL]})
