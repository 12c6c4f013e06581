"""Ways to map a function over blocks or shards. They know nothing of what the function does."""

from tokenmill._pipeline.executors.cluster import on_ray
from tokenmill._pipeline.executors.executor import Executor
from tokenmill._pipeline.executors.machine import give_back_memory, workers_that_fit
from tokenmill._pipeline.executors.processes import in_processes
from tokenmill._pipeline.executors.threads import in_threads

__all__ = [
    "Executor",
    "give_back_memory",
    "in_processes",
    "in_threads",
    "on_ray",
    "workers_that_fit",
]
