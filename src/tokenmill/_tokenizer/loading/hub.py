"""Downloads a Hub model's tokenizer and config files, never its weights, into the Hub's cache."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.chat_templates import (
    DEFAULT_FILE,
    FORMAT_FILES,
    NAMED_FOLDER,
    PROCESSOR_FILE,
    find_templates,
)
from tokenmill._tokenizer.loading.files import read_config
from tokenmill._tokenizer.loading.location import Location, nearest_path
from tokenmill._tokenizer.loading.parts import concern

STOP_FILES = ("generation_config.json", "config.json")
_TOKENIZER_FILES = (
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
    PROCESSOR_FILE,
    DEFAULT_FILE,
    f"{NAMED_FOLDER}/*.jinja",
    *STOP_FILES,
    # These are only read as text, to see whether the chat format is code.
    *("tokeniz*.py", *FORMAT_FILES),
)
# These are needed only where there is no tokenizer.json.
_VOCABULARY_FILES = (
    "tokenizer.model",
    "tiktoken.model",
    "spiece.model",
    "tekken.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
)
_LOG_IN = "set HF_TOKEN or run `hf auth login`"


class _NoProgress(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]


def fetch(repository: str, revision: str | None, *, only: tuple[str, ...] = ()) -> Location:
    """Return the model's folder in the cache, with the files that we read, or `only` these."""
    folder = _download(repository, revision, only or _TOKENIZER_FILES)
    if not only and not (folder / "tokenizer.json").exists():
        _download(repository, revision, _VOCABULARY_FILES)
    return Location(folder, repository, folder.name, tuple(_doubts(repository, folder, only)))


def _download(repository: str, revision: str | None, names: tuple[str, ...]) -> Path:
    try:
        folder = huggingface_hub.snapshot_download(
            repository, revision=revision, allow_patterns=list(names), tqdm_class=_NoProgress
        )
    except Exception as error:  # Each series of huggingface_hub uses another HTTP library.
        raise _explain(error, repository, revision) from error
    return Path(folder)


def _doubts(repository: str, folder: Path, only: tuple[str, ...]) -> Iterator[Concern]:
    """Warn of files that the model may have. Without the Hub, a partial cache is used as it is."""
    needed = dict.fromkeys(("tokenizer_config.json", STOP_FILES[0]), "special or stop tokens")
    if "default" not in find_templates(folder, read_config(folder / "tokenizer_config.json"))[0]:
        needed[DEFAULT_FILE] = "the chat template"
    for name, lost in needed.items():
        if only and name not in only:
            continue
        place: dict[str, Any] = {"repo_id": repository, "filename": name, "revision": folder.name}
        if huggingface_hub.try_to_load_from_cache(**place) is None and not _hub_answers(place):
            yield concern(
                "model_partly_cached",
                f"the Hub was not reached and the cache has no {name}, so {lost} may be missing. "
                "Run once with the Hub in reach.",
            )


def _hub_answers(place: dict[str, Any]) -> bool:
    """Ask for a file. If the model has none, the cache records that for builds that are offline."""
    try:
        huggingface_hub.hf_hub_download(**place)
    except Exception as error:
        return _status(error) == 404 or _status(error.__cause__) == 404
    return True


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _explain(error: BaseException, repository: str, revision: str | None) -> TokenmillError:
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    status = _status(error)
    mistyped = nearest_path(repository)
    if isinstance(error, errors.GatedRepoError):
        return TokenmillError(
            f"{repository} is gated",
            f"Accept its terms at https://huggingface.co/{repository}, then {_LOG_IN}.",
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return TokenmillError(
            f'{repository} has no revision "{revision}"',
            "After the @, give a branch, a tag or a commit.",
        )
    if isinstance(error, errors.HFValidationError) or status in (401, 404):
        return TokenmillError(
            f'"{repository}" is not a folder, a file or a model on the Hub',
            mistyped or f"Check the spelling. If the model is private, {_LOG_IN}.",
        )
    if status == 403:
        return TokenmillError(
            f"the Hub refused access to {repository}",
            f"Use a token that may read it: {_LOG_IN}.",
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        return TokenmillError(
            f"{repository} is not in the Hub cache, and HF_HUB_OFFLINE is set",
            mistyped or "Unset HF_HUB_OFFLINE for one run, or give a folder as --model.",
        )
    if status is None and isinstance(error, OSError) and error.filename:
        return TokenmillError(
            f"cannot write {error.filename} in the Hub cache: {error.strerror}",
            "Set HF_HOME to a folder that you can write to.",
        )
    cause = f"HTTP {status}" if status else str(error).partition("\n")[0] or type(error).__name__
    return TokenmillError(
        f"cannot reach the Hub for {repository}: {cause}",
        mistyped or "Check the network and HF_ENDPOINT and try again, or give a folder as --model.",
    )
