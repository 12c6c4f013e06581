"""A real S3 server, SeaweedFS, that listens on loopback alone."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

BUCKET = "data"
_SERVICES = ("master", "volume", "filer", "s3")


@contextmanager
def s3_server(folder):
    """Yields the server's filesystem, with one bucket. Meanwhile s3:// URLs lead there, in this
    process and in those that it starts."""
    weed = shutil.which("weed")
    if weed is None:
        pytest.skip("needs SeaweedFS's `weed` on PATH (conda-forge: seaweedfs)")
    s3fs = pytest.importorskip("s3fs")
    flags = [f"-{service}.{port}" for service in _SERVICES for port in ("port", "port.grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    command = [
        *(weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"),
        *("-master.electionTimeout=100ms", "-master.heartbeatInterval=20ms"),
        *("-volume.max=32", "-volume.minFreeSpace=0"),
        *("-s3", "-s3.port.iceberg=0"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{ports['-s3.port']}",
        # The server takes these as its one account, and the client then looks for no others.
        "AWS_ACCESS_KEY_ID": "tokenmill",
        "AWS_SECRET_ACCESS_KEY": "only-for-tests",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-credentials"),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"):
            patch.delenv(name, raising=False)
        for name, value in environment.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            _wait_for(ports["-s3.port"], server, folder / "log")
            filesystem = s3fs.S3FileSystem()
            filesystem.mkdir(BUCKET)
            yield filesystem
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            server.kill()
            server.wait()
            # It puts these in /tmp whatever it is told.
            for port in ports.values():
                for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    leftover.unlink()


def names_below(store, folder):
    """SeaweedFS keeps an emptied folder for a while, and s3fs then takes it for a file."""
    store.invalidate_cache()
    prefix = folder.removeprefix("s3://") + "/"
    found = (name.removeprefix(prefix) for name in store.find(folder) if name.startswith(prefix))
    return [name for name in found if name and not name.endswith("/")]


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def _wait_for(port, server, log):
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail(f"the S3 server did not start:\n{log.read_text()[-2000:]}")
