"""Copies reports and exports to where people find them, and takes back those that reveal more than is now allowed."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.progress import log
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import Manifest, StoredFile
from odpipeline.warehouse.store import MonthStore


def too_revealing(workspace: Workspace, manifests: Mapping[str, Manifest]) -> set[str]:
    """The results that were made under a lower privacy threshold than the settings file's, or from such results."""
    least = workspace.as_written.privacy.min_devices
    found = {step for step, made in manifests.items() if made.inputs.settings.get("privacy.min_devices", least) < least}
    while more := {step for step, made in manifests.items() if found & set(made.inputs.upstream)} - found:
        found |= more
    return found


def allowed(workspace: Workspace, manifests: Mapping[str, Manifest]) -> dict[str, Manifest]:
    withheld = too_revealing(workspace, manifests)
    return {step: manifest for step, manifest in manifests.items() if step not in withheld}


def undelivered(store: MonthStore, manifests: Iterable[Manifest], folder: Path) -> dict[Path, Path]:
    """Each copy that is missing or altered, with the stored file that it should equal."""
    return {
        folder / file.name: store.path(manifest, file)
        for manifest in manifests
        for file in manifest.deliverables
        if not _is_copy(folder / file.name, store.path(manifest, file), file)
    }


def _is_copy(path: Path, stored: Path, file: StoredFile) -> bool:
    if not path.is_file() or path.stat().st_size != file.size:
        return False
    is_untouched = stored.is_file() and path.stat().st_mtime_ns == stored.stat().st_mtime_ns
    return is_untouched or durable.known_digest(path) == file.digest


def deliver(store: MonthStore, before: Mapping[str, Manifest], now: Mapping[str, Manifest], folder: Path) -> None:
    """Also removes the files that a step used to make and no longer does."""
    for path, stored in undelivered(store, now.values(), folder).items():
        durable.remove_unfinished(path)
        with durable.replacing(path) as unfinished:
            shutil.copy2(stored, unfinished)
    for step in before.keys() & now.keys():
        for path in set(copies([before[step]], folder)) - set(copies([now[step]], folder)):
            path.unlink(missing_ok=True)


def copies(manifests: Iterable[Manifest], folder: Path) -> Iterator[Path]:
    return (folder / file.name for manifest in manifests for file in manifest.deliverables)


def to_withdraw(workspace: Workspace, store: MonthStore) -> list[Path]:
    """A month's delivered files that reveal too much. The warehouse keeps them, in case the threshold is lowered."""
    shown = store.manifests() | store.published()
    trial = store.trial_manifests()
    paths = [
        *copies((shown[step] for step in too_revealing(workspace, shown)), workspace.data),
        *copies((trial[step] for step in too_revealing(workspace, trial)), workspace.trials / store.month),
    ]
    return sorted(path for path in paths if path.exists())


def withdraw(workspace: Workspace, store: MonthStore) -> None:
    if paths := to_withdraw(workspace, store):
        for path in paths:
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
        log.warning(
            "%s: its report and exports were removed, because they were made with a lower min_devices.", store.month
        )
