"""What may happen to a disk, or to a file on it."""

import os
import subprocess
import sys

import pytest


def on_a_small_disk(folder, size, arguments):
    """The command, with a file system of its own at `folder` that no other process sees."""
    mount = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={size} tmpfs "$0" && "$@"']
    if sys.platform != "linux" or subprocess.run([*mount, folder, "true"]).returncode:
        pytest.skip("needs to mount a tmpfs in a namespace")
    return [*mount, folder, *arguments]


def edit_unseen(file, old, new):
    """Keeps the size and the time of the last write."""
    before = file.stat()
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new, 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
