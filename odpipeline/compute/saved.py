"""Finished fits on disk, from which an interrupted study resumes. They are removed when it ends."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.warehouse import durable
from odpipeline.warehouse.manifest import fingerprint


class SavedFits:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, name: str) -> Path:
        return self._folder / f"{fingerprint(name)}.npy"

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def __getitem__(self, name: str) -> np.ndarray:
        path = self._path(name)
        try:
            return np.load(path)
        except ValueError, EOFError:
            path.unlink()
            raise PipelineError(f"{path} was damaged, and has been removed. Run the study again.") from None

    def __setitem__(self, name: str, array: np.ndarray) -> None:
        with durable.replacing(self._path(name)) as unfinished, unfinished.open("wb") as file:
            np.save(file, array)


@contextmanager
def saved_fits(folder: Path, generation: str) -> Iterator[SavedFits]:
    """Drops the fits of other generations of the inputs, and all of them once the block has succeeded."""
    for outdated in set(folder.glob("*/")) - {folder / generation}:
        shutil.rmtree(outdated)
    if kept := len(list((folder / generation).glob("*.npy"))):
        log.info("Resuming from %s saved results", f"{kept:,}")
    yield SavedFits(folder / generation)
    shutil.rmtree(folder, ignore_errors=True)
