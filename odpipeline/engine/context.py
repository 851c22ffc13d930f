"""A step or a product at work: what it may read, and where it writes."""

import shutil
from collections import Counter, deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import polars as pl

from odpipeline.engine.result import Result
from odpipeline.engine.step import Check, Consulted, Product, Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.progress import log
from odpipeline.spacetime.months import Month
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import CheckResult, Inputs, Manifest, StoredFile, fingerprint
from odpipeline.warehouse.parquet import write_as_differences, write_compressed
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.table import Table
from odpipeline.warehouse.validation import CheckFailedError, telling_rows, typed, validate

_PARTS_AT_ONCE = 2


class _Output:
    """A new result in a folder of its own. The folder is removed if the `with` block fails."""

    def __init__(self, workspace: Workspace, store: MonthStore, maker: Step | Product) -> None:
        self.workspace, self.settings = workspace, workspace.settings
        self.facts: dict[str, Any] = {}
        self.previews: dict[str, str] = {}
        self.remarks: dict[str, dict[str, Any]] = {}
        self.findings: dict[str, CheckResult] = {}
        self._maker = maker
        self._folder = store.new_folder(maker.name)
        self._parts: dict[str, tuple[str, int]] = {}
        self._validated: dict[Table, Counter[str]] = {}
        self._telling: dict[Table, list[pl.DataFrame]] = {}
        self._writer = ThreadPoolExecutor(_PARTS_AT_ONCE)
        self._writing: deque[Future[None]] = deque()
        self._sealer = ThreadPoolExecutor(1)
        self._sealing: list[Future[None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._writer.shutdown()
        self._sealer.shutdown()
        if failure:
            shutil.rmtree(self._folder)

    def write(self, table: Table, rows: pl.DataFrame) -> None:
        """Adds rows to a table, while the step goes on. Nobody sees them until they are valid and it has succeeded."""
        rows = typed(table, rows)
        nulls = {f"null {one.name}": one.null_count() for one in rows if one.has_nulls()}
        self._validated.setdefault(table, Counter()).update(rows=rows.height, **nulls)
        self._telling.setdefault(table, []).append(telling_rows(table, rows))
        self._finish_writing(leaving=_PARTS_AT_ONCE - 1)
        path = self._new_part(table.name, rows.height)
        self._writing.append(self._writer.submit(self._write_part, table, rows, path))

    def _write_part(self, table: Table, rows: pl.DataFrame, path: Path) -> None:
        required = [column.name for column in table.columns if not column.nullable]
        (write_as_differences if table.device_level else write_compressed)(rows, path, required)
        self._sealing.append(self._sealer.submit(_seal, path))

    def copy(self, result: Result, file: StoredFile) -> None:
        """Takes a stored file into this result as it is."""
        path = self._new_part(file.table, file.rows) if file.table else self.deliverable(file.name)
        shutil.copyfile(result.store.path(result.manifest, file), path)

    def _new_part(self, table: str, rows: int) -> Path:
        name = f"{table}-{sum(owner == table for owner, _ in self._parts.values()):04}.parquet"
        self._parts[name] = (table, rows)
        return self._folder / name

    def _finish_writing(self, leaving: int = 0) -> None:
        while len(self._writing) > leaving:
            self._writing.popleft().result()

    def rows_written(self, table: Table) -> int:
        return sum(rows for owner, rows in self._parts.values() if owner == table.name)

    def deliverable(self, name: str) -> Path:
        """Where to write a file that people should find at data/<name>."""
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name

    def note(self, **facts: Any) -> None:
        """Figures, as JSON values, for the asset's metadata and for later steps."""
        self.facts |= facts

    def check(self, check: Check, passed: bool, description: str) -> None:
        if not passed and not check.warns:
            raise CheckFailedError(
                check.name, f"{self._maker.name} failed its check {check.name}, so nothing was stored: {description}"
            )
        if not passed:
            log.warning("%s", description)
        self.findings[check.name] = CheckResult(passed=passed, description=description)

    def finish(self, inputs: Inputs, run_id: str) -> Manifest:
        """Puts the files on the disk and describes them. A table that was not written gets an empty part."""
        written = {owner for owner, _ in self._parts.values()}
        for table in self._maker.tables:
            if table.name not in written:
                self.write(table, table.from_rows([]))
        for table, parts in self._telling.items():
            validate(table, pl.concat(parts))
        self._finish_writing()
        for sealing in self._sealing:
            sealing.result()
        files = self._stored_files()
        timings = [table.name for table in self._maker.tables if table.measured]
        digests = {file.name: file.digest for file in files if file.table not in timings}
        # Later steps repeat the failed checks, so those count towards the version too.
        failed = {name: check.description for name, check in self.findings.items() if not check.passed}
        return Manifest(
            step=self._maker.name,
            folder=self._folder.name,
            version=fingerprint(digests | failed),
            inputs=inputs,
            files=files,
            facts=self.facts,
            previews=self.previews,
            findings=self.findings | {table.schema_check: _found(tally) for table, tally in self._validated.items()},
            remarks=self.remarks,
            overrides=self.workspace.trial,
            release=version("odpipeline"),
            run_id=run_id,
            computed_at=datetime.now(UTC),
        )

    def _stored_files(self) -> list[StoredFile]:
        files = []
        for path in sorted(self._folder.rglob("*")):
            durable.flush(path)
            if path.is_file():
                name = path.relative_to(self._folder).as_posix()
                owner, rows = self._parts.get(name, (None, 0))
                size, digest = path.stat().st_size, durable.known_digest(path)
                files.append(StoredFile(name=name, size=size, digest=digest, table=owner, rows=rows))
        for folder in (self._folder, self._folder.parent):
            durable.flush(folder)
        return files


def _seal(path: Path) -> None:
    """Waits for the disk and takes the digest while the next part is written."""
    durable.flush(path)
    durable.known_digest(path)


def _found(tally: Counter[str]) -> CheckResult:
    nulls = ", ".join(f"{rows:,} in {name.removeprefix('null ')}" for name, rows in tally.items() if name != "rows")
    return CheckResult(passed=True, description=f"{tally['rows']:,} rows met the schema. Nulls: {nulls or 'none'}.")


class StepContext(_Output):
    """One step at work on one month."""

    def __init__(
        self,
        workspace: Workspace,
        month: Month,
        step: Step,
        upstream: Mapping[str, Result],
        consulted: Mapping[Consulted, Result],
        earlier: Mapping[str, Result],
        kept: Result | None,
    ) -> None:
        super().__init__(workspace, workspace.store(month), step)
        self.month, self.step, self.upstream, self.consulted = month, step, upstream, consulted
        self.earlier, self.kept = earlier, kept
        """`kept` is the step's own stored result, if the month's rows are kept because the raw files lack them."""


class ProductContext(_Output):
    """One product at work on all published months."""

    def __init__(
        self,
        workspace: Workspace,
        product: Product,
        months: Mapping[str, Mapping[str, Result]],
        products: Mapping[str, Result],
    ) -> None:
        super().__init__(workspace, workspace.product_store, product)
        self.months = months
        """By month, in order: those of the steps that it reads which the month has."""
        self.products = products
