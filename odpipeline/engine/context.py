"""One step at work on one month: what it may read, and where it writes."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import duckdb
import polars as pl

from odpipeline.engine.step import Check, Consulted, Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.spacetime.months import Month
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import CheckResult, Manifest, StoredFile
from odpipeline.warehouse.sql import spilling_database
from odpipeline.warehouse.store import MonthStore, write_parquet
from odpipeline.warehouse.table import Table
from odpipeline.warehouse.validation import validated


@dataclass(frozen=True)
class Result:
    """A step's stored result for one month."""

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


class StepContext:
    def __init__(
        self,
        workspace: Workspace,
        month: Month,
        step: Step,
        folder: Path,
        upstream: Mapping[str, Result],
        consulted: Mapping[Consulted, Result],
    ) -> None:
        self.workspace, self.settings, self.month, self.step = workspace, workspace.settings, month, step
        self.upstream = upstream
        self.consulted = consulted
        self.facts: dict[str, Any] = {}
        self.previews: dict[str, str] = {}
        self.remarks: dict[str, dict[str, Any]] = {}
        self.findings: dict[str, CheckResult] = {}
        self._folder = folder
        self._parts: dict[str, tuple[str, int]] = {}
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.shutdown()

    def write(self, table: Table, rows: pl.DataFrame) -> None:
        """Validates rows and adds them to a table, while the step goes on. Nobody sees them until it has succeeded."""
        self._finish_writing()
        name = f"{table.name}-{sum(owner == table.name for owner, _ in self._parts.values()):04}.parquet"
        self._parts[name] = (table.name, rows.height)
        self._writing = self._writer.submit(lambda: write_parquet(validated(table, rows), self._folder / name))

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def rows_written(self, table: Table) -> int:
        return sum(rows for owner, rows in self._parts.values() if owner == table.name)

    def database(self) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        """For sorts that may not fit in memory."""
        return spilling_database(self.workspace.scratch.folder(), self.settings.compute.ingest_memory_gb)

    def deliverable(self, name: str) -> Path:
        """Where to write a file that people should find at data/<name>."""
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name

    def note(self, **facts: Any) -> None:
        """Figures, as JSON values, for the asset's metadata and for later steps."""
        self.facts |= facts

    def check(self, check: Check, passed: bool, description: str) -> None:
        if not passed and not check.warns:
            raise PipelineError(f"{self.step.name} failed its check {check.name}, so nothing was stored: {description}")
        if not passed:
            log.warning("%s", description)
        self.findings[check.name] = CheckResult(passed=passed, description=description)

    def stored_files(self) -> list[StoredFile]:
        """Completes the step's files, giving each table it did not write an empty part, and puts them on the disk."""
        for table in self.step.tables:
            if not any(owner == table.name for owner, _ in self._parts.values()):
                self.write(table, table.from_rows([]))
        self._finish_writing()
        files = []
        for path in sorted(self._folder.rglob("*")):
            durable.flush(path)
            if path.is_file():
                name = path.relative_to(self._folder).as_posix()
                owner, rows = self._parts.get(name, (None, 0))
                size, digest = path.stat().st_size, durable.file_digest(path)
                files.append(StoredFile(name=name, size=size, digest=digest, table=owner, rows=rows))
        for folder in (self._folder, self._folder.parent):
            durable.flush(folder)
        return files
