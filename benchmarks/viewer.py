"""How soon `tokenmill view` answers on a large build, and its memory after each request."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

from families import family
from measure import MemoryWatch, measure, table

REQUESTS = {
    "The first page": "/",
    "A sample": "/sample?at=train:0:1",
    "A common phrase": "/?q=traceback",
    "A rare phrase": "/?q=deadlock",
    "A phrase that is nowhere": "/?q=no+sample+has+this+phrase",
}


def timed(host: str, path: str) -> list[str]:
    """Return the seconds until the first sample is shown, and until the page ends."""
    started, first, connection = time.perf_counter(), "", HTTPConnection(host)
    connection.request("GET", path)
    with connection.getresponse() as response:
        while piece := response.read1():
            if not first and re.search(b'class="(preview|passage)"', piece):
                first = f"{time.perf_counter() - started:.2f}"
    return [first, f"{time.perf_counter() - started:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="a folder of agent traces")
    traces, command = parser.parse_args().traces, [sys.executable, "-m", "tokenmill"]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--history", "split", "--max-length", "32768", "--pack", "--json"]
        build = [*command, "build", traces, "--model", family("qwen3").folder, *options]
        print(f"{measure([*build, '-o', f'{folder}/out']).result['tokens']:,} tokens")
        started, view = time.perf_counter(), [*command, "view", f"{folder}/out", "--no-browser"]
        with subprocess.Popen(view, stdout=subprocess.PIPE) as server, MemoryWatch(server.pid) as m:
            try:
                host = re.search(rb"http://([^/]+)", server.stdout.readline())[1].decode()
                rows = [["Starting", "", f"{time.perf_counter() - started:.2f}", ""]]
                for name, path in REQUESTS.items():
                    rows.append([name, *timed(host, path), f"{m.peak_bytes / 1e6:.0f}"])
            finally:
                server.terminate()
    print(table(["Request", "First sample, s", "Whole page, s", "Peak MB so far"], rows))


if __name__ == "__main__":
    main()
