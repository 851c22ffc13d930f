"""A folder with odpipeline.toml: its settings, and where everything in it is."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from odpipeline.engine.step import Pipeline, Product, Step
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.settings.loading import SETTINGS_FILE, load_settings
from odpipeline.settings.model import Settings
from odpipeline.sources import finding
from odpipeline.sources.raw_index import RawIndex
from odpipeline.spacetime.months import MONTH_PATTERN, Month
from odpipeline.warehouse.manifest import Manifest
from odpipeline.warehouse.scratch import Scratch
from odpipeline.warehouse.store import MonthStore, check_format

WORKSPACE_VARIABLE = "ODPIPELINE_WORKSPACE"


class Workspace:
    def __init__(
        self,
        root: Path,
        pipeline: Pipeline,
        overrides: Mapping[str, Any] | None = None,
        scratch: Scratch | None = None,
    ) -> None:
        self.root, self.pipeline = root.resolve(), pipeline
        self.as_written = load_settings(self.root / SETTINGS_FILE)
        self.settings = load_settings(self.root / SETTINGS_FILE, overrides) if overrides else self.as_written
        self.data = self.root / "data"
        self.warehouse = self.data / "warehouse"
        self.catalogue = self.data / "catalog.duckdb"
        self.trials = self.data / "trials"
        self.dagster_home = self.root / "dagster_home"
        self.scratch = scratch or Scratch(self.data / ".scratch")
        self.product_store = MonthStore(self.warehouse, "_all_months")
        self.is_publishing_many = False
        self._raw_index_file = self.warehouse / "raw_index.parquet"
        check_format(self.warehouse)

    def reloaded(self, overrides: Mapping[str, Any] | None = None) -> Workspace:
        """The workspace as it is now. It shares this one's scratch folder, and so the raw files parsed so far."""
        workspace = Workspace(self.root, self.pipeline, overrides, self.scratch)
        workspace.is_publishing_many = self.is_publishing_many
        return workspace

    @contextmanager
    def read_only(self) -> Iterator[Workspace]:
        """The workspace as it is now, for looking at. New raw files are indexed in a temporary folder elsewhere."""
        with TemporaryDirectory(prefix="odpipeline-") as elsewhere, Scratch(Path(elsewhere)) as scratch:
            view = Workspace(self.root, self.pipeline, scratch=scratch)
            view._raw_index_file = Path(elsewhere, self._raw_index_file.name)
            if self._raw_index_file.exists():
                shutil.copyfile(self._raw_index_file, view._raw_index_file)
            yield view

    @cached_property
    def steps(self) -> dict[str, Step]:
        return self.pipeline.steps(self.settings)

    @cached_property
    def products(self) -> dict[str, Product]:
        return self.pipeline.products(self.settings)

    @cached_property
    def source_step(self) -> Step:
        """The step that stores a month's rows: the last to read the raw files."""
        return [step for step in self.steps.values() if step.reads_raw][-1]

    def source_manifest(self, month: Month) -> Manifest | None:
        return self.store(month).manifest(self.source_step.name)

    @cached_property
    def trial(self) -> dict[str, Any]:
        """The overrides that change some result. With any, the run is a trial, which is stored and shown apart."""
        if self.settings is self.as_written:
            return {}
        tried, written = self._values(self.settings), self._values(self.as_written)
        changed = {key: value for key, value in tried.items() if written.get(key) != value}
        return changed or dict.fromkeys(sorted(written.keys() - tried.keys()))

    def _values(self, settings: Settings) -> dict[str, Any]:
        return settings.values(
            sorted({key for step in self.pipeline.steps(settings).values() for key in step.settings})
        )

    def store(self, month: Month) -> MonthStore:
        return MonthStore(self.warehouse, month.key, self.trial)

    def delivered(self, month: Month) -> Path:
        """The folder that holds the month's reports/ and exports/, and the catalogue."""
        return self.trials / month.key if self.trial else self.data

    def stored_months(self) -> list[Month]:
        keys = sorted(folder.name for folder in self.warehouse.glob("*/"))
        return [self.settings.month(key) for key in keys if re.fullmatch(MONTH_PATTERN, key)]

    def month(self, key: str) -> Month:
        if not re.fullmatch(MONTH_PATTERN, key):
            raise PipelineError(f"{key!r} is not a month. Write it like 2025-05.")
        return self.settings.month(key)

    def raw_index_as_saved(self) -> RawIndex:
        settings = self.settings
        # The source's pattern may also match the other tables, or our own output.
        tables = (settings.sensors, settings.routes, settings.zones, *settings.variables.values())
        ignored = {self.root / table.path for table in tables if table and table.path}
        ignored |= {self.warehouse, self.data / "exports", self.data / "reports", self.trials, self.dagster_home}
        found = finding.find_files(self.root, settings.source.path, ignored)
        return RawIndex(found, settings.source, settings.timezone, self._raw_index_file, self.scratch.folder)

    @cached_property
    def raw_index(self) -> RawIndex:
        index = self.raw_index_as_saved()
        index.refresh()
        return index

    def digests(self, pattern: str) -> dict[str, str]:
        return finding.digests(self.root, pattern)

    def lock(self, name: str) -> FileLock:
        """A lock across processes, which a thread may take again, and which ends with its process."""
        (self.data / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.data / ".locks" / f"{name}.lock", is_singleton=True)

    @contextmanager
    def holding(self, month: Month) -> Iterator[None]:
        """Makes this process the month's only writer."""
        lock = self.lock(month.key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.warning("Another run is working on %s. Waiting for it to finish.", month.key)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
