"""Old names, until their callers have moved."""

from pathlib import Path

from odpipeline.sources import finding
from odpipeline.sources.finding import shown, would_find  # noqa: F401
from odpipeline.sources.opening import UnreadableFileError, blaming  # noqa: F401


def find_files(root: Path, pattern: str) -> list[Path]:
    return [Path(file.location) for file in finding.find_files(root, pattern)]
