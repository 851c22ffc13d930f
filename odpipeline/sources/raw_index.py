"""Remembers which months each raw file touches, so that a month never costs a parse of the others."""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import batched
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import Progress, log
from odpipeline.settings.inputs import DateOrder, Source
from odpipeline.sources.broken_files import months_mentioned
from odpipeline.sources.dates import DateOrderNeededError, month_in_name
from odpipeline.sources.finding import Found, Stamp, split_at_archive
from odpipeline.sources.matching import OtherTableError
from odpipeline.sources.opening import Opened, UnreadableFileError, tables_in
from odpipeline.sources.staging import MonthContents, stage_table
from odpipeline.spacetime.clocks import INSTANT
from odpipeline.warehouse import durable
from odpipeline.warehouse.parquet import scan_parquet

# Raise this when a change to the readers alters what they make of a file.
READER_REVISION = 4
_MAX_FILES_AT_ONCE = 4
_FILES_QUEUED = 500
_SECONDS_BETWEEN_SAVES = 60
_STAMP = ("size", "version", "changed_ns")
# A row for each month of each table. Whole records stay JSON until they are asked for, which keeps a large index quick.
_SCHEMA = pl.Schema(
    dict.fromkeys(("found", "name", "digest", "month", "date_order", "others_order", "record"), pl.String())
    | dict.fromkeys((*_STAMP, "rows"), pl.Int64())
    | dict.fromkeys(("first", "last"), INSTANT)
    | dict.fromkeys(("needs_order", "is_suspect"), pl.Boolean())
)


class RawFile(BaseModel):
    """One table of raw rows: a file, or a member of an archive."""

    name: str
    found: str
    """The name of the file that was found: its own, or its archive's."""
    digest: str
    months: dict[str, MonthContents] = {}
    quiet_messages: int = 0
    date_order: DateOrder | None = None
    """The order that its own dates or name settle."""
    needs_order: bool = False
    """Nothing in it settles the order of day and month, so it is read with `others_order`, if the others agree."""
    others_order: DateOrder | None = None
    month_if_year_first: str | None = None
    fault: str | None = None
    months_mentioned: list[str] = []
    """For a file with a fault, the months that it seems to have rows for."""

    def touches(self, start: datetime, end: datetime) -> bool:
        return any(contents.first < end and contents.last >= start for contents in self.months.values())


