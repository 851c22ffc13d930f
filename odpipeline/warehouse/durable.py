"""Writes that a crash cannot leave half done."""

import glob
import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write, which takes the place of `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.unfinished")
    try:
        yield unfinished
        flush(unfinished)
        unfinished.replace(path)
        flush(path.parent)
    finally:
        # A writer may keep files of its own beside the one that it was given.
        for leftover in path.parent.glob(f"{glob.escape(unfinished.name)}*"):
            leftover.unlink()


def remove_unfinished(path: Path) -> None:
    """Removes what killed writers of `path` left. The caller holds the lock that its writers take."""
    for leftover in path.parent.glob(f".{path.name}.*.unfinished*"):
        leftover.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as unfinished:
        unfinished.write_text(text, encoding="utf-8")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def known_digest(path: Path) -> str:
    """The file's digest. It is read again only if it was written to since this process last did so."""
    return _digest_at(path, stamp_of(path))


@lru_cache(maxsize=4096)
def _digest_at(path: Path, _stamp: tuple[int, ...]) -> str:
    return file_digest(path)


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is written to or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def size_of(path: Path | str) -> int | None:
    try:
        return os.stat(path).st_size  # noqa: PTH116  (making a Path costs more than the call)
    except FileNotFoundError, NotADirectoryError:
        return None
