"""Fetches and unpacks a file that was found, and gives its text in blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.sources.finding import Found, compression_of, format_of, is_set_aside, is_url, object_store
from odpipeline.warehouse.durable import file_digest

MAX_LINE_BYTES = 1_000_000
_BLOCK_BYTES = 16_000_000
_BYTES_IN_THE_CACHE = 1_000_000
_BLOCK_LINES = 500_000
_MAX_NESTED_ARCHIVES = 3
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}


class UnreadableFileError(PipelineError):
    """What is wrong with a file. The message omits the file's name, which the caller adds."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableFileError as error:
        raise PipelineError(f"{name}: {error}") from None


class Opened(NamedTuple):
    """One table that is ready to be read: a file on this machine, or a member of a zip archive that is."""

    name: str
    path: Path
    member: zipfile.ZipInfo | None = None

    def digest(self) -> str:
        if self.member:
            return f"crc32-{self.member.CRC:08x}-{self.member.file_size}"
        with _damage_explained():
            return file_digest(self.path)

    @contextmanager
    def stream(self) -> Iterator[IO[bytes]]:
        with _damage_explained(), ExitStack() as held:
            if self.member:
                stream = held.enter_context(held.enter_context(zipfile.ZipFile(self.path)).open(self.member))
            else:
                stream = held.enter_context(self.path.open("rb"))
            decompressor = _DECOMPRESSORS.get(compression_of(self.name))
            yield held.enter_context(decompressor(stream)) if decompressor else stream


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except zipfile.BadZipFile:
        raise UnreadableFileError("the zip archive is damaged or cut short.") from None
    except NotImplementedError:
        raise UnreadableFileError("its kind of zip compression is not supported. Unpack it first.") from None
    except (PermissionError, FileNotFoundError) as error:
        raise UnreadableFileError(f"it cannot be opened ({error.strerror}).") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        if getattr(error, "errno", None):
            raise  # The system's own, such as a full disk. gzip and bz2 raise OSError without a number.
        raise UnreadableFileError("the compressed data is damaged or cut short.") from None


@contextmanager
def tables_in(file: Found, members: str | None = None, scratch: Path | None = None) -> Iterator[list[Opened]]:
    """The file itself, or each table in an archive. What has to be copied to be read is removed afterwards."""
    is_archive = format_of(file.name) == "zip"
    if not is_archive and not is_url(file.location):
        yield [Opened(file.name, Path(file.location))]
        return
    with tempfile.TemporaryDirectory(dir=scratch) as temporary:
        path = Path(file.location)
        if is_url(file.location):
            with object_store(file.location) as (store, key):
                store.get_file(key, str(path := Path(temporary, "download")))
        yield _unpacked(file.name, path, members, Path(temporary), 1) if is_archive else [Opened(file.name, path)]


def _unpacked(name: str, path: Path, members: str | None, folder: Path, depth: int) -> list[Opened]:
    if depth > _MAX_NESTED_ARCHIVES:
        raise UnreadableFileError(f"archives may be nested {_MAX_NESTED_ARCHIVES} deep at most.")
    tables = []
    with _damage_explained(), zipfile.ZipFile(path) as archive:
        for member in _chosen(archive, members):
            inner = f"{name}/{member.filename}"
            if member.flag_bits & 1:
                raise UnreadableFileError("the archive has a password. Unpack it first.")
            if format_of(inner) in ("delimited", "json", None):
                tables.append(Opened(inner, path, member))
                continue
            # The other formats are read out of order, which a compressed stream does not allow.
            with archive.open(member) as packed, tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy:
                shutil.copyfileobj(packed, copy)
            if format_of(inner) == "zip":
                tables += _unpacked(inner, Path(copy.name), members, folder, depth + 1)
            else:
                tables.append(Opened(inner, Path(copy.name)))
    return tables


