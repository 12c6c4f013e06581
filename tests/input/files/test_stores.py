"""Stores behind a URL: the Hub, served here, and one whose paths have no host, as FTP's."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec
import pytest
from fsspec.implementations.ftp import FTPFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from support.tiny import TINY_MODEL
from tokenmill._config.reading import Reading
from tokenmill._input import find

FILES = {
    "data/train-00000-of-00001.jsonl": b'{"text": "one"}\n{"text": "two"}\n',
    "data/test-00000-of-00001.jsonl": b'{"text": "held out"}\n',
}


class Hub(BaseHTTPRequestHandler):
    """Serves one dataset, me/set."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path).replace("/revision/main", "")
        if (name := path.removeprefix("/datasets/me/set/resolve/main/")) in FILES:
            first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
            self.answer(FILES[name][int(first) : int(last or 1 << 30) + 1])
        elif path == "/api/datasets/me/set":
            self.answer({"id": "me/set", "sha": "0" * 40})
        elif path == "/api/datasets/me/set/tree/main":
            self.answer(self.described(["data"]))
        elif path == "/api/datasets/me/set/tree/main/data":
            self.answer(self.described(FILES))
        else:
            self.answer({}, 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.answer(self.described(p for p in parse_qs(body)["paths"] if p in ("data", *FILES)))

    def described(self, paths):
        kinds = {path: "file" if path in FILES else "directory" for path in paths}
        return [
            {"path": path, "type": kind, "size": len(FILES.get(path, "")), "oid": "1" * 40}
            for path, kind in kinds.items()
        ]

    def answer(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 404:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def check_on_hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    env = {"HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path)}

    def check(*arguments):
        command = [sys.executable, "-m", "tokenmill", "check", "--model", TINY_MODEL, "--json"]
        return subprocess.run(
            [*command, *arguments],
            env=os.environ | env,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    yield check
    server.shutdown()


def test_a_hub_dataset_is_read_by_its_id_and_split(check_on_hub):
    assert "2 splits: test, train" in check_on_hub("me/set").stderr
    ran = check_on_hub("me/set", "--data-split", "train")
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["rows_kept"] == 2


def test_an_id_that_is_nowhere_names_both_places(check_on_hub):
    assert "me/other: no such file or folder, nor a dataset" in check_on_hub("me/other").stderr


class WithHost(MemoryFileSystem):
    protocol = "hosted"
    _strip_protocol = FTPFileSystem._strip_protocol


@pytest.mark.parametrize("given", ["/data", "/data/", "/data/*.jsonl", "/data/**"])
def test_a_folder_or_glob_keeps_its_host(given, monkeypatch):
    monkeypatch.setattr(WithHost, "store", {})
    monkeypatch.setattr(WithHost, "pseudo_dirs", [""])
    fsspec.register_implementation("hosted", WithHost, clobber=True)
    WithHost().pipe("/data/a.jsonl", b"{}")
    [file] = find(f"hosted://me@host:2121{given}", Reading())
    assert file.location == "hosted://me@host:2121/data/a.jsonl"
