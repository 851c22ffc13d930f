"""Shows people one generation of each month: in the catalogue, and as reports and exports."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import duckdb
import polars as pl
from filelock import Timeout

from odpipeline.engine import delivery
from odpipeline.engine.failures import storage_faults_explained
from odpipeline.engine.products import Published, refresh_products
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.spacetime.months import Month
from odpipeline.warehouse import catalogue
from odpipeline.warehouse.manifest import Manifest, fingerprint
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.table import Table
from odpipeline.warehouse.tables.every import STORED_TABLES, VIEWS

_RELEASE = version("odpipeline")


def publish(workspace: Workspace, month: Month, *, finished: bool = True, force: bool = False) -> None:
    """Shows the month's latest results. A run that has not `finished` does so only if it got further than the last."""
    store = workspace.store(month)
    with workspace.holding(month), storage_faults_explained(workspace), workspace.lock("catalogue"):
        if workspace.trial:
            _publish_trial(workspace, store)
            return
        is_replaceable = finished and (force or not store.is_purged)
        if is_replaceable or not store.lost_records():
            _publish_month(workspace, store, finished=finished, force=force)
        if not workspace.is_publishing_many:
            refresh_all_months(workspace)
            remove_replaced(workspace, store)


@contextmanager
def publishing_many(workspace: Workspace) -> Iterator[None]:
    """Rebuilds the catalogue and the products once, after all the months that the block publishes."""
    workspace.is_publishing_many = True
    try:
        yield
    finally:
        workspace.is_publishing_many = False
        refresh_all_months(workspace)
        for month in workspace.stored_months():
            with suppress(Timeout), workspace.lock(month.key).acquire(blocking=False):
                remove_replaced(workspace, workspace.store(month))


def _publish_month(workspace: Workspace, store: MonthStore, *, finished: bool, force: bool) -> None:
    before, latest, steps = store.published(), store.manifests(), workspace.steps
    source = latest.get(workspace.source_step.name)
    is_rebuilt = finished and force and source and source != before.get(source.step)
    is_purged = store.is_purged and not is_rebuilt
    if is_purged:
        # A forced run that failed, or was killed, leaves the month as it was.
        studies = {step: found for step, found in latest.items() if step in steps and steps[step].on_demand}
        latest = (before or latest) | studies
    else:
        latest = {step: found for step, found in latest.items() if step in steps}
    current = store.coherent(latest)
    if is_purged:
        current = before | current
    elif not finished and not current.keys() > before.keys() & steps.keys() and not _extends(current, before):
        current = before
    elif workspace.source_step.name in before.keys() - current.keys() and _has_read_raw_files(steps, current, before):
        # The new raw files have not yet been compared with the stored days, and may still be turned down.
        current = before
    if current != before or store.damaged_records():
        workspace.pipeline.before_publishing(store, current)
        store.publish(current)
        drop_trial(workspace, store)
    if is_rebuilt:
        store.purge_marker.unlink(missing_ok=True)
    whole = {step: found for step, found in current.items() if store.is_whole(found)}
    delivery.deliver(store, before, delivery.allowed(workspace, whole), workspace.data)
    store.settle(latest)
    store.set_aside_lost_records()


def _has_read_raw_files(steps: Mapping[str, Step], now: Mapping[str, Manifest], before: Mapping[str, Manifest]) -> bool:
    return any(steps[name].reads_raw and manifest != before.get(name) for name, manifest in now.items())


def _extends(current: Mapping[str, Manifest], before: Mapping[str, Manifest]) -> bool:
    return all(current.get(step) == manifest for step, manifest in before.items())


def _publish_trial(workspace: Workspace, store: MonthStore) -> None:
    current = {step: found for step, found in store.coherent(store.manifests()).items() if step in workspace.steps}
    folder = workspace.trials / store.month
    shutil.rmtree(folder, ignore_errors=True)
    tried = {step: found for step, found in delivery.allowed(workspace, current).items() if found.overrides}
    delivery.deliver(store, {}, tried, folder)
    _build_catalogue(workspace, folder / workspace.catalogue.name, {store: current}, {})
    remove_replaced(workspace, store)


