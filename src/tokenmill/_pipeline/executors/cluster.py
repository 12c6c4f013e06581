"""Workers on a Ray cluster. Ray places the tasks, and retries them if a node is lost."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import Any

from tokenmill._base.errors import Interrupted, TokenmillError, UsageError
from tokenmill._pipeline.executors.executor import Executor, State
from tokenmill._pipeline.executors.machine import collect_garbage_rarely

# Keep at least this many tasks waiting, so that an empty autoscaling cluster starts to grow.
_FEWEST_UNDER_WAY = 32
_SECONDS_TO_CONNECT = 10

# Each worker process keeps the state of the latest build here.
_latest: dict[Any, Any] = {}


@contextmanager
def on_ray(
    make_state: Callable[[], State], address: str, workers: int
) -> Iterator[Executor[State]]:
    """Each worker calls `make_state` once. An existing Ray connection is used, and left open."""
    try:
        import ray
        from ray.exceptions import RayError, RayTaskError
    except ImportError:
        raise UsageError("--ray needs Ray", "Install it: pip install 'tokenmill[ray]'") from None
    under_way: set[Any] = set()

    def submit(function: Callable[[State, Any], Any], task: Any) -> Future[Any]:
        # Wrap the reference in a list, or Ray would fetch its value again for every task.
        reference = run.remote([shared], function, task)
        under_way.add(reference)
        future: Future[Any] = reference.future()
        future.add_done_callback(lambda _: under_way.discard(reference))
        return future

    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _connect(address)
        try:
            run, shared = ray.remote(_run), ray.put(make_state)
            cores = int(ray.cluster_resources().get("CPU", 0))
            most = workers or max(3 * cores, _FEWEST_UNDER_WAY)
            yield Executor(submit, most, workers or max(cores, 2), "ray")
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, TokenmillError | OSError):
                raise cause from None
            if isinstance(error, RayTaskError) and not isinstance(cause, ImportError | RayError):
                raise
            raise Interrupted(
                f"a task failed on the Ray cluster: {' '.join(str(cause).split())[:300]}",
                "Every node needs the same tokenmill as this machine. The same command resumes.",
            ) from None
        finally:
            for reference in list(under_way):
                ray.cancel(reference)


def _connect(address: str) -> None:
    import logging
    import socket

    import ray
    from ray.exceptions import RayError

    remedy = "Give --ray the HOST:PORT that `ray start --head` printed, or auto on a node of it."
    host, _, port = address.rpartition("/")[2].rpartition(":")
    # Given "local", Ray would start a cluster of its own.
    if address != "auto" and not port.isdigit():
        raise UsageError(f'"{address}" is not the address of a Ray cluster', remedy)
    try:
        if address != "auto":
            # Ray itself would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ImportError, OverflowError, RayError) as error:
        why = " ".join(str(error).split())[:600]
        raise TokenmillError(
            f"the Ray cluster at {address} cannot be reached: {why}", remedy
        ) from None


def _run(shared: list[Any], function: Callable[[Any, Any], Any], task: Any) -> Any:
    import ray

    [reference] = shared
    if reference.hex() not in _latest:
        _latest.clear()
        collect_garbage_rarely()
        _latest[reference.hex()] = ray.get(reference)()
    return function(_latest[reference.hex()], task)
