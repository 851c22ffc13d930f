"""The IO manager that hands our tables to other people's assets."""

import dagster as dg
import polars as pl

from odpipeline.defs.project import PUBLISHED, Project
from odpipeline.defs.runner import RUNNER, Runner
from odpipeline.settings.model import nearest
from odpipeline.warehouse.table import Table

TABLES = "odpipeline_tables"


class StoredTables(dg.IOManager):
    """Loads an asset's main table, or the one that the input's metadata names, with the catalogue's columns.

    An asset gives the rows that it last made, published or not. `published` gives any table as it was published.
    """

    def __init__(self, project: Project, runner: Runner) -> None:
        self._project, self._runner = project, runner

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """There is nothing to do: a step stores its own tables."""

    def load_input(self, context: dg.InputContext) -> pl.DataFrame | pl.LazyFrame:
        asset = context.asset_key.path[-1]
        table = self._table(asset, (context.definition_metadata or {}).get("table"))
        months = [self._scan(asset, table, key) for key in context.asset_partition_keys]
        if context.has_partition_key and len(months) == 1 and months[0] is None:
            raise dg.Failure(
                f"{table.name} is not stored for {context.asset_partition_key}: {asset} has not been materialised, "
                "or its files were purged or damaged. `odpipeline status` says which."
            )
        empty = pl.LazyFrame(schema={"month": pl.String, **table.schema})
        rows = pl.concat([empty, *(month for month in months if month is not None)], how="diagonal_relaxed")
        rows = _as_in_catalogue(table, rows)
        return rows if context.dagster_type.typing_type is pl.LazyFrame else rows.collect()

    def _table(self, asset: str, name: str | None) -> Table:
        steps = self._project.steps
        makers = steps.values() if asset == PUBLISHED else [steps[asset]]
        tables = {table.name: table for step in makers for table in step.tables}
        if not tables:
            raise dg.Failure(f'{asset} is a file, not a table. Depend on it with deps=["{PUBLISHED}"].')
        if name is None and asset != PUBLISHED:
            return next(iter(tables.values()))
        if name not in tables:
            example = f'AssetIn(metadata={{"table": "{nearest(name or "", tables)}"}})'
            raise dg.Failure(f"Name a table of {asset}, as in {example}. It has: {', '.join(tables)}.")
        return tables[name]

    def _scan(self, asset: str, table: Table, month: str) -> pl.LazyFrame | None:
        workspace = self._runner.workspace
        store = workspace.store(workspace.month(month))
        manifests = store.published().values() if asset == PUBLISHED else filter(None, [store.manifest(asset)])
        holding = [manifest for manifest in manifests if store.paths(manifest, table)]
        if not holding or not all(map(store.is_whole, holding)):
            return None
        parts = [store.scan(manifest, table) for manifest in holding]
        return pl.concat(parts, how="diagonal_relaxed").with_columns(month=pl.lit(month))


def tables_io_manager(project: Project) -> dg.IOManagerDefinition:
    @dg.io_manager(required_resource_keys={project.name(RUNNER)}, description="Loads our tables as polars frames.")
    def tables(context: dg.InitResourceContext) -> StoredTables:
        return StoredTables(project, getattr(context.resources, project.name(RUNNER)))

    return tables


def _as_in_catalogue(table: Table, stored: pl.LazyFrame) -> pl.LazyFrame:
    if table.catalogue_select == Table.catalogue_select:
        return stored
    return pl.SQLContext(stored=stored).execute(table.catalogue_select)
