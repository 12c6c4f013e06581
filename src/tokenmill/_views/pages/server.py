"""Serves one output's pages to this machine's browser. It reads no path from a request."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from itertools import chain
from select import select
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from tokenmill._base.errors import TokenmillError
from tokenmill._inspect.search import Address, Filters, Search
from tokenmill._views.html import Html, joined, page_around, tag
from tokenmill._views.pages.viewer import Viewer, address_link, link

HOST = "127.0.0.1"
_SCRIPT = (files(__package__) / "keys.js").read_text("utf-8")
_STYLE = (files(__package__) / "viewer.css").read_text("utf-8")
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    f"base-uri 'none'; script-src 'sha256-{_SCRIPT_HASH}'"
)
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# The report links to these, and the viewer has a page for them.
_LISTS = ("/dropped.jsonl", "/dropped_answers.jsonl")


class Server(ThreadingHTTPServer):
    def __init__(self, viewer: Viewer, port: int) -> None:
        self.viewer = viewer
        super().__init__((HOST, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_address[1]}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, *_: Any) -> None:
        """A request's path holds what the user searched for."""

    def do_GET(self) -> None:
        with suppress(ConnectionError):
            # A site whose name was pointed at this machine could otherwise read the data.
            port = self.server.server_address[1]
            if self.headers.get("Host", "").lower() not in (f"{HOST}:{port}", f"localhost:{port}"):
                self._begin(HTTPStatus.FORBIDDEN)
                self.wfile.write(f"Open {self.server.url}".encode())
                return
            try:
                url = urlsplit(self.path)
                self._answer(url.path, dict(parse_qsl(url.query)))
            except (ValueError, msgspec.ValidationError):
                self._error(HTTPStatus.BAD_REQUEST, "This link is not one of the viewer's.")
            except TokenmillError as error:
                self._error(HTTPStatus.NOT_FOUND, str(error))

    def _answer(self, path: str, query: dict[str, str]) -> None:
        viewer, filters = self.server.viewer, msgspec.convert(query, Filters, strict=False)
        address = None
        if "at" in query:
            split, row, number = query["at"].split(":")
            address = Address(split, int(row), int(number))
        if path == "/":
            self._page("Samples", "/", viewer.samples(filters, address))
        elif path == "/sample" and address:
            self._page("Sample", "/", viewer.sample(filters, address, "ids" in query))
        elif path in ("/next", "/previous") and address:
            hits = Search(viewer.built, filters).hits(address, backwards=path == "/previous")
            hit = next(filter(None, self._while_wanted(hits)), None)
            target = address_link("/sample", filters, hit.address if hit else address)
            self._begin(HTTPStatus.FOUND, Location=target + "#found" * bool(filters.q))
        elif path == "/origin":
            place = query.get("place", "")
            if not (found := viewer.built.samples_from(place)):
                raise TokenmillError(f"No sample came from {place}.")
            target = address_link("/sample", filters, Address(*found[0][:3]))
            self._begin(HTTPStatus.FOUND, Location=target)
        elif path == "/dropped":
            self._page("Dropped", path, viewer.dropped(filters, abs(int(query.get("skip", 0)))))
        elif path in _LISTS:
            self._begin(HTTPStatus.FOUND, Location=link("/dropped", filters))
        elif path == "/report.html":
            with viewer.built.reading():
                report = viewer.built.file("report.html").read_bytes()
            self._begin(HTTPStatus.OK)
            self.wfile.write(report)
        else:
            self._error(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _begin(self, status: HTTPStatus, **more: str) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | more).items():
            self.send_header(name, value)
        self.end_headers()

    def _error(self, status: HTTPStatus, text: str) -> None:
        self._page("Error", "", iter([tag("p", "notice", text)]), status)

    def _page(
        self, title: str, tab: str, parts: Iterator[Html], status: HTTPStatus = HTTPStatus.OK
    ) -> None:
        viewer, first = self.server.viewer, next(parts)
        start, end = page_around(f"{title} · {viewer.name} · tokenmill", _POLICY, _STYLE, _SCRIPT)
        self._begin(status)
        try:
            for part in self._while_wanted(
                chain([start + joined([viewer.header(tab), first])], parts)
            ):
                self.wfile.write(part.encode())
        except TokenmillError as error:
            self.wfile.write(tag("p", "notice", str(error)).encode())
        self.wfile.write(end.encode())

    def _while_wanted(self, items: Iterable[Any]) -> Iterator[Any]:
        """End a long search once the browser has gone on to another page."""
        looked = monotonic()
        for item in items:
            yield item
            if monotonic() - looked > 0.25:
                looked = monotonic()
                if select([self.connection], [], [], 0)[0] and not self.connection.recv(1):
                    raise ConnectionAbortedError