def drop_trial(workspace: Workspace, store: MonthStore) -> None:
    store.drop_trial()
    shutil.rmtree(workspace.trials / store.month, ignore_errors=True)


def published_months(workspace: Workspace) -> dict[MonthStore, dict[str, Manifest]]:
    """The results on show whose files are all there."""
    stores = map(workspace.store, workspace.stored_months())
    shown = {store: {step: one for step, one in store.published().items() if store.is_whole(one)} for store in stores}
    return {store: manifests for store, manifests in shown.items() if manifests}


def refresh_all_months(workspace: Workspace) -> None:
    """Brings what spans the months up to date: the products and the catalogue."""
    with workspace.lock("catalogue"), storage_faults_explained(workspace):
        try:
            if workspace.stored_months():
                refresh_products(workspace, published_months(workspace))
        finally:
            refresh_catalogue(workspace)


def refresh_catalogue(workspace: Workspace) -> None:
    """Also withdraws the reports and exports that reveal more than the settings now allow."""
    with workspace.lock("catalogue"):
        stores = list(map(workspace.store, workspace.stored_months()))
        for store in stores:
            delivery.withdraw(workspace, store)
        published, made = published_months(workspace), workspace.product_store
        products = {name: manifest for name, manifest in made.manifests().items() if made.is_whole(manifest)}
        if stores and _stamps({**published, made: products}) != catalogue.stamps_of(workspace.catalogue):
            try:
                _build_catalogue(workspace, workspace.catalogue, published, products)
            except duckdb.Error, pl.exceptions.PolarsError:
                shown = {**published, made: products}
                if not [one for store in shown for one in shown[store].values() if store.set_aside_damaged(one)]:
                    raise
                refresh_catalogue(workspace)
        made.remove_replaced()


def remove_replaced(workspace: Workspace, store: MonthStore) -> None:
    """Frees the space of replaced results, but for those that a catalogue still reads. The caller holds the month."""
    with workspace.lock("catalogue"):
        store.remove_replaced(keep=catalogue.folders_in_use(workspace.catalogue))


def catalogue_stamp(store: MonthStore, manifests: Mapping[str, Manifest]) -> str:
    """A fingerprint of what the catalogue should show of one store."""
    files = {step: [one.folder, *(file.name for file in one.files)] for step, one in manifests.items()}
    history = sorted(path.name for path in store.history.glob("*.parquet"))
    layout = [(table.name, table.schema.names()) for table in STORED_TABLES]
    return fingerprint([_RELEASE, layout, str(store.folder), files, history])


def _stamps(shown: Published) -> dict[str, str]:
    return {store.month: catalogue_stamp(store, manifests) for store, manifests in shown.items()}


def _build_catalogue(workspace: Workspace, path: Path, published: Published, products: Mapping[str, Manifest]) -> None:
    parts: dict[str, catalogue.Parts] = {table.name: [] for table in STORED_TABLES}
    for store, manifests in published.items():
        for manifest in manifests.values():
            for file in (file for file in manifest.files if file.table in parts):
                parts[str(file.table)].append(catalogue.Part(store.month, store.path(manifest, file), file.rows))
    contents: dict[Table, catalogue.Parts | pl.DataFrame] = {table: parts[table.name] for table in STORED_TABLES}
    for name, product in workspace.products.items():
        for table in product.tables:
            stored = workspace.product_store.scan(products[name], table) if name in products else None
            contents[table] = table.from_rows([]) if stored is None else stored.collect()
    contents |= workspace.pipeline.provenance(published)
    catalogue.build(path, contents, VIEWS, _stamps({**published, workspace.product_store: products}))
