"""Reads the image that a row gives as a path, a URL or bytes, and decodes it with Pillow."""

import base64
import io
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from tokenmill._base.errors import RowError, TokenmillError

MOST_BYTES = 64 << 20
MOST_PIXELS = 64_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_SECONDS_TO_WAIT = 30


class Access(Struct, frozen=True):
    """Where a row may take images from."""

    root: Path | None
    outside: bool
    urls: bool


def missing_extra(error: ImportError) -> TokenmillError:
    cause = " ".join(str(error).split())[:200]
    return TokenmillError(
        f"images need a package that is not installed: {cause}",
        "Install it: pip install 'tokenmill[vision]'",
    )


def read_image(given: str | bytes, access: Access) -> bytes:
    try:
        content = given if isinstance(given, bytes) else _read(given, access)
    except (OSError, ValueError, RuntimeError) as error:
        why = getattr(error, "strerror", None) or error
        raise RowError(
            f"the image {_shown(given)} cannot be read: {why}", "Correct it, or check --image-root."
        ) from None
    if len(content) > MOST_BYTES:
        raise RowError(f"an image is over {MOST_BYTES >> 20} MB", "Scale it down.")
    return content


def _shown(given: str | bytes) -> str:
    """Quote an image's name for a message. A URL's password or query may be a secret."""
    return repr(re.sub(r"(?<=://)[^/]*@|\?.*", "", str(given)[:2000])[:80])


def _read(given: str, access: Access) -> bytes:
    if given.startswith("data:"):
        return base64.b64decode(given.partition(",")[2])
    if "://" in given:
        if not access.urls or not given.startswith(("http://", "https://")):
            raise RowError(
                f"the image {_shown(given)} is a URL",
                "If you trust the data, fetch http and https images with --allow-image-urls.",
            )
        return _fetch(given)
    if access.root is None:
        raise RowError(
            "the rows are not in a local file, so an image's path has no folder to start from",
            "Name that folder with --image-root.",
        )
    path = (access.root / given).resolve()
    if not access.outside and not path.is_relative_to(access.root.resolve()):
        raise RowError(
            f"the image {_shown(given)} is outside {access.root}",
            "Set --image-root, or if you trust the data, add --allow-outside-images.",
        )
    # Reading a pipe or a device might never end.
    if not path.is_file():
        raise ValueError("there is no such file")
    with path.open("rb") as file:
        return file.read(MOST_BYTES + 1)


def _fetch(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_SECONDS_TO_WAIT) as response:
            return bytes(response.read(MOST_BYTES + 1))
    except HTTPException as error:
        raise ValueError(repr(error)) from None


def decode_image(content: bytes) -> tuple[Any, str]:
    """Return the Pillow image, upright and in RGB as transformers loads it, and its file suffix."""
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise missing_extra(error) from None
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height <= MOST_PIXELS:
                return ImageOps.exif_transpose(image).convert("RGB"), str(image.format).lower()
    except Image.DecompressionBombError:
        pass
    # Pillow's decoders raise errors of many types.
    except Exception:
        raise RowError(
            f"an image is damaged, or is none of {', '.join(_FORMATS)}", "Replace it."
        ) from None
    raise RowError(f"an image has over {MOST_PIXELS:,} pixels", "Scale it down.")
