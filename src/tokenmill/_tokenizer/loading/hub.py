"""Downloads a Hub model's tokenizer and config files, never its weights, into the Hub's cache.

As with `hf_hub_download`, the cache answers when the Hub does not, and a request is retried when
the cache cannot answer. The cache also records which files a model lacks, so each file is either
present, absent or unknown. Treating an unknown file as absent could lose the chat template.
"""

import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import tqdm

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.chat_templates import (
    DEFAULT_FILE,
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
# Nearly every model has these, so a cache that lacks one gets a warning.
_USUAL_FILES = ("tokenizer_config.json", "generation_config.json")
# The answers after which `hf_hub_download` retries.
_BUSY = (408, 429, 500, 502, 503, 504)
_TIMEOUT_SECONDS = 15
_LOG_IN = "set HF_TOKEN or run `hf auth login`"


class _NoProgress(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]


def fetch(repository: str, revision: str | None, *, only: tuple[str, ...] = ()) -> Location:
    """The model's folder in the cache, with all the files that we read, or else `only` these."""
    try:
        info = huggingface_hub.model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
    except (errors.RevisionNotFoundError, errors.HFValidationError) as error:
        raise _explain(error, repository, revision) from error
    except Exception as error:  # Each series of huggingface_hub uses another HTTP library.
        return _after_failure(error, repository, revision, only)
    return _download(repository, revision, info, only)


def _after_failure(
    error: Exception, repository: str, revision: str | None, only: tuple[str, ...]
) -> Location:
    """The first request failed: retries it, or uses the cache, or refuses the model."""
    cached, unknown = _look_in_cache(repository, revision, only)
    may_lack_template = cached is not None and _may_lack_template(cached.path, unknown)
    is_offline = isinstance(error, errors.OfflineModeIsEnabled)
    if status := _status(error):
        should_retry = status in _BUSY and bool(unknown)
    else:
        # With no network, every run would wait for the retries, so they are a last resort.
        is_needed = may_lack_template if cached else not only and not nearest_path(repository)
        should_retry = is_needed and not is_offline
    if should_retry:
        try:
            info = _model_info_with_retries(repository, revision)
        except Exception as last_error:
            error = last_error
        else:
            return _download(repository, revision, info, only)

    if cached is None or isinstance(error, errors.RevisionNotFoundError):
        raise _explain(error, repository, revision) from error
    if may_lack_template and not is_offline:
        refusal = _explain(error, repository, revision)
        raise TokenmillError(
            refusal.cause,
            f"{refusal.remedy}\nThe cache has only some of its files, and no chat template. "
            "If the model has none, or you give --template, set HF_HUB_OFFLINE=1 to use the cache.",
        ) from error
    losses = {name: "special or stop tokens" for name in _USUAL_FILES if name in unknown}
    if may_lack_template:
        losses[DEFAULT_FILE] = "the chat template"
    concerns = tuple(
        concern(
            "model_partly_cached",
            f"the Hub was not reached and the cache has no {name}, so {lost} may be missing. "
            "Run once with the Hub in reach.",
        )
        for name, lost in losses.items()
    )
    return replace(cached, concerns=concerns)


def _look_in_cache(
    repository: str, revision: str | None, only: tuple[str, ...]
) -> tuple[Location | None, list[str]]:
    """The model's cached folder, if it has one, and the needed files that are unknown there."""
    look_up = partial(huggingface_hub.try_to_load_from_cache, repository, revision=revision)
    # Look for a tokenizer file, since a gated model's cache may hold only its README.
    found = map(look_up, ("tokenizer.json", *_VOCABULARY_FILES, "tokenizer_config.json"))
    folder = next((Path(path).parent for path in found if isinstance(path, str)), None)
    needed = only or _needed_files(isinstance(look_up("tokenizer.json"), str))
    unknown = [name for name in needed if look_up(name) is None]
    if folder is None:
        return None, list(needed)
    has_vocabulary = any((folder / n).exists() for n in ("tokenizer.json", *_VOCABULARY_FILES))
    if not has_vocabulary and "tokenizer.json" in unknown:
        return None, unknown
    return Location(folder, repository, folder.name), unknown


def _may_lack_template(folder: Path, unknown: list[str]) -> bool:
    if DEFAULT_FILE not in unknown and "tokenizer_config.json" not in unknown:
        return False
    templates, _ = find_templates(folder, read_config(folder / "tokenizer_config.json"))
    return "default" not in templates


def _model_info_with_retries(repository: str, revision: str | None) -> Any:
    """`model_info` never retries. This waits as `hf_hub_download` does, and logs each wait."""
    utils: Any = huggingface_hub.utils
    path = f"{repository}/revision/{quote(revision, safe='')}" if revision else repository
    response = utils.http_backoff(
        "GET",
        f"{constants.ENDPOINT}/api/models/{path}",
        retry_on_status_codes=_BUSY,
        headers=utils.build_hf_headers(),
        timeout=_TIMEOUT_SECONDS,
    )
    utils.hf_raise_for_status(response)
    return huggingface_hub.ModelInfo(**response.json())  # type: ignore[no-untyped-call]


def _needed_files(has_tokenizer_json: bool) -> tuple[str, ...]:
    return (*_TOKENIZER_FILES, *STOP_FILES, *(() if has_tokenizer_json else _VOCABULARY_FILES))


def _download(repository: str, revision: str | None, info: Any, only: tuple[str, ...]) -> Location:
    listed = [file.rfilename for file in info.siblings or []]
    needed = only or _needed_files("tokenizer.json" in listed)
    present = [name for name in needed if name in listed]
    if not present:
        raise TokenmillError(
            f"{repository} has no tokenizer files",
            "For an adapter or a GGUF model, give the model that it was made from.",
        )
    named_templates = [
        name
        for name in listed
        if not only and Path(name).parent == Path(NAMED_FOLDER) and name.endswith(".jinja")
    ]
    # Before version 1.1, huggingface_hub has no way to hide one download's progress bar.
    can_hide = "tqdm_class" in inspect.signature(huggingface_hub.hf_hub_download).parameters
    options: dict[str, Any] = {"tqdm_class": _NoProgress} if can_hide else {}

    def download(name: str, at: str | None = info.sha) -> str:
        return str(huggingface_hub.hf_hub_download(repository, name, revision=at, **options))

    def record_absence(name: str) -> None:
        # A failed download makes the cache record the file as absent. That only helps a later
        # run without the Hub, so no error here should stop this one.
        if huggingface_hub.try_to_load_from_cache(repository, name, revision=info.sha) is None:
            with suppress(Exception):
                download(name)

    try:
        # Asking by the revision's name makes the cache record its commit, for use offline.
        download(present[0], revision)
        with ThreadPoolExecutor(8) as pool:
            # The cache cannot tell whether it has all the named templates. Fetching them first
            # means that it has them whenever it has the other files.
            list(pool.map(download, named_templates))
            first, *_ = pool.map(download, present)
            list(pool.map(record_absence, set(needed) - set(present)))
    except Exception as error:
        raise _explain(error, repository, revision) from error
    return Location(Path(first).parent, repository, info.sha)


def _status(error: BaseException) -> int | None:
    status: int | None = getattr(getattr(error, "response", None), "status_code", None)
    return status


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