def _chosen(archive: zipfile.ZipFile, pattern: str | None) -> list[zipfile.ZipInfo]:
    """The members that the pattern names. Without one, the tables; or, if there are none, the `.txt` files."""
    visible = {}
    for member in archive.infolist():
        *folders, name = re.split(r"[/\\]", member.filename)
        set_aside = is_set_aside(name, is_folder=False) or any(is_set_aside(part, is_folder=True) for part in folders)
        if name and not set_aside:
            visible[member.filename] = member
    if pattern:
        wanted = f"*/{pattern.removeprefix('**/')}"
        names = [name for name in visible if fnmatch(f"/{name}", wanted) or format_of(name) == "zip"]
    else:
        texts = [name for name in visible if re.search(r"(?i)(^|/)(?!readme|licen[cs]e)[^/]*\.txt$", name)]
        names = [name for name in visible if format_of(name)] or texts
    return [visible[name] for name in sorted(names)]


def text_pieces(table: Opened, encoding: str) -> Iterator[bytes]:
    """The text as UTF-8, without a byte-order mark, in pieces that may end anywhere."""
    with table.stream() as stream, encoding_explained(encoding):
        pieces = iter(lambda: stream.read(_piece_size(stream)), b"")
        if encoding != "utf-8":
            pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding))
        yield next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        yield from pieces


def _piece_size(stream: IO[bytes]) -> int:
    """A plain file is cut at the end of a line, so that no piece has to be copied to make its last line whole."""
    if not isinstance(stream, io.BufferedReader):
        return _BLOCK_BYTES
    return _BLOCK_BYTES + os.pread(stream.fileno(), 2**16, stream.tell() + _BLOCK_BYTES).find(b"\n") + 1


class Block(NamedTuple):
    """Whole lines of UTF-8 that end in `\\n`. Only a file's last line may have no ending."""

    text: bytes
    first_line: int
    lines: int


def blocks(pieces: Iterator[bytes], encoding: str) -> Iterator[Block]:
    """Blocks with a bounded number of bytes and of lines, so that memory is bounded whatever the file holds."""
    line = 1
    for text in _whole_lines(pieces):
        if not text.isascii():
            with encoding_explained(encoding):
                text.decode()
        for part, lines in _with_few_lines(text):
            yield Block(part, line, lines)
            line += lines


@contextmanager
def encoding_explained(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UnreadableFileError(
            f'it is not {encoding} text. Set encoding beside its path, such as encoding = "cp1252" or "utf-16".'
        ) from None


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece, following in pairwise(chain(pieces, [b""])):
        if b"\r" in piece:
            piece = piece.removesuffix(b"\r") if following.startswith(b"\n") else piece
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = piece.rfind(b"\n") + 1 if following else len(piece)
        lines = b"".join((rest, memoryview(piece)[:end])) if rest and end else piece[:end]
        text, rest = (lines, piece[end:]) if end else (b"", rest + piece)
        _refuse_long_lines(text or rest)
        if text:
            yield text


def _refuse_long_lines(text: bytes) -> None:
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        start = text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1
        if not start:
            raise UnreadableFileError(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes.")


def by_line(read: Callable[[bytes], pl.DataFrame], text: bytes) -> pl.DataFrame:
    """What a reader of polars makes of text. A blank line hides a start such as `x^`, which it would take for zlib."""
    return read(b"\n" + text)[1:] if text.startswith(b"x") else read(text)


def lines_of(text: bytes) -> pl.Series:
    return by_line(pl.read_lines, text).to_series()


def occurrences(text: bytes, character: str) -> int:
    """Like `bytes.count`, but several times faster, and other threads run meanwhile."""
    parts = np.array_split(np.frombuffer(text, np.uint8), len(text) // _BYTES_IN_THE_CACHE + 1)
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)


def _with_few_lines(text: bytes) -> Iterator[tuple[bytes, int]]:
    lines = occurrences(text, "\n") + (not text.endswith(b"\n"))
    if lines <= _BLOCK_LINES:
        yield text, lines
        return
    middle = text.rfind(b"\n", 0, len(text) // 2) + 1 or text.index(b"\n") + 1
    yield from _with_few_lines(text[:middle])
    yield from _with_few_lines(text[middle:])
