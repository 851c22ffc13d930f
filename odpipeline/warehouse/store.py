"""One month of the warehouse.

MONTH/STEP/FOLDER/TABLE-0.parquet   written once, in a new folder each time
MONTH/STEP.json                     the manifest; replacing it is the step's one atomic commit
MONTH/_published.json               the manifests that the catalogue presents
MONTH/_history/                     earlier decision records
MONTH/_purged                       present once the device-level tables have been removed
"""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter, ValidationError

from odpipeline.feedback.errors import PipelineError
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import Manifest, StoredFile
from odpipeline.warehouse.parquet import scan_parquet
from odpipeline.warehouse.table import Table

FORMAT_VERSION = 1
_MANIFESTS = TypeAdapter(dict[str, Manifest])


def check_format(warehouse: Path) -> None:
    marker = warehouse / "FORMAT"
    if marker.exists() and (found := marker.read_text().strip()) != str(FORMAT_VERSION):
        raise PipelineError(
            f"{warehouse} has format version {found}, and this odpipeline reads version {FORMAT_VERSION}. "
            "It was written by a newer release: upgrade odpipeline. Nothing was changed."
        )


def write_parquet(rows: pl.DataFrame, path: Path) -> None:
    # Fixed row groups make equal rows give equal bytes, and so an equal data version.
    with path.open("wb") as file:
        rows.rechunk().write_parquet(file, compression="zstd", compression_level=1, row_group_size=500_000)


class MonthStore:
    def __init__(self, warehouse: Path, month: str) -> None:
        self.month = month
        self.folder = warehouse / month
        self.history = self.folder / "_history"
        self.purge_marker = self.folder / "_purged"

    def manifest(self, step: str) -> Manifest | None:
        try:
            return Manifest.model_validate_json((self.folder / f"{step}.json").read_bytes())
        except FileNotFoundError, ValidationError:
            return None

    def manifests(self) -> dict[str, Manifest]:
        found = (self.manifest(path.stem) for path in sorted(self.folder.glob("[!_.]*.json")))
        return {manifest.step: manifest for manifest in found if manifest}

    def path(self, manifest: Manifest, file: StoredFile) -> Path:
        return self.folder / manifest.step / manifest.folder / file.name

    def paths(self, manifest: Manifest, table: Table) -> list[Path]:
        return [self.path(manifest, file) for file in manifest.files if file.table == table.name]

    def scan(self, manifest: Manifest, table: Table) -> pl.LazyFrame:
        paths = self.paths(manifest, table)
        return scan_parquet(paths) if paths else pl.LazyFrame(schema=table.schema)

    def is_whole(self, manifest: Manifest) -> bool:
        paths = ((self.path(manifest, file), file.size) for file in manifest.files)
        return all(path.is_file() and path.stat().st_size == size for path, size in paths)

    def remove_damaged(self, manifest: Manifest) -> bool:
        """Damage that keeps a file's size shows only in its digest. Removing the file makes the next run replace it."""
        paths = {self.path(manifest, file): file.digest for file in manifest.files}
        damaged = [path for path, digest in paths.items() if durable.file_digest(path) != digest]
        for path in damaged:
            path.unlink()
        return bool(damaged)

    def coherent(self, manifests: Mapping[str, Manifest]) -> dict[str, Manifest]:
        """Those that are whole and were made from exactly the others here: one generation, with no mix."""
        kept = {step: manifest for step, manifest in manifests.items() if self.is_whole(manifest)}
        while outdated := [step for step, manifest in kept.items() if not _made_from(manifest, kept)]:
            kept = {step: manifest for step, manifest in kept.items() if step not in outdated}
        return kept

    def commit(self, manifest: Manifest) -> None:
        if not (marker := self.folder.parent / "FORMAT").exists():
            durable.write_text(marker, f"{FORMAT_VERSION}\n")
        durable.write_text(self.folder / f"{manifest.step}.json", manifest.model_dump_json(indent=1))

    def forget(self, steps: Iterable[str]) -> None:
        for step in steps:
            (self.folder / f"{step}.json").unlink(missing_ok=True)

    def published(self) -> dict[str, Manifest]:
        try:
            return _MANIFESTS.validate_json((self.folder / "_published.json").read_bytes())
        except FileNotFoundError, ValidationError:
            return {}

    def publish(self, manifests: Mapping[str, Manifest]) -> None:
        durable.write_text(self.folder / "_published.json", _MANIFESTS.dump_json(dict(manifests)).decode())

    def sweep(self) -> None:
        """Removes the folders that no manifest refers to: replaced results, and what killed runs left."""
        manifests = [*self.manifests().values(), *self.published().values()]
        in_use = {self.folder / manifest.step / manifest.folder for manifest in manifests}
        for step_folder in self.folder.glob("[!_.]*/"):
            for folder in set(step_folder.glob("*/")) - in_use:
                shutil.rmtree(folder)
            if not any(step_folder.iterdir()):
                step_folder.rmdir()
        durable.remove_unfinished(self.folder / "*")


def _made_from(manifest: Manifest, others: Mapping[str, Manifest]) -> bool:
    return all(step in others and others[step].version == version for step, version in manifest.inputs.upstream.items())
