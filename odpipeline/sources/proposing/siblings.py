"""Widens a proposal from its sample to the files beside it."""

import glob
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from odpipeline.sources.broken_files import months_mentioned
from odpipeline.sources.finding import Found, compression_of, find_files, is_url
from odpipeline.sources.opening import UnreadableFileError, blaming, tables_in
from odpipeline.sources.proposing.columns import Proposal, propose
from odpipeline.sources.proposing.sample import column_names

_FILES_COMPARED = 50
_BYTES_DOWNLOADED = 200_000_000


def propose_for_files_like(root: Path, sample: Found, encoding: str) -> tuple[str, Proposal]:
    """A `path` for the sample and the files of its kind beside it, and a proposal that reads them all."""
    with blaming(sample.name), tables_in(sample) as tables:
        if not tables:
            raise UnreadableFileError("it holds no table.")
        largest = max(tables, key=lambda table: table.member.file_size if table.member else table.path.stat().st_size)
        proposal = propose(largest, encoding)
        header = frozenset(column_names(largest, encoding))
    folder, _, name = sample.name.rpartition("/")
    above, _, own_folder = folder.rpartition("/")
    like = "*" + "".join(Path(name).suffixes[-2 if compression_of(name) else -1 :])
    stem = name.removesuffix(like[1:]).rstrip("0123456789-_. ")
    patterns = [f"{glob.escape(folder)}/{start}{like}" for start in ("", glob.escape(stem))] if folder else []
    lacks_sensor = "sensor" in proposal.not_found and "device" in proposal.columns
    in_folders = f"{glob.escape(above)}/*/{like}"
    # A folder for each sensor, or numbered ones such as a folder for each month.
    is_one_of_many = above and (lacks_sensor or any(map(str.isdigit, own_folder)))
    if is_one_of_many and len({file.name.rpartition("/")[0] for file in find_files(root, in_folders)}) > 1:
        patterns.insert(0, in_folders)
        if lacks_sensor:
            proposal.columns["sensor"] = {"from_path": "{}/*"}
            proposal.doubts["sensor"] = f"no column names it, so it is taken from the folder, here {own_folder}"
    elif lacks_sensor and patterns and (in_name := _differing_part(find_files(root, patterns[0]))):
        proposal.columns["sensor"] = {"from_path": in_name}
        proposal.doubts["sensor"] = "no column names it, so it is taken from the file's name"
    elif lacks_sensor:
        proposal.doubts["sensor"] += '. If the file\'s name has it, write sensor = { from_path = "{}_*.csv" }'
    for pattern in [*patterns, sample.name]:
        others = list(_other_layouts(find_files(root, pattern), header, encoding))
        if all(other and _is_alike(other, proposal) for other in others):
            for other in filter(None, others):
                _merge(other, proposal)
            if patterns and pattern == sample.name:
                proposal.doubts["path"] = "the files beside the sample have other columns, so only it is read"
            return pattern, proposal
    if largest.name != sample.name:
        proposal.doubts["path"] = "the archive's tables differ, so only the largest is read; widen the pattern"
        return f"{sample.name}/{glob.escape(largest.name.rpartition('/')[2])}", proposal
    return sample.name, proposal


def _differing_part(files: list[Found]) -> str | None:
    """A `from_path` for the words in which the files' names differ, dates aside."""
    names = {re.sub(r"20\d\d(?:[-_T]?\d\d){1,6}", "*", file.name.rpartition("/")[2]) for file in files}
    words = [re.split(r"([-_. *])", name) for name in names]
    before, after = _shared_start(words), _shared_start([own[::-1] for own in words])[::-1]
    is_clear = len(names) > 1 and all(len(own) > len(before) + len(after) for own in words)
    return f"{''.join(before)}{{}}{''.join(after)}" if is_clear and not {"{", "}"} & set("".join(names)) else None


def _shared_start(lists: list[list[str]]) -> list[str]:
    return [alike[0] for alike in takewhile(lambda alike: len(set(alike)) == 1, zip(*lists, strict=False))]


def _other_layouts(files: list[Found], header: frozenset[str | int], encoding: str) -> Iterator[Proposal | None]:
    """A proposal for each other header among the files. None stands for a file that cannot be read."""
    seen, downloaded = {header}, 0
    for file in files[:: max(1, len(files) // _FILES_COMPARED)]:
        downloaded += file.stamp.size * is_url(file.location)
        if downloaded > _BYTES_DOWNLOADED:
            return
        try:
            with tables_in(file) as tables:
                for table in tables if file.stamp.size else []:
                    names = frozenset(column_names(table, encoding))
                    # A run passes over an archive's other tables, such as its list of stations.
                    if names not in seen and (table.name == file.name or months_mentioned(table)):
                        seen.add(names)
                        yield propose(table, encoding)
        except UnreadableFileError:
            yield None


def _is_alike(other: Proposal, proposal: Proposal) -> bool:
    from_path = {
        name for name, theirs in proposal.columns.items() if isinstance(theirs, dict) and "from_path" in theirs
    }
    same_settings = all(other.settings.get(key) == proposal.settings.get(key) for key in ("preset", "duration_unit"))
    return other.kind == proposal.kind and same_settings and proposal.columns.keys() - from_path <= other.columns.keys()


def _merge(other: Proposal, proposal: Proposal) -> None:
    for name, ours in proposal.columns.items():
        choices = ours["any_of"] if isinstance(ours, dict) and "any_of" in ours else [ours]
        if name in other.columns and other.columns[name] not in choices:
            # A position fits any file, so names are tried first.
            proposal.columns[name] = {
                "any_of": sorted([*choices, other.columns[name]], key=lambda way: isinstance(way, int))
            }
            proposal.doubts.setdefault(name, "the files name it in different ways")
