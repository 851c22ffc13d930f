"""Finds the user's files and opens them as text."""

import glob
import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, TextIO

from odpipeline.feedback.errors import PipelineError

Format = Literal["delimited", "json", "parquet", "xlsx"]

MAX_LINE_CHARACTERS = 1_000_000
_BLOCK_CHARACTERS = 32_000_000
_FORMATS: dict[str, Format] = {
    **dict.fromkeys([".csv", ".tsv"], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".jsonld"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".xlsx": "xlsx",
}


class UnreadableFileError(PipelineError):
    """What is wrong with a file. The message omits the file's name, which the caller adds."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableFileError as error:
        raise PipelineError(f"{name}: {error}") from None


def format_of(path: Path) -> Format:
    return _FORMATS.get(_extension(path), "delimited")


def _extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def find_files(root: Path, pattern: str) -> list[Path]:
    """The files that a path, a glob or a folder stands for, in name order.

    A folder means every table below it. Hidden files, and folders that start with `_`, are passed over.
    """
    pattern = str(Path(pattern).expanduser())
    literal = root / pattern
    if literal.is_file():
        return [literal]
    if literal.is_dir():
        pattern = str(Path(glob.escape(pattern), "**", "*"))
    # Path.glob takes neither absolute patterns nor a literal folder whose name has brackets.
    found = [Path(name) for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    named = set(Path(pattern).parts)
    return sorted(
        root / path
        for path in found
        if (root / path).is_file()
        and (_extension(path) in _FORMATS or not pattern.endswith("*"))
        and not path.name.startswith("~$")
        and not any(part.startswith("_") and part not in named for part in path.parent.parts)
    )


def would_find(root: Path, pattern: str, path: Path) -> bool:
    """Whether a file that does not exist yet would be among those of the pattern."""
    whole = root / Path(pattern).expanduser()
    return whole in path.parents or fnmatch(str(path), str(whole).replace("**/", "*"))


def shown(path: Path, root: Path) -> str:
    """The name under which a file is recorded: relative inside the workspace, so that the workspace can move."""
    return os.fsencode(path.relative_to(root) if path.is_relative_to(root) else path).decode(errors="backslashreplace")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as text:
            yield text
    except UnicodeError:
        raise UnreadableFileError(
            f'it is not {encoding} text. Set encoding beside its path, such as encoding = "cp1252" or "utf-16".'
        ) from None
    except gzip.BadGzipFile, zlib.error, EOFError:
        raise UnreadableFileError("the gzip data is damaged or cut short.") from None
    except (PermissionError, FileNotFoundError) as error:
        raise UnreadableFileError(f"it cannot be opened ({error.strerror}).") from None


def read_line(text: TextIO) -> str:
    line = text.readline(MAX_LINE_CHARACTERS + 1)
    _refuse_long_lines(line)
    return line


def read_block(text: TextIO) -> str:
    """The next few megabytes, in whole lines."""
    block = text.read(_BLOCK_CHARACTERS) + read_line(text)
    _refuse_long_lines(block)
    return block


def _refuse_long_lines(block: str) -> None:
    start = 0
    while len(block) - start > MAX_LINE_CHARACTERS:
        line_end = block.rfind("\n", start, start + MAX_LINE_CHARACTERS + 1)
        if line_end < 0:
            raise UnreadableFileError(f"a line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
        start = line_end + 1
