"""Progress of long stages, as log records that the command line and Dagster both display."""

import logging
import time

log = logging.getLogger("odpipeline")

_SECONDS_BETWEEN_REPORTS = 2.0


class Progress:
    """Logs how far a stage is, at most every two seconds, so that quick stages stay silent."""

    def __init__(self, stage: str, total: int | None = None) -> None:
        self._stage = stage
        self._total = total
        self._last_report = time.monotonic()

    def reach(self, done: int) -> None:
        now = time.monotonic()
        if done != self._total and now - self._last_report >= _SECONDS_BETWEEN_REPORTS:
            self._last_report = now
            log.info("%s: %s%s", self._stage, f"{done:,}", f" of {self._total:,}" if self._total else "")
