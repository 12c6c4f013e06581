"""Reads each of a block's images once, so that the block's key matches the bytes encoded."""

import hashlib
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.fingerprint import fingerprint
from tokenmill._labelling.images import chats_with_images
from tokenmill._output.store import Place
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.prepare.rows import Prepared
from tokenmill._tokenizer.images.files import Access, read_image


class _Found(NamedTuple):
    """These map an image's path, URL or bytes to its hash, or to why it could not be read."""

    hashes: dict[str | bytes, str]
    problems: dict[str | bytes, str]


class BlockImages(Struct, frozen=True):
    # Each image is kept here, named by its hash, until the build ends.
    folder: Place
    # A bundle's files may be in several folders, where the same path names different images.
    by_root: dict[Path | None, _Found]
    root_of_row: dict[int, Path | None]

    def read(self, row: int, source: str | bytes) -> tuple[str, bytes]:
        """Return the image's hash and its bytes. Raise RowError if it could not be read."""
        hashes, problems = self.by_root[self.root_of_row[row]]
        if source in problems:
            raise RowError(problems[source])
        return hashes[source], (self.folder / hashes[source]).read()

    def hashes_of(self, row: int) -> Mapping[str | bytes, str]:
        return self.by_root[self.root_of_row[row]].hashes if row in self.root_of_row else {}


def set_images_aside(worker: Worker, task: BlockTask, rows: Prepared) -> BlockImages | None:
    """The images of a dropped row are read too, since another row may repeat its answers."""
    parsed, chats = rows.parsed, chats_with_images(rows.every_record)
    if not chats:
        return None
    running, images = worker.job.running, BlockImages(worker.folders.scratch, {}, {})
    for row, chat in chats.items():
        root = task.image_roots[bisect_right(parsed.file_starts, parsed.lines[row]) - 1]
        images.root_of_row[row] = root
        hashes, problems = images.by_root.setdefault(root, _Found({}, {}))
        access = Access(root, running.allow_outside_images, running.allow_image_urls)
        for source in chat.images():
            if source is None or source in hashes or source in problems:
                continue
            try:
                content = read_image(source, access)
            except RowError as error:
                problems[source] = error.detail
                continue
            hashes[source] = hashlib.sha256(content).hexdigest()
            if not (file := images.folder / hashes[source]).exists():
                file.write(content)
    return images


def key_with_images(key: str, images: BlockImages, worker: Worker) -> str:
    found = [(list(hashes.values()), problems) for hashes, problems in images.by_root.values()]
    processor = None
    # A model with no processor is refused only once a row has images to give it.
    with suppress(TokenmillError):
        if worker.job.model and any(hashes for hashes, _ in found):
            processor = worker.processor().fingerprint
    # Rows are given their root's number, since moving a folder must not change the key.
    numbers = {root: number for number, root in enumerate(images.by_root)}
    return fingerprint(key, processor, found, [numbers[r] for r in images.root_of_row.values()])
