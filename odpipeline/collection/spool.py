"""Durable JSON Lines files that readers only ever see complete.

Lines go to a file under `_open`, which readers skip. Closing it moves it up into the folder, never to change again.
"""

import os
import secrets
import time
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

from odpipeline.warehouse.durable import flush

OPEN_FOLDER = "_open"
_PERIOD_S = 3600
_IDLE_S = 300
_LARGEST_FILE_BYTES = 256 * 2**20


class Spool:
    """The one writer of a folder. It starts by closing whatever an earlier writer left open."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: FileIO | None = None
        self._durable_bytes = 0
        self._opened_at = self._written_at = 0.0
        create_folder(folder / OPEN_FOLDER)
        for path in sorted((folder / OPEN_FOLDER).glob("*.part")):
            self._publish(path, _bytes_of_whole_lines(path))

    def append(self, lines: list[bytes]) -> None:
        """Returns only once the lines would survive a power cut."""
        self._close_if_due()
        if not lines:
            return
        file = self._file or self._open()
        unwritten = memoryview(b"\n".join(lines) + b"\n")
        while unwritten:
            unwritten = unwritten[file.write(unwritten) :]
        os.fsync(file.fileno())
        self._durable_bytes = file.tell()
        self._written_at = time.time()

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            file.close()
            self._publish(Path(file.name), self._durable_bytes)

    def _close_if_due(self) -> None:
        now = time.time()
        if (
            now // _PERIOD_S != self._opened_at // _PERIOD_S
            or now - self._written_at >= _IDLE_S
            or self._durable_bytes >= _LARGEST_FILE_BYTES
        ):
            self.close()

    def _open(self) -> FileIO:
        self._opened_at = time.time()
        self._durable_bytes = 0
        # The random part keeps names apart even if the clock is set back.
        name = f"{datetime.fromtimestamp(self._opened_at, UTC):%Y-%m-%dT%H%M%SZ}-{secrets.token_hex(4)}.part"
        self._file = FileIO(str(self._folder / OPEN_FOLDER / name), "x")
        flush(self._folder / OPEN_FOLDER)
        return self._file

    def _publish(self, path: Path, whole_bytes: int) -> None:
        """What follows `whole_bytes` was never acknowledged, so the broker will send it again."""
        if whole_bytes == 0:
            path.unlink()
            return
        os.truncate(path, whole_bytes)
        flush(path)
        path.rename(self._folder / path.with_suffix(".jsonl").name)
        flush(self._folder)


def create_folder(folder: Path) -> None:
    """Like `mkdir -p`, and durable: a synced file is still lost if its folder is."""
    if not folder.is_dir():
        create_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        flush(folder.parent)


def _bytes_of_whole_lines(path: Path) -> int:
    whole_bytes = 0
    with path.open("rb") as file:
        for line in file:
            # A kill leaves half a line. A power cut can also leave zeros where a write had not reached the disk.
            if not line.endswith(b"\n") or b"\0" in line:
                break
            whole_bytes += len(line)
    return whole_bytes
