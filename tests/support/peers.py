"""Other tools whose pins clash with ours. Each is installed in a folder of its own.

That folder goes first on the path of a separate process, so what it lacks, torch above all, comes
from our environment and is not installed twice.
"""

import hashlib
import os
import subprocess
import sys
import tempfile

from support.real_models import CACHE


def peer_environment(name, requirements):
    """The environment variables for a process that imports these packages.

    No dependency is installed, so `requirements` pins every package that ours lack or contradict.
    """
    digest = hashlib.sha256(repr((sys.version_info[:2], requirements)).encode()).hexdigest()[:10]
    folder = CACHE / f"peer-{name}-{digest}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = tempfile.mkdtemp(dir=CACHE)
        options = ["-q", "--no-deps", "--no-compile", "--target", unfinished]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, *requirements], check=True
        )
        os.replace(unfinished, folder)  # noqa: PTH105
    return {**os.environ, "PYTHONPATH": str(folder)}
