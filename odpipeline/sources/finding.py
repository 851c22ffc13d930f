"""Lists the files that a path stands for, on disk or in an object store, without reading any."""

import glob
import os
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal, NamedTuple

from odpipeline.feedback.errors import PipelineError
from odpipeline.warehouse.durable import known_digest

Format = Literal["delimited", "json", "parquet", "xlsx", "zip"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(["csv", "tsv"], "delimited"),
    **dict.fromkeys(["json", "jsonl", "ndjson", "jsonld"], "json"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    "xlsx": "xlsx",
    "zip": "zip",
}
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
# What object stores call the mark that changes with a file's contents, and the time of that change.
_VERSION_KEYS = ("ETag", "etag", "generation", "md5Hash")
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "created")


class Stamp(NamedTuple):
    """What changes whenever a file is written to."""

    size: int
    version: int
    changed_ns: int


class Found(NamedTuple):
    name: str
    """The name that is recorded and shown: relative inside the workspace, so that the workspace can move."""
    location: str
    """An absolute path or a URL."""
    stamp: Stamp


def format_of(name: str) -> Format | None:
    extension = Path(name.lower().removesuffix(compression := compression_of(name))).suffix[1:]
    # A plain .txt may be a note, but nobody compresses one.
    return "delimited" if compression and extension == "txt" else _FORMATS.get(extension)


def compression_of(name: str) -> str:
    """The suffix that says how a file is compressed, such as `.gz`, or else nothing."""
    return next((suffix for suffix in _COMPRESSIONS if name.lower().endswith(suffix)), "")


def is_url(pattern: str) -> bool:
    return "://" in pattern


def is_set_aside(name: str, *, is_folder: bool) -> bool:
    """Hidden files and folders, a spreadsheet's lock files, and folders whose name starts with `_`."""
    return name.startswith((".", "_") if is_folder else (".", "~$"))


def split_at_archive(pattern: str) -> tuple[str, str | None]:
    """A pattern such as `raw/*.zip/*trips*.csv`, as that of the archives and that of their members."""
    inside = re.fullmatch(r"(.+?\.zip)/(.+)", pattern, re.IGNORECASE)
    return (inside[1], inside[2]) if inside else (pattern, None)


def find_files(root: Path, pattern: str, ignored: Collection[Path] = ()) -> list[Found]:
    """The files of a path, a glob, a folder or a URL, in name order. A folder means every table below it."""
    pattern, _ = split_at_archive(pattern)
    return sorted(_in_store(pattern) if is_url(pattern) else _on_disk(root, pattern, set(map(str, ignored))))


def existing_files(root: Path, pattern: str) -> list[Found]:
    if files := find_files(root, pattern):
        return files
    if not is_url(pattern) and (others := find_files(root, f"{glob.escape(pattern)}/**/*[!.]")):
        raise PipelineError(
            f"No file in {pattern!r} has the extension of a table. To read files like {others[0].name}, "
            f'write path = "{pattern}/**/*{Path(others[0].name).suffix}".'
        )
    where = "" if is_url(pattern) else f" Paths in the settings are relative to {root}."
    raise PipelineError(f"No file matches {pattern!r}.{where}")


def digests(root: Path, pattern: str) -> dict[str, str]:
    """A mark of each file's contents, by name. An object store gives its own, so nothing is downloaded."""
    return {file.name: _digest(file) for file in existing_files(root, pattern)}


def _digest(file: Found) -> str:
    return f"{file.stamp.size}-{file.stamp.version}" if is_url(file.location) else known_digest(Path(file.location))


def would_find(root: Path, pattern: str, path: Path) -> bool:
    """Whether a file that does not exist yet would be among those of the pattern."""
    whole = root / Path(pattern).expanduser()
    return whole in path.parents or fnmatch(str(path), str(whole).replace("**/", "*"))


