"""Serves a workspace's reports and exports on loopback, so that the Dagster UI can link to them."""

import sys
import threading
import zlib
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, override
from urllib.parse import quote

from odpipeline.feedback.errors import PipelineError

HOST = "127.0.0.1"
_SERVED = ("reports", "exports", "trials/*/reports", "trials/*/exports")


def port_of(data: Path) -> int:
    """It follows from the folder, so that a run can record a link before any server has started."""
    return 20_000 + zlib.crc32(bytes(data)) % 10_000


def link_to(data: Path, name: str) -> str:
    return f"http://{HOST}:{port_of(data)}/{quote(name)}"


class _PublishedFiles(SimpleHTTPRequestHandler):
    @override
    def send_head(self) -> Any:
        # Checking the host keeps out web pages that point a name of their own at loopback.
        is_local = self.headers.get("Host", "").partition(":")[0] in (HOST, "localhost")
        path = Path(self.translate_path(self.path)).relative_to(self.directory)
        if is_local and any(path.full_match(served) for folder in _SERVED for served in (folder, f"{folder}/**")):
            return super().send_head()
        return self.send_error(HTTPStatus.NOT_FOUND, "Only /reports/ and /exports/ are served")

    @override
    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    @override
    def log_message(self, format: str, *args: Any) -> None:
        """Requests would only clutter Dagster's log."""


def server_of(data: Path) -> ThreadingHTTPServer:
    try:
        server = ThreadingHTTPServer((HOST, port_of(data)), partial(_PublishedFiles, directory=str(data)))
    except OSError as error:
        raise PipelineError(f"The reports cannot be served on port {port_of(data)}: {error.strerror}.") from None
    print(f"Serving the reports on {link_to(data, 'reports/')}", flush=True)
    return server


if __name__ == "__main__":
    try:
        threading.Thread(target=server_of(Path(sys.argv[1])).serve_forever, daemon=True).start()
    except PipelineError as refusal:
        sys.exit(f"Warning: {refusal}")
    # Standard input is a pipe from the UI's process, so the server ends with it, however that ends.
    sys.stdin.read()
