"""Wraps the model's transformers processor, which decides an image's tokens and pixels."""

import inspect
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.fingerprint import fingerprint
from tokenmill._tokenizer.images.files import decode_image, missing_extra

TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")
_TEXT_INPUTS = ("input_ids", "attention_mask", "labels", *TOKEN_TYPES)


def has_grid(inputs: Iterable[str]) -> bool:
    """Whether one of these model inputs gives each image's rows and columns of patches."""
    return any("grid" in name for name in inputs)


class TextOnlyModel(RowError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "it has an image, and the model has no processor for images",
            "--no-images puts a placeholder there. Or give --model a vision-language model.",
        )


class Processor:
    def __init__(self, name: str, trust_remote_code: bool = False) -> None:
        """`name` is a folder, or a Hub id with its commit."""
        source, _, commit = (name, "", "") if Path(name).exists() else name.partition("@")
        if Path(name).exists() and not any(Path(name).glob("*processor_config.json")):
            raise TextOnlyModel
        try:
            from transformers import AutoProcessor

            self.loaded = AutoProcessor.from_pretrained(
                source, revision=commit or "main", trust_remote_code=trust_remote_code
            )
        except ImportError as error:
            raise missing_extra(error) from None
        except Exception as error:
            raise TokenmillError(
                f"the data has images, and {name} has no processor for them that loads: "
                + " ".join(str(error).split())[:200],
                "Give --model a vision-language model, or leave the images out with --no-images.",
            ) from None
        if not (hasattr(self.loaded, "image_processor") and hasattr(self.loaded, "image_token")):
            raise TextOnlyModel
        self.image_token = str(self.loaded.image_token)
        # True for PaliGemma, whose processor takes the answer apart from the prompt, as `suffix`.
        self.takes_suffix = "suffix" in inspect.signature(self.loaded.__call__).parameters
        self._lock = Lock()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the settings and code. A block's cache key covers the tokenizer already."""
        from importlib.metadata import version

        parts = self.loaded, self.loaded.image_processor
        # Hash the source files too, since a model's custom code has no version number.
        code = [Path(inspect.getfile(type(part))).read_bytes() for part in parts]
        versions = list(map(version, ("transformers", "pillow")))
        with self._lock:
            return fingerprint([part.to_json_string() for part in parts], code, versions)

    def __call__(self, text: str, pictures: list[Any], **options: Any) -> dict[str, Any]:
        # A transformers tokenizer is not thread-safe.
        with self._lock:
            try:
                return dict(self.loaded(text=[text], images=[pictures], **options))
            except Exception as error:
                raise RowError(f"the model's processor refused it: {error}") from None

    def pixels(self, content: bytes) -> dict[str, np.ndarray]:
        """The model's inputs for one image: `pixel_values`, and others such as a grid's size."""
        made = self(self.image_token, [decode_image(content)[0]], return_tensors="np")
        return {key: np.asarray(made[key]) for key in made if key not in _TEXT_INPUTS}
