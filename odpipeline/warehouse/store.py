"""One month of the warehouse.

MONTH/STEP/FOLDER/TABLE-0.parquet   written once, in a new folder each time
MONTH/STEP.json                     the manifest; replacing it is the step's one atomic commit
MONTH/_published.json               the manifests that the catalogue presents
MONTH/_NAME.json                    small records, such as why a step last failed
MONTH/_trial/                       the manifests and records of the latest run with overrides
MONTH/_history/                     earlier decision records
MONTH/_purged                       present once the device-level tables have been removed
"""

import shutil
import uuid
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel, RootModel, ValidationError

from odpipeline.feedback.errors import PipelineError
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import Manifest, StoredFile
from odpipeline.warehouse.parquet import scan_parquet
from odpipeline.warehouse.table import Table

FORMAT_VERSION = 1
_PUBLISHED = "_published"
_Manifests = RootModel[dict[str, Manifest]]
_Overrides = RootModel[dict[str, Any]]


def check_format(warehouse: Path) -> None:
    marker = warehouse / "FORMAT"
    if marker.exists() and (found := marker.read_text().strip()).isdigit() and int(found) > FORMAT_VERSION:
        raise PipelineError(
            f"{warehouse} has format version {found}, and this odpipeline reads version {FORMAT_VERSION}. "
            "It was written by a newer release: upgrade odpipeline. Nothing was changed."
        )


