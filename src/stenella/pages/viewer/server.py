"""Serve the page and one results folder's data on the loopback address.

No request names a file: there is a fixed list of assets, and everything else is computed from the results.
"""

import contextlib
import re
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import TypeAdapter, ValidationError

from stenella.errors import StenellaError
from stenella.pages.report.page import STATIC, to_json
from stenella.pages.viewer.app import EDITS, QUESTIONS, App, stamp_of
from stenella.pages.viewer.saving import Saver
from stenella.results.loading import StoredResults

_OWN = Path(__file__).parent / "static"
_ASSETS = {
    "/": _OWN / "index.html",
    **{f"/{name}": STATIC / name for name in ("style.css", "vendor/d3.min.js", "draw.js", "figures.js")},
    **{f"/{path.name}": path for path in _OWN.iterdir() if path.suffix in (".css", ".js")},
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_ROUTES = {
    **{("GET", f"/api/{name}"): name for name in QUESTIONS},
    **{("POST", f"/api/{name}"): name for name in EDITS},
}
_BINARY_TYPES = {"tile": "image/jpeg", "sound": "audio/wav"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, as an SSH tunnel may change it
_BODY, _LONGEST_BODY = TypeAdapter(dict[str, Any]), 100_000


class Viewer:
    """A running viewer. `close()` stops it, as does leaving a `with` block."""

    def __init__(self, results: StoredResults | str | Path, port: int, save: Callable[[Path], None]) -> None:
        self._given = results  # results with no folder of their own last only while they are held
        self._saver = Saver(results.folder if isinstance(results, StoredResults) else Path(results).absolute(), save)
        self._app = App(self._saver)
        self._lock = threading.Lock()
        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", port), lambda *given: _Handler(self._answer, *given))
        except OSError as error:
            raise StenellaError(f"Port {port} can't be used ({error.strerror}). Choose another --port.") from error
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"Viewer({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Serve until Ctrl+C."""
        with contextlib.suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                self._thread.join(0.5)

    def close(self) -> None:
        """Stop serving, and return once the folder's tables hold every edit."""
        self._server.shutdown()
        self._server.server_close()
        self._saver.finish()

    def _answer(self, name: str, arguments: dict[str, Any]) -> Any:
        """Return None if the results have changed under the page, whose whistle numbers are then wrong."""
        with self._lock:
            if stamp_of(self._saver.folder) != self._app.stamp:
                self._app = App(self._saver)
            if arguments.pop("stamp", self._app.stamp) != self._app.stamp:
                return None
            return self._app.answer(name, arguments)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def __init__(self, answer: Callable[[str, dict[str, Any]], Any], *given: Any) -> None:
        self._answer = answer
        with contextlib.suppress(ConnectionError):  # the page has moved on
            super().__init__(*given)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not self._is_own_page():
            self._refuse(HTTPStatus.FORBIDDEN, "The viewer answers only its own page, at 127.0.0.1 or localhost.")
        elif self.command == "GET" and (asset := _ASSETS.get(url.path)):
            self._send(HTTPStatus.OK, f"{_TYPES[asset.suffix]}; charset=utf-8", asset.read_bytes())
        elif name := _ROUTES.get((self.command, url.path)):
            self._compute(name, dict(parse_qsl(url.query, keep_blank_values=True)))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if (
            self.headers.get_content_type() == "application/json"
            and length.isdecimal()
            and int(length) <= _LONGEST_BODY
        ):
            self.do_GET()
        else:
            self._refuse(HTTPStatus.FORBIDDEN, "Only a short JSON body is accepted.")

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the terminal quiet."""

    def _is_own_page(self) -> bool:
        """Keep out other sites' pages, also those whose name has been pointed at this computer."""
        host = self.headers.get("Host", "")
        followed_link = self.path == "/" and self.headers.get("Sec-Fetch-Dest") == "document"
        return (
            bool(_OWN_HOST.fullmatch(host))
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and (self.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none") or followed_link)
        )

    def _compute(self, name: str, arguments: dict[str, Any]) -> None:
        try:
            if self.command == "POST":
                arguments |= _BODY.validate_json(self.rfile.read(int(self.headers["Content-Length"])))
            answer = self._answer(name, arguments)
        except (StenellaError, OSError) as error:
            self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        except ValidationError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        else:
            if answer is None:
                self._refuse(HTTPStatus.CONFLICT, "The results have been written again.")
            elif name in _BINARY_TYPES:
                self._send(HTTPStatus.OK, _BINARY_TYPES[name], answer)
            else:
                self._send(HTTPStatus.OK, "application/json", to_json(answer))

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self.close_connection = True
        self._send(status, "text/plain; charset=utf-8", message.encode(errors="replace"))

    def _send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        closing = {"Connection": "close"} if self.close_connection else {}
        for name, value in {"Content-Type": content_type, "Content-Length": len(body), **_HEADERS, **closing}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
