"""A Hub model's tokenizer and config files, through the Hub's own cache. Never its weights."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.chat_templates import DEFAULT_FILE, NAMED_FOLDER
from tokenmill._tokenizer.loading.draft import concern
from tokenmill._tokenizer.loading.location import Location, nearest_path

STOP_FILES = ("generation_config.json", "config.json")
# A cache that another tool filled may lack these, and nothing would fail.
_EXPECTED_FILES = ("tokenizer_config.json", "generation_config.json")
_TOKENIZER_FILES = (
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.json",
    DEFAULT_FILE,
)
# Wanted only where there is no tokenizer.json.
_VOCABULARY_FILES = (
    "tokenizer.model",
    "tiktoken.model",
    "spiece.model",
    "tekken.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
)
_TIMEOUT_SECONDS = 15
_LOG_IN = "set HF_TOKEN or run `hf auth login`"


class _NoProgress(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]


def fetch(repository: str, revision: str | None, *, only: tuple[str, ...] = ()) -> Location:
    try:
        info = huggingface_hub.model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
    except Exception as error:  # The HTTP library's errors differ between huggingface_hub's series.
        is_gone = isinstance(error, errors.RevisionNotFoundError | errors.HFValidationError)
        if not is_gone and (cached := _from_cache(repository, revision)):
            return cached
        raise _explain(error, repository, revision) from error

    listed = [file.rfilename for file in info.siblings or []]
    names = [name for name in only if name in listed] if only else _wanted(listed)
    if not names:
        raise TokenmillError(
            f"{repository} has no tokenizer files",
            "For an adapter or a GGUF model, give the model that it was made from.",
        )

    def download(name: str, at: str | None = info.sha) -> str:
        return huggingface_hub.hf_hub_download(
            repository, name, revision=at, tqdm_class=_NoProgress
        )

    try:
        # Asking once by the revision's name makes the cache remember its commit, for use offline.
        download(names[0], revision)
        with ThreadPoolExecutor(8) as pool:
            first, *_ = pool.map(download, names)
        # And asking for a file that does not exist makes it remember that.
        for name in set(_EXPECTED_FILES) - set(listed):
            with suppress(errors.EntryNotFoundError):
                download(name)
    except Exception as error:
        raise _explain(error, repository, revision) from error
    return Location(Path(first).parents[names[0].count("/")], repository, info.sha)


def _wanted(listed: list[str]) -> list[str]:
    names = [*_TOKENIZER_FILES, *STOP_FILES]
    if "tokenizer.json" not in listed:
        names += _VOCABULARY_FILES
    return [
        name
        for name in listed
        if name in names or (Path(name).parent == Path(NAMED_FOLDER) and name.endswith(".jinja"))
    ]


def _from_cache(repository: str, revision: str | None) -> Location | None:
    def look_up(name: str) -> object:
        return huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)

    # Not any file will do: a gated model's cache may hold only its README.
    found = map(look_up, ("tokenizer.json", *_VOCABULARY_FILES, "tokenizer_config.json"))
    folder = next((Path(path).parent for path in found if isinstance(path, str)), None)
    if folder is None:
        return None
    concerns = tuple(
        concern(
            "model_partly_cached",
            f"the Hub was not reached and the cache has no {name}, so special or stop tokens may "
            "be missing. Run once with the Hub in reach.",
        )
        for name in _EXPECTED_FILES
        if look_up(name) is None
    )
    return Location(folder, repository, folder.name, concerns)


def _explain(error: BaseException, repository: str, revision: str | None) -> TokenmillError:
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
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
