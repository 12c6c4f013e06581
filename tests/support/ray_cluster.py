"""A real Ray cluster on loopback: a head that runs no task, and nodes of one core each."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": os.urandom(16).hex(),
    "RAY_USAGE_STATS_ENABLED": "0",
    # With its statistics off, Ray still reports that they are off, unless it has nowhere to.
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_USAGE_STATS_PROMPT_ENABLED": "0",
    # Or else Ray finds its address by a route to a public one, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class Cluster:
    def __init__(self, process):
        self._process = process
        self.address = self._answer()

    def tell(self, order):
        """Either kill, which ends the oldest node with SIGKILL, or add."""
        print(order, file=self._process.stdin, flush=True)
        self._answer()

    def processes(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    def _answer(self):
        return next(line[6:].strip() for line in self._process.stdout if line.startswith("ready "))


@contextmanager
def ray_cluster(nodes=2):
    """Programs that connect to it need ENVIRONMENT too."""
    # A short path, since Ray keeps sockets in it.
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Even with its statistics off, Ray asks the clouds' metadata addresses where it is
        # running, unless this file tells it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        own = {"HOME": home, "RAY_TMPDIR": home, "HF_HUB_OFFLINE": "1"}
        with subprocess.Popen(
            [sys.executable, "-P", __file__, str(nodes)],
            env=os.environ | ENVIRONMENT | own,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield Cluster(process)
            finally:
                leader = psutil.Process(process.pid)
                family = [leader, *leader.children(recursive=True)]
                for member in family:
                    with suppress(psutil.Error):
                        member.kill()
                psutil.wait_procs(family[1:], timeout=1)


def _serve(count):
    from ray import cluster_utils

    node = {"node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20, "num_gpus": 0}
    # A lost node is given up after seconds, not a minute.
    health = {"initial_delay_ms": 0, "period_ms": 1000, "failure_threshold": 5}
    cluster = cluster_utils.Cluster()
    cluster.add_node(
        **node,
        num_cpus=0,
        include_dashboard=False,
        _system_config={f"health_check_{name}": value for name, value in health.items()},
    )
    nodes = [cluster.add_node(**node, num_cpus=1) for _ in range(count)]
    print("ready", cluster.address, flush=True)
    for order in sys.stdin:
        if order.strip() == "kill":
            cluster.remove_node(nodes.pop(0), allow_graceful=False)
        else:
            nodes.append(cluster.add_node(**node, num_cpus=1))
        print("ready", cluster.address, flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
