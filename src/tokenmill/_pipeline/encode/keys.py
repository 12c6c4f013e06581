"""An encoded block's name: a hash of everything that it was made from.

A task that finds a sound file under that name encodes nothing. That one rule gives resuming, safe
retries and the cache. Settings are hashed as whole groups, so that a new one cannot be forgotten.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import jinja2
import msgspec
import tokenizers
from msgspec import structs

from tokenmill._base.core import native
from tokenmill._base.fingerprint import fingerprint
from tokenmill._input import content_hash
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Job


@cache
def code_fingerprint() -> str:
    """Hash our code, since the version number does not change between installs from git."""
    package = Path(__file__).parents[2]
    sources = [file.read_bytes() for file in sorted(package.rglob("*.py"))]
    if native and native.__file__:
        sources.append(Path(native.__file__).read_bytes())
    libraries = [library.__version__ for library in (jinja2, msgspec, tokenizers)]
    return fingerprint(sources, libraries, sys.version_info[:2])


def source_keys(job: Job) -> tuple[str, ...]:
    """For each source, hash all that its blocks depend on, except their data and paths."""
    model = job.model and fingerprint(replace(job.model, name="", concerns=(), carried_settings=""))
    checks = job.uses_core, job.verify
    of_rows = (
        job.hashes_rows,
        job.validation_column,
        job.keep_column,
        job.merges,
        job.drop,
        job.allow,
        job.scores_sequences,
        job.trees,
        job.near_dedupe,
    )
    shared = fingerprint(code_fingerprint(), model, checks, of_rows)
    excluded = fingerprint(job.excluded)
    return tuple(
        fingerprint(
            shared,
            source.templates,
            replace(source.labelling, template=None),
            source.limit,
            source.redacting,
            source.steps and source.steps.key(),
            excluded if job.excluded and not source.is_validation else None,
        )
        for source in job.sources
    )


def block_key(task: BlockTask) -> str:
    """Hash all that a block's file depends on. The task's block must be loaded."""
    schema = task.schema and (
        structs.replace(task.schema, ignored=frozenset()),
        sorted(task.schema.ignored),
    )
    return fingerprint(task.source_key, schema, task.check_first_row, content_hash(task.block))