def shown(path: Path | str, root: Path) -> str:
    """A path as `Found.name` has it."""
    name = str(path).removeprefix(f"{root}/")
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def split_at_wildcard(pattern: str) -> tuple[str, str]:
    """The folder that holds every match, and the pattern below it."""
    parts = pattern.split("/")
    fixed = next((number for number, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    return "/".join(parts[:fixed]), "/".join(parts[fixed:]) or "**"


def _selector(pattern: str) -> re.Pattern[str]:
    """Matches the paths that the pattern takes. One that ends in `*` takes only the formats that we read."""
    compressed = "|".join(map(re.escape, _COMPRESSIONS))
    extension = f"(?:{'|'.join(_FORMATS)})(?:{compressed})?|txt(?:{compressed})"
    table = rf"(?=.*\.(?i:{extension})\Z)" if pattern.endswith("*") else ""
    return re.compile(table + glob.translate(pattern, recursive=True))


def _on_disk(root: Path, pattern: str, ignored: set[str]) -> Iterator[Found]:
    pattern = str(Path(pattern).expanduser())
    base, below = (pattern, "**") if os.path.exists(root / pattern) else split_at_wildcard(pattern)  # noqa: PTH110
    top, selector, named = str(root / base), _selector(below), below.split("/")
    if Path(top).is_file():
        yield from [_found(top, root, Path(top).stat())] if top not in ignored else []
        return
    depth = None if "**" in named else len(named)
    folders = [(top, "", frozenset[str]())] if Path(top).is_dir() else []
    while folders:
        folder, relative, above = folders.pop()
        if (real := os.path.realpath(folder)) in above:
            continue  # a link back to a folder above
        for entry in _entries(folder, root):
            name, is_folder = entry.name, entry.is_dir()
            if entry.path in ignored or (is_set_aside(name, is_folder=is_folder) and name not in named):
                continue
            if is_folder:
                if depth is None or len(above) + 1 < depth:
                    folders.append((entry.path, f"{relative}{name}/", above | {real}))
            elif selector.match(relative + name) and entry.is_file():
                try:
                    yield _found(entry.path, root, entry.stat())
                except FileNotFoundError:
                    continue  # removed since the folder was listed


def _entries(folder: str, root: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except PermissionError:
        if folder.endswith("/lost+found"):
            return []
        raise PipelineError(f"{shown(folder, root)}: there is no permission to list this folder.") from None


def _found(path: str, root: Path, status: os.stat_result) -> Found:
    return Found(shown(path, root), path, Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@contextmanager
def object_store(url: str) -> Iterator[tuple[Any, str]]:
    """The fsspec file system of a URL, and the path in it. Credentials come from the environment."""
    import fsspec

    try:
        yield fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        raise PipelineError(f"{url}: {error}. For s3://, install odpipeline[s3].") from None
    except Exception as error:  # noqa: BLE001  (each store's client has errors of its own, with no common base)
        raise PipelineError(f"{url}: the store cannot be read ({type(error).__name__}: {error}).") from None


def _in_store(url: str) -> Iterator[Found]:
    base, below = split_at_wildcard(url.rstrip("/"))
    selector, named = _selector(below), below.split("/")
    with object_store(base) as (store, top):
        listed = store.find(top, detail=True)
    for path, details in listed.items():
        relative = path.removeprefix(top).lstrip("/")
        *folders, name = relative.split("/")
        set_aside = is_set_aside(name, is_folder=False) or any(
            is_set_aside(folder, is_folder=True) and folder not in named for folder in folders
        )
        if path == top or (selector.match(relative) and not set_aside):
            location = f"{base}/{relative}".removesuffix("/")
            yield Found(location, location, _stamp_in_store(details))


def _stamp_in_store(details: dict[str, Any]) -> Stamp:
    version = next((details[key] for key in (*_VERSION_KEYS, *_TIME_KEYS) if details.get(key)), None)
    changed = next((details[key] for key in _TIME_KEYS if isinstance(details.get(key), datetime | float | int)), 0)
    seconds = changed.timestamp() if isinstance(changed, datetime) else changed
    return Stamp(details["size"] or 0, zlib.crc32(str(version).encode()), int(seconds * 1e9))
