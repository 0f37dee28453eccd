"""Serves the reports on loopback, because a browser will not follow a link from Dagster's page to a file."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LOOPBACK = "127.0.0.1"
# Pages alone: the tables beside them hold students' answers.
_REPORT_PATH = re.compile(r"/([\w-]+/\w+\.html)", re.ASCII)


@contextmanager
def serving_reports(root: Path, port: int) -> Iterator[str]:
    """The URL under which `root`'s reports are served, while the block runs."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # A foreign Host is another site that has pointed its name at this machine.
            is_local = self.headers.get("Host", "").partition(":")[0] in (LOOPBACK, "localhost")
            wanted = _REPORT_PATH.fullmatch(self.path)
            if not (is_local and wanted and (root / wanted[1]).is_file()):
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write((root / wanted[1]).read_bytes())

        def log_message(self, format: str, *args: object) -> None:
            """Requests are not worth a line in the terminal."""

    with ThreadingHTTPServer((LOOPBACK, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
