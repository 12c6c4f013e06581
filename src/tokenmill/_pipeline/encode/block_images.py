"""Reads each of a block's images once, so that the block's key matches the bytes encoded."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.fingerprint import fingerprint
from tokenmill._output.store import Place
from tokenmill._pipeline.encode.tasks import BlockTask
from tokenmill._pipeline.job import Worker
from tokenmill._tokenizer.images.files import Access, read_image


@dataclass(frozen=True, slots=True)
class BlockImages:
    # Each image is kept here, named by its hash, until the build ends.
    folder: Place
    # By an image's path, URL or bytes: its hash, or why it could not be read.
    hashes: dict[str | bytes, str]
    problems: dict[str | bytes, str]

    def read(self, source: str | bytes) -> tuple[str, bytes]:
        """The image's hash and its bytes. Raises RowError if it could not be read."""
        if source in self.problems:
            raise RowError(self.problems[source])
        return self.hashes[source], (self.folder / self.hashes[source]).read()


def set_images_aside(worker: Worker, task: BlockTask, chats: Iterable[Chat]) -> BlockImages:
    running = worker.job.running
    access = Access(task.image_roots[0], running.allow_outside_images, running.allow_image_urls)
    images = BlockImages(worker.folders.scratch, {}, {})
    for source in dict.fromkeys(source for chat in chats for source in chat.images()):
        if source is None:
            continue
        try:
            content = read_image(source, access)
        except RowError as error:
            images.problems[source] = error.detail
            continue
        images.hashes[source] = hashlib.sha256(content).hexdigest()
        if not (file := images.folder / images.hashes[source]).exists():
            file.write(content)
    return images


def key_with_images(key: str, images: BlockImages, worker: Worker) -> str:
    processor = None
    # A model with no processor is refused only once a row has images to give it.
    with suppress(TokenmillError):
        processor = worker.processor().fingerprint if images.hashes else None
    return fingerprint(key, processor, list(images.hashes.values()), images.problems)
