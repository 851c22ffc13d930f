"""A step's stored result, as later steps read it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from odpipeline.warehouse.manifest import Manifest
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.table import Table


@dataclass(frozen=True)
class Result:
    store: MonthStore
    manifest: Manifest

    @property
    def facts(self) -> dict[str, Any]:
        return self.manifest.facts

    def paths(self, table: Table) -> list[Path]:
        return self.store.paths(self.manifest, table)

    def scan(self, table: Table) -> pl.LazyFrame:
        return self.store.scan(self.manifest, table)

    def read(self, table: Table, *columns: str) -> pl.DataFrame:
        return self.scan(table).select(columns or pl.all()).collect()
