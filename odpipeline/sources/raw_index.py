"""Remembers which months each raw file touches, so that a month never costs a parse of the others."""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import polars as pl
from pydantic import BaseModel, ValidationError

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import Progress
from odpipeline.settings.inputs import DateOrder, Source
from odpipeline.sources.files import UnreadableFileError
from odpipeline.sources.staging import MonthContents, date_orders_in, stage_file
from odpipeline.sources.times import DateOrderNeededError
from odpipeline.warehouse import durable

# Raise this when a change to the readers alters what they make of a file.
READER_REVISION = 2
_MAX_FILES_AT_ONCE = 4


class RawFile(BaseModel):
    name: str
    stamp: tuple[int, int, int]
    digest: str
    months: dict[str, MonthContents] = {}
    date_order: DateOrder | None = None
    date_order_is_open: bool = False
    """The file's own dates prove no order, so `date_order` is what the other files prove."""
    fault: str | None = None

    def touches(self, start: datetime, end: datetime) -> bool:
        return any(contents.first < end and contents.last >= start for contents in self.months.values())


def month_in_name(name: str) -> str | None:
    """All that is known of the month of a file that has not been read, or cannot be."""
    found = re.findall(r"(?<!\d)(20\d\d)[-_./]?(0[1-9]|1[0-2])(?:[0-3]\d)?(?!\d)", "/".join(Path(name).parts[-4:]))
    return "-".join(found[-1]) if found else None


class _Saved(BaseModel):
    reading: str
    files: dict[str, RawFile]


def stamp_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class RawIndex:
    """The source's files as they are now. It is only a cache: without it, they are parsed again."""

    def __init__(
        self, paths: dict[str, Path], source: Source, zone: str, saved_at: Path, scratch: Callable[[], Path]
    ) -> None:
        self._source, self._zone, self._saved_at, self._scratch = source, zone, saved_at, scratch
        self._reading = f"{READER_REVISION} {zone} {source.model_dump_json(exclude={'path'})}"
        self.paths = paths
        self._files = self._load()

    def unread(self) -> list[str]:
        """The files that are new or were written to since they were last read."""
        known = self._files
        return [name for name, path in self.paths.items() if name not in known or known[name].stamp != stamp_of(path)]

    def pass_over(self, names: Iterable[str]) -> set[str | None]:
        """Leaves unread files out of this view, and returns the months that they held before or are named for."""
        months: set[str | None] = set()
        for name in names:
            del self.paths[name]
            months |= {month_in_name(name), *(self._files[name].months if name in self._files else [])}
        return months

    def files(self) -> list[RawFile]:
        return [self._files[name] for name in self.paths]

    def refresh(self) -> None:
        before = dict(self._files)
        self._files = {name: file for name, file in before.items() if name in self.paths}
        self._files |= self._each(self._examine, self.unread())
        proven = {file.date_order for file in self.files() if file.date_order and not file.date_order_is_open}
        order = proven.pop() if len(proven) == 1 else None
        waiting = [file.name for file in self.files() if file.date_order_is_open and file.date_order != order]
        self._files |= self._each(lambda name: self._parse(self._files[name], order), waiting)
        if self._files != before:
            durable.write_text(self._saved_at, _Saved(reading=self._reading, files=self._files).model_dump_json())

    def staged(self, files: Iterable[RawFile]) -> list[list[Path]]:
        """The Parquet parts that hold each file's readable rows."""
        files = list(files)
        absent = [file.name for file in files if not self._folder(file).exists()]
        for again in self._each(
            lambda name: self._parse(self._files[name], self._files[name].date_order), absent
        ).values():
            if again != self._files[again.name]:
                shutil.rmtree(self._folder(again), ignore_errors=True)
                raise PipelineError(f"{again.name}: it changed while it was being read. Run again once it is complete.")
        return [sorted(self._folder(file).iterdir()) for file in files]

    def _load(self) -> dict[str, RawFile]:
        try:
            saved = _Saved.model_validate_json(self._saved_at.read_bytes())
        except FileNotFoundError, ValidationError:
            return {}
        return saved.files if saved.reading == self._reading else {}

    def _each(self, work: Callable[[str], RawFile], names: list[str]) -> dict[str, RawFile]:
        progress = Progress("Reading raw files", len(names))
        done: dict[str, RawFile] = {}
        with ThreadPoolExecutor(min(pl.thread_pool_size(), _MAX_FILES_AT_ONCE)) as pool:
            for file in pool.map(work, names):
                done[file.name] = file
                progress.reach(len(done))
        return done

    def _examine(self, name: str) -> RawFile:
        path = self.paths[name]
        stamp = stamp_of(path)
        try:
            file = RawFile(name=name, stamp=stamp, digest=durable.file_digest(path))
        except PermissionError:
            return RawFile(name=name, stamp=stamp, digest="", fault="there is no permission to read it.")
        if name in self._files and self._files[name].digest == file.digest:
            return self._files[name].model_copy(update={"stamp": stamp})
        parsed = self._parse(file, self._source.date_order)
        if parsed.fault != str(DateOrderNeededError()):
            return parsed
        try:
            orders = date_orders_in(path, self._source)
        except UnreadableFileError as error:
            return file.model_copy(update={"fault": str(error)})
        if len(orders) == 1:
            return self._parse(file, orders.pop())
        return parsed.model_copy(update={"date_order_is_open": not orders})

    def _parse(self, file: RawFile, order: DateOrder | None) -> RawFile:
        file = file.model_copy(update={"date_order": order, "months": {}, "fault": None})
        folder = self._folder(file)
        unfinished = folder.with_suffix(".unfinished")
        for leftover in (folder, unfinished):
            shutil.rmtree(leftover, ignore_errors=True)
        unfinished.mkdir()
        try:
            months = stage_file(self.paths[file.name], self._source, self._zone, order, unfinished)
        except UnreadableFileError as error:
            return file.model_copy(update={"fault": str(error)})
        unfinished.rename(folder)
        return file.model_copy(update={"months": months})

    def _folder(self, file: RawFile) -> Path:
        identity = f"{self._reading} {file.name} {file.digest} {file.date_order}"
        return self._scratch() / f"staged-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