class RawIndex:
    """The source's files as they are now. It is only a cache: without it, they are parsed again."""

    def __init__(
        self, found: Iterable[Found], source: Source, zone: str, saved_at: Path, scratch: Callable[[], Path]
    ) -> None:
        self._source, self._zone, self._saved_at, self._scratch = source, zone, saved_at, scratch
        self._members = split_at_archive(source.path)[1]
        self._reading = f"{READER_REVISION} {zone} {self._members} {source.model_dump_json(exclude={'path'})}"
        self._found = {file.name: file for file in found}
        saved = self._load()
        listed = {"found": list(self._found)} | {
            key: [file.stamp[at] for file in self._found.values()] for at, key in enumerate(_STAMP)
        }
        listing = pl.DataFrame(listed, schema={key: _SCHEMA[key] for key in listed})
        self._rows = saved.join(listing, on=listing.columns, how="semi", maintain_order="left")
        self._outdated = saved.join(listing, on=listing.columns, how="anti")
        self._unread = listing.join(saved, on=listing.columns, how="anti", maintain_order="left")["found"].to_list()
        self._touching: dict[tuple[datetime, datetime], list[RawFile]] = {}

    def __len__(self) -> int:
        """How many files were found."""
        return len(self._found)

    def present(self, names: Iterable[str]) -> set[str]:
        """Those of these raw files that are there, readable or not. An unreadable archive stands for its members."""
        elsewhere = [name for name in names if name not in self._found]
        broken = tuple(f"{file.name}/" for file in self.suspects() if file.fault) if elsewhere else ()
        members = self._rows["name"].filter(self._rows["name"].is_in(elsewhere))
        return set(names) - set(elsewhere) | set(members) | {name for name in elsewhere if name.startswith(broken)}

    def held(self, digests: Iterable[str]) -> set[str]:
        """Those of these digests that some raw file has."""
        return set(self._rows["digest"].filter(self._rows["digest"].is_in(list(digests))))

    def unread(self) -> dict[str, Stamp]:
        """The files that are new or were written to since they were last read."""
        return {name: self._found[name].stamp for name in self._unread}

    def pass_over(self, names: Iterable[str]) -> set[str | None]:
        """Leaves unread files out of this view, and returns the months that they held before or are named for."""
        names = set(names)
        self._unread = [name for name in self._unread if name not in names]
        for name in names:
            del self._found[name]
        before = self._outdated.filter(pl.col("found").is_in(list(names)))["month"].drop_nulls()
        return {*map(month_in_name, names), *before}

    def files(self) -> list[RawFile]:
        return _records(self._rows)

    def touching(self, start: datetime, end: datetime) -> list[RawFile]:
        """The files with rows in this span, in name order."""
        if (start, end) not in self._touching:
            self._touching[start, end] = _records(self._rows.filter(pl.col("first") < end, pl.col("last") >= start))
        return self._touching[start, end]

    def suspects(self) -> list[RawFile]:
        """The files with a fault, with dates that could have the year first, or with messages but no rows."""
        return _records(self._rows.filter("is_suspect"))

    def months(self) -> pl.DataFrame:
        """For each file and month: the file's `name`, `month`, `rows` and the time of the `last`."""
        return self._rows.select("name", "month", "rows", "last").drop_nulls("month")

    def refresh(self) -> None:
        """Reads the unread files. Progress is saved now and then, so that a long first read is not lost."""
        before = _records(self._outdated.filter(pl.col("found").is_in(self._unread)))
        known = {file.name: file for file in before}
        has_changed = bool(self._unread) or self._outdated.height > 0
        self._update(self._unread, lambda table, found: self._examine(table, found, known.get(table.name)))
        self._unread, self._outdated = [], self._outdated.clear()
        proven = self._rows["date_order"].drop_nulls().unique()
        order = proven[0] if len(proven) == 1 else None
        waiting = self._rows.filter("needs_order", pl.col("others_order").ne_missing(order))["found"].unique().sort()
        if waiting.len():
            known = {file.name: file for file in _records(self._rows.filter(pl.col("found").is_in(waiting.implode())))}

            def with_order(table: Opened, found: str) -> RawFile:
                file = self._examine(table, found, known.get(table.name))
                return self._parse(table, found, order, file.digest) if file.needs_order else file

            self._update(waiting.to_list(), with_order)
        if has_changed or waiting.len():
            self._save()

    def staged(self, files: Iterable[RawFile]) -> list[list[Path]]:
        """The Arrow files that hold each file's usable rows. Each file's are in a folder of their own."""
        files = list(files)
        absent = {file.name: file for file in files if not self._folder(file.name, file.digest).exists()}

        def again(table: Opened, found: str) -> RawFile | None:
            file = absent.get(table.name)
            return file and self._parse(table, found, file.others_order, file.digest)

        archives = list(dict.fromkeys(file.found for file in absent.values()))
        read = {file.name: file for _, tables in self._each(archives, again) for file in tables}
        for name, file in absent.items():
            if read.get(name) != file:
                shutil.rmtree(self._folder(name, file.digest), ignore_errors=True)
                raise PipelineError(f"{name}: it changed while it was being read. Run again once it is complete.")
        return [sorted(self._folder(file.name, file.digest).iterdir()) for file in files]

    def drop_staged(self) -> None:
        """Frees the space of the staged rows. A file that is needed after all is read again."""
        for folder in self._scratch().glob("staged-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def _load(self) -> pl.DataFrame:
        try:
            if pl.read_parquet_metadata(self._saved_at.read_bytes()).get("reading") == self._reading:
                return scan_parquet(self._saved_at).collect()
        except FileNotFoundError, pl.exceptions.PolarsError:
            pass
        return _SCHEMA.to_frame()

    def _save(self) -> None:
        with durable.replacing(self._saved_at) as unfinished:
            self._rows.write_parquet(unfinished, metadata={"reading": self._reading})

    def _update(self, names: list[str], work: Callable[[Opened, str], RawFile]) -> None:
        if not names:
            return
        self._touching.clear()
        self._rows = self._rows.filter(~pl.col("found").is_in(names))
        rows: list[dict[str, object]] = []
        saved_at = time.monotonic()
        for done, (name, files) in enumerate(self._each(names, work), start=1):
            rows += _rows_of(self._found[name], files)
            is_due = time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES
            if is_due or done == len(names):
                self._rows, rows = pl.concat([self._rows, pl.DataFrame(rows, schema=_SCHEMA)]), []
            if is_due:
                self._save()
                saved_at = time.monotonic()

    def _each(
        self, names: list[str], work: Callable[[Opened, str], RawFile | None]
    ) -> Iterator[tuple[str, list[RawFile]]]:
        """What `work` makes of the tables in each of these found files."""

        def tables(name: str) -> tuple[str, list[RawFile]]:
            try:
                with tables_in(self._found[name], self._members, self._scratch()) as opened:
                    return name, [file for table in opened if (file := work(table, name))]
            except UnreadableFileError as error:
                return name, [RawFile(name=name, found=name, digest="", fault=str(error))]

        progress, done = Progress("Reading raw files", len(names)), 0
        with ThreadPoolExecutor(min(pl.thread_pool_size(), _MAX_FILES_AT_ONCE)) as pool:
            for queued in batched(names, _FILES_QUEUED, strict=False):
                for result in pool.map(tables, queued):
                    progress.reach(done := done + 1)
                    yield result

    def _examine(self, table: Opened, found: str, known: RawFile | None) -> RawFile:
        # A damaged member of an archive keeps its digest once it is mended.
        if known and not known.fault and known.digest == table.digest():
            return known
        return self._parse(table, found, None)

    def _parse(self, table: Opened, found: str, others_order: DateOrder | None, digest: str | None = None) -> RawFile:
        file = RawFile(
            name=table.name, found=found, digest="", others_order=others_order, needs_order=others_order is not None
        )
        unfinished = Path(tempfile.mkdtemp(".unfinished", dir=self._scratch()))
        with ThreadPoolExecutor(1) as beside:
            hashed = beside.submit(lambda: digest or table.digest())
            try:
                staged = stage_table(table, self._source, self._zone, unfinished, others_order)
                file = file.model_copy(update=staged._asdict())
            except UnreadableFileError as error:
                file.fault, file.months_mentioned = str(error), months_mentioned(table)
                file.needs_order |= isinstance(error, DateOrderNeededError)
                if isinstance(error, OtherTableError) and table.name != found and not self._members:
                    file.fault = _fault_of_other_member(file)
        file.digest = hashed.result()
        shutil.rmtree(folder := self._folder(table.name, file.digest), ignore_errors=True)
        if file.fault:
            shutil.rmtree(unfinished)
        else:
            unfinished.rename(folder)
        return file

    def _folder(self, name: str, digest: str) -> Path:
        identity = f"{self._reading} {name} {digest}"
        return self._scratch() / f"staged-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"


def _fault_of_other_member(file: RawFile) -> str | None:
    """Publishers pack their list of stations beside the trips. A member that has dates could be trips, though."""
    if file.months_mentioned:
        return f'{file.fault} Or choose the members to read, as in path = "{file.found}/*trips*".'
    log.warning("%s is passed over: it has none of the columns, and no dates.", file.name)
    return None


def _records(rows: pl.DataFrame) -> list[RawFile]:
    records = rows.select("name", "record").drop_nulls().unique("name").sort("name")["record"]
    return [RawFile.model_validate_json(record) for record in records]


def _rows_of(found: Found, files: list[RawFile]) -> Iterator[dict[str, object]]:
    stamp: dict[str, object] = {"found": found.name, **found.stamp._asdict()}
    if not files:
        yield stamp
    for file in files:
        table = stamp | file.model_dump(include={"name", "digest", "date_order", "others_order", "needs_order"})
        table["record"] = file.model_dump_json(exclude_defaults=True)
        table["is_suspect"] = bool(file.fault or file.month_if_year_first or (file.quiet_messages and not file.months))
        for month, contents in file.months.items():
            yield table | {"month": month, "rows": contents.rows, "first": contents.first, "last": contents.last}
        if not file.months:
            yield table