class MonthStore:
    """With `trial`, a run's overrides, it commits to the month's trial and reads that before the real results."""

    def __init__(self, warehouse: Path, month: str, trial: Mapping[str, Any] | None = None) -> None:
        self.month = month
        self.folder = warehouse / month
        self.history = self.folder / "_history"
        self.purge_marker = self.folder / "_purged"
        self._trial, self._trial_folder = dict(trial or {}), self.folder / "_trial"

    @property
    def is_purged(self) -> bool:
        return self.purge_marker.exists()

    def record[Model: BaseModel](self, name: str, model: type[Model]) -> Model | None:
        """None if it is missing or damaged."""
        tried = _read(self._trial_folder / f"{name}.json", model) if self._is_trial_stored() else None
        return tried or _read(self.folder / f"{name}.json", model)

    def write_record(self, name: str, record: BaseModel) -> None:
        if not (marker := self.folder.parent / "FORMAT").exists():
            durable.write_text(marker, f"{FORMAT_VERSION}\n")
        if self._trial and not self._is_trial_stored():
            self.drop_trial()
            durable.write_text(self._trial_folder / "_overrides.json", _Overrides(self._trial).model_dump_json())
        durable.write_text(self._own_record(name), record.model_dump_json(indent=1))

    def remove_record(self, name: str) -> None:
        self._own_record(name).unlink(missing_ok=True)

    def _own_record(self, name: str) -> Path:
        return (self._trial_folder if self._trial else self.folder) / f"{name}.json"

    def manifest(self, step: str) -> Manifest | None:
        """The step's latest result. The published copy stands in for a manifest that is damaged or deleted."""
        return self.record(step, Manifest) or self.published().get(step)

    def manifests(self) -> dict[str, Manifest]:
        tried = self.trial_manifests() if self._is_trial_stored() else {}
        return self.published() | _manifests_in(self.folder) | tried

    def commit(self, manifest: Manifest) -> None:
        self.write_record(manifest.step, manifest)

    def settle(self, manifests: Mapping[str, Manifest]) -> None:
        """Makes these the month's latest results, and forgets the other steps."""
        committed = _manifests_in(self.folder)
        for step, manifest in manifests.items():
            if committed.get(step) != manifest:
                self.commit(manifest)
        self.forget(committed.keys() - manifests.keys() - self.published().keys())

    def forget(self, steps: Iterable[str]) -> None:
        for step in steps:
            durable.write_text(self.folder / step / ".forgotten", "")
            self.remove_record(step)

    def published(self) -> dict[str, Manifest]:
        found = _read(self.folder / f"{_PUBLISHED}.json", _Manifests)
        return dict(found.root) if found else {}

    def publish(self, manifests: Mapping[str, Manifest]) -> None:
        self.write_record(_PUBLISHED, _Manifests(dict(manifests)))

    def damaged_records(self) -> list[str]:
        """The names of the manifest files that cannot be read."""
        models: dict[Path, type[BaseModel]] = dict.fromkeys(_manifest_files(self.folder), Manifest)
        models[self.folder / f"{_PUBLISHED}.json"] = _Manifests
        return [path.name for path, model in models.items() if _read(path, model) is None and path.exists()]

    def lost_records(self) -> list[str]:
        """The steps that have stored something, though their manifest and its published copy are damaged or gone."""
        steps = {path.stem for path in _manifest_files(self.folder)}
        if not self.published():
            steps |= {path.parent.name for path in self.folder.glob("[!_.]*/*/")}
        return sorted(steps - self.manifests().keys())

    def set_aside_lost_records(self) -> None:
        """Renames the manifests that nothing can mend, such as a study's. The files that they described stay."""
        readable = self.manifests()
        for path in _manifest_files(self.folder):
            if path.stem not in readable:
                path.replace(path.with_name(f"{path.name}.damaged"))

    def trial_overrides(self) -> dict[str, Any]:
        found = _read(self._trial_folder / "_overrides.json", _Overrides)
        return found.root if found else {}

    def trial_manifests(self) -> dict[str, Manifest]:
        return _manifests_in(self._trial_folder)

    def drop_trial(self) -> None:
        shutil.rmtree(self._trial_folder, ignore_errors=True)

    def _is_trial_stored(self) -> bool:
        return bool(self._trial) and self.trial_overrides() == self._trial

    def new_folder(self, step: str) -> Path:
        folder = self.folder / step / uuid.uuid4().hex[:12]
        folder.mkdir(parents=True)
        return folder

    def path(self, manifest: Manifest, file: StoredFile) -> Path:
        return self.folder.joinpath(manifest.step, manifest.folder, file.name)

    def paths(self, manifest: Manifest, table: Table) -> list[Path]:
        return [self.path(manifest, file) for file in manifest.files if file.table == table.name]

    def scan(self, manifest: Manifest, table: Table) -> pl.LazyFrame:
        """The table's rows, with every column that it has today. An earlier release may have stored fewer."""
        paths = self.paths(manifest, table)
        return table.with_every_column(scan_parquet(paths)) if paths else pl.LazyFrame(schema=table.schema)

    def orphans(self, like: Manifest) -> list[Manifest]:
        """A manifest made up for each other folder of the step, from the tables in it."""
        return [
            like.model_copy(update={"folder": folder.name, "files": list(map(_unrecorded, folder.glob("*.parquet")))})
            for folder in (self.folder / like.step).glob("*/")
            if folder.name != like.folder
        ]

    def is_whole(self, manifest: Manifest) -> bool:
        folder = f"{self.folder}/{manifest.step}/{manifest.folder}"
        return all(durable.size_of(f"{folder}/{file.name}") == file.size for file in manifest.files)

    def set_aside_damaged(self, manifest: Manifest) -> bool:
        """Damage that keeps a file's size shows only in its digest. Renaming the file makes the next run replace it."""
        paths = {self.path(manifest, file): file.digest for file in manifest.files}
        damaged = [path for path, digest in paths.items() if durable.known_digest(path) != digest]
        for path in damaged:
            path.replace(path.with_name(f"{path.name}.damaged"))
        return bool(damaged)

    def coherent(self, manifests: Mapping[str, Manifest]) -> dict[str, Manifest]:
        """Those that are whole and were made from exactly the others here: one generation, with no mix."""
        kept = {step: manifest for step, manifest in manifests.items() if self.is_whole(manifest)}
        while outdated := [step for step, manifest in kept.items() if not _made_from(manifest, kept)]:
            kept = {step: manifest for step, manifest in kept.items() if step not in outdated}
        return kept

    def remove_replaced(self, keep: Collection[str] = ()) -> None:
        """Removes the folders that a readable manifest shows to be replaced, unless their name is in `keep`.

        Without such a manifest, a step's folders may be the only copy of its results, so they all stay.
        """
        if not self.published() and (self.damaged_records() or self.lost_records()):
            return
        committed = _manifests_in(self.folder)
        known = [*committed.values(), *self.published().values(), *self.trial_manifests().values()]
        in_use = {*keep, *(manifest.folder for manifest in known)}
        for step_folder in self.folder.glob("[!_.]*/"):
            forgotten = step_folder / ".forgotten"
            if step_folder.name in committed or forgotten.exists():
                for folder in (folder for folder in step_folder.glob("*/") if folder.name not in in_use):
                    shutil.rmtree(folder)
                if step_folder.name in committed:
                    forgotten.unlink(missing_ok=True)
            if not any(step_folder.glob("*/")):
                shutil.rmtree(step_folder)
        durable.remove_unfinished(self.folder / "*")


def _manifest_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!_.]*.json"), key=str)


def _manifests_in(folder: Path) -> dict[str, Manifest]:
    return {manifest.step: manifest for path in _manifest_files(folder) if (manifest := _read(path, Manifest))}


def _read[Model: BaseModel](path: Path, model: type[Model]) -> Model | None:
    try:
        record = _parsed(path, durable.stamp_of(path), model)
    except FileNotFoundError, ValidationError:
        return None
    return record if isinstance(record, model) else None


@lru_cache(maxsize=4096)
def _parsed(path: Path, _stamp: tuple[int, ...], model: type[BaseModel]) -> BaseModel:
    return model.model_validate_json(path.read_bytes())


def _unrecorded(path: Path) -> StoredFile:
    return StoredFile(name=path.name, size=path.stat().st_size, digest="", table=path.name.rpartition("-")[0])


def _made_from(manifest: Manifest, others: Mapping[str, Manifest]) -> bool:
    return all(step in others and others[step].version == version for step, version in manifest.inputs.upstream.items())
