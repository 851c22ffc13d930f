"""A process's temporary folder in a workspace. Its lock tells others whether the process is still alive."""

import shutil
import threading
import uuid
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout


class Scratch:
    """Made on first use, and removed when the outermost `with` block ends."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._depth = 0
        self._lock: FileLock | None = None
        self._making = threading.Lock()
        self._folder = parent

    def folder(self) -> Path:
        with self._making:
            if self._lock is None:
                self._parent.mkdir(parents=True, exist_ok=True)
                self._folder = self._parent / uuid.uuid4().hex
                self._lock = _lock_of(self._folder)
                self._lock.acquire()
                self._folder.mkdir(mode=0o700)
        return self._folder

    def is_alive(self, name: str) -> bool:
        lock = _lock_of(self._parent / name)
        if not Path(lock.lock_file).exists():
            return False
        try:
            with lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    def abandoned(self) -> list[Path]:
        """The folders of processes that were killed."""
        return [folder for folder in self._parent.glob("*/") if not self.is_alive(folder.name)]

    def remove_abandoned(self) -> None:
        for folder in self.abandoned():
            _remove(folder)

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0 and self._lock is not None:
            _remove(self._folder)
            self._lock.release()
            self._lock = None


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), thread_local=False)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
