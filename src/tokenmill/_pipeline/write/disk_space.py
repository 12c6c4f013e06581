"""Stops a build early if it plainly will not fit its disks."""

import shutil
from collections import Counter
from collections.abc import Sequence

from tokenmill._base.errors import Interrupted
from tokenmill._config.recipe import Recipe
from tokenmill._output.store import Disk, Folders, Place
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.encode.tasks import BlockPlace
from tokenmill._pipeline.plan.mix import is_mix
from tokenmill._pipeline.sources import SourceFile
from tokenmill._pipeline.storage.summary import Summary
from tokenmill._pipeline.storage.token_files import TOKEN_BYTES

# A token takes at least this much in the output. Parquet may shrink to nearly nothing.
_LEAST_BYTES = {"arrow": 8, "jsonl": 4, "parquet": 0}
_LEAST_ARRAY_BYTES = 2
# To avoid false alarms, assume that unread text gives only half as many tokens per byte as the text
# so far.
_CAUTION = 0.5


class DiskSpace:
    def __init__(
        self, files: Sequence[SourceFile], recipe: Recipe, folders: Folders, writes: bool
    ) -> None:
        self._files, self._folders = files, folders
        is_table = TRAINERS[recipe.trainer].storage == "tables"
        self._written = writes * (
            _LEAST_BYTES[str(recipe.format)] if is_table else _LEAST_ARRAY_BYTES
        )
        self._writes_all = not is_mix(recipe) and not recipe.dedupe
        self._text_left = float(
            sum(found.file.text_size or 0 for found in files if found.file.size)
        )
        self._text_read, self._tokens = 0.0, 0

    def after_block(self, block: BlockPlace, summary: Summary, was_reused: bool) -> None:
        file = self._files[block.files.start].file
        if not file.size or not file.text_size or not block.stored_bytes:
            return
        text = block.stored_bytes * file.text_size / file.size
        self._text_read, self._text_left = self._text_read + text, self._text_left - text
        self._tokens += int(summary.index.lengths.sum() - summary.sharing.shared.sum())
        to_come = max(self._text_left, 0) * min(self._tokens / self._text_read, 0.25) * _CAUTION
        # If this block was already stored, the remaining ones may be too, and need no space.
        work = 0 if was_reused else to_come * TOKEN_BYTES
        output = (self._tokens + to_come) * self._written * self._writes_all
        _refuse_if_over([(self._folders.blocks, work), (self._folders.unfinished, output)])

    def before_writing(self, tokens: int, bucket_tokens: int) -> None:
        folders = self._folders
        buckets, output = bucket_tokens * TOKEN_BYTES, tokens * self._written
        _refuse_if_over([(folders.scratch, buckets), (folders.unfinished, output)])


def _refuse_if_over(needs: Sequence[tuple[Place, float]]) -> None:
    by_disk: Counter[int] = Counter()
    for folder, need in needs:
        if isinstance(folder, Disk):
            disk, free = folder.path.stat().st_dev, shutil.disk_usage(folder.path)
            by_disk[disk] += int(need)
            # Some file systems, such as mounted buckets, report a size of 0.
            if free.total and by_disk[disk] > free.free:
                shown = next(p for p in (folder.path, *folder.path.parents) if p.is_mount())
                raise Interrupted(
                    f"the build needs at least {by_disk[disk] / 1e6:,.1f} MB more on the disk at "
                    f"{shown}, which has {free.free / 1e6:,.1f} MB of space left",
                    "Free some space, or use -o, --work-dir or --cache on another disk. "
                    "--format parquet is the smallest.",
                )
