"""A folder with odpipeline.toml: its settings, and where everything in it is."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.settings.loading import SETTINGS_FILE, load_settings
from odpipeline.sources.files import find_files, shown
from odpipeline.sources.raw_index import RawIndex, stamp_of
from odpipeline.sources.small_tables import existing_files
from odpipeline.spacetime.months import MONTH_PATTERN, Month
from odpipeline.warehouse import durable
from odpipeline.warehouse.scratch import Scratch
from odpipeline.warehouse.store import MonthStore, check_format

WORKSPACE_VARIABLE = "ODPIPELINE_WORKSPACE"


class Workspace:
    def __init__(self, root: Path, overrides: Mapping[str, Any] | None = None, scratch: Scratch | None = None) -> None:
        self.root = root.resolve()
        self._as_written = load_settings(self.root / SETTINGS_FILE)
        self.settings = load_settings(self.root / SETTINGS_FILE, overrides) if overrides else self._as_written
        self.data = self.root / "data"
        self.warehouse = self.data / "warehouse"
        self.catalogue = self.data / "catalog.duckdb"
        self.dagster_home = self.root / "dagster_home"
        self.scratch = scratch or Scratch(self.data / ".scratch")
        check_format(self.warehouse)

    @classmethod
    def from_environment(cls) -> Workspace:
        return cls(Path(os.environ.get(WORKSPACE_VARIABLE, ".")))

    def reloaded(self, overrides: Mapping[str, Any] | None = None) -> Workspace:
        """The workspace as it is now. It shares this one's scratch folder, and so the raw files parsed so far."""
        return Workspace(self.root, overrides, self.scratch)

    def overridden(self, keys: Sequence[str]) -> dict[str, Any]:
        """Those of these settings that the run's overrides have changed."""
        written = self._as_written.values(keys)
        return {key: value for key, value in self.settings.values(keys).items() if written.get(key) != value}

    def store(self, month: Month) -> MonthStore:
        return MonthStore(self.warehouse, month.key)

    def stored_months(self) -> list[Month]:
        keys = sorted(folder.name for folder in self.warehouse.glob("*/"))
        return [self.settings.month(key) for key in keys if re.fullmatch(MONTH_PATTERN, key)]

    def month(self, key: str) -> Month:
        if not re.fullmatch(MONTH_PATTERN, key):
            raise PipelineError(f"{key!r} is not a month. Write it like 2025-05.")
        return self.settings.month(key)

    def raw_index_as_saved(self) -> RawIndex:
        settings = self.settings
        saved_at = self.warehouse / "raw_index.json"
        return RawIndex(self._raw_paths(), settings.source, settings.timezone, saved_at, self.scratch.folder)

    def _raw_paths(self) -> dict[str, Path]:
        """The source's pattern may also match the other tables, or our own output."""
        settings = self.settings
        others = [table.path for table in (settings.sensors, settings.routes, *settings.variables.values()) if table]
        described = {self.root / path for path in others}
        ours = {self.warehouse, self.data / "exports", self.dagster_home}
        found = find_files(self.root, settings.source.path)
        return {
            shown(path, self.root): path for path in found if path not in described and ours.isdisjoint(path.parents)
        }

    @cached_property
    def raw_index(self) -> RawIndex:
        index = self.raw_index_as_saved()
        index.refresh()
        return index

    def digests(self, pattern: str) -> dict[str, str]:
        return {shown(path, self.root): _digest(path, stamp_of(path)) for path in existing_files(self.root, pattern)}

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


@lru_cache(maxsize=1024)
def _digest(path: Path, _stamp: tuple[int, int, int]) -> str:
    return durable.file_digest(path)
