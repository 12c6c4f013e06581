"""Looks up a dataset's path and settings in LLaMA-Factory's `dataset_info.json`."""

from dataclasses import replace
from pathlib import Path

import msgspec

from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._config.reading import Reading
from tokenmill._input.files.file import File
from tokenmill._input.files.folders import read_json

# LLaMA-Factory's names for columns, and ours.
_ALPACA_FIELDS = {"prompt": "instruction", "query": "input", "response": "output"}
_SHARED_FIELDS = ("system", "tools", "images", "videos", "audios", "kto_tag")
_SHAPES = {"alpaca": "alpaca", "sharegpt": "sharegpt", "openai": "messages"}
_KEY_TAGS = {"role_tag": "role", "content_tag": "content"}
_ROLE_TAGS = {
    "user_tag": "user",
    "assistant_tag": "assistant",
    "system_tag": "system",
    "observation_tag": "tool",
    "function_tag": "function_call",
}


class _Dataset(msgspec.Struct):
    file_name: str | None = None
    hf_hub_url: str | None = None
    formatting: str = "alpaca"
    ranking: bool = False
    num_samples: int | None = None
    columns: dict[str, str | None] = {}
    tags: dict[str, str | None] = {}


def look_up(name: str, info: str, reading: Reading) -> tuple[str, Reading]:
    """The settings that the user gave win over the file's."""
    path = Path(info).expanduser()
    path = path / "dataset_info.json" if path.is_dir() else path
    dataset = _dataset(name, path)
    place = f'{path}: "{name}"'
    if dataset.file_name is None:
        raise TokenmillError(
            f"{place} has no file_name",
            f"Give its Hub id, {dataset.hf_hub_url or 'OWNER/NAME'}, without --dataset-info.",
        )
    if dataset.num_samples is not None:
        raise TokenmillError(
            f"{place} has num_samples, which is not supported",
            "Remove it, and give the source a repeat or a share in a recipe.",
        )
    if dataset.formatting not in _SHAPES:
        raise TokenmillError(
            f'{place} has the formatting "{dataset.formatting}"',
            suggest(dataset.formatting, _SHAPES),
        )
    schema, columns = _columns(dataset)
    tags = {tag: value for tag, value in dataset.tags.items() if value}
    keys = {field: tags[tag] for tag, field in _KEY_TAGS.items() if tag in tags}
    roles = {tags[tag]: role for tag, role in _ROLE_TAGS.items() if tag in tags}
    return str(path.parent / dataset.file_name), replace(
        reading,
        schema=reading.schema or schema,
        column=columns | keys | reading.column,
        role=roles | reading.role,
    )


def _dataset(name: str, path: Path) -> _Dataset:
    datasets = read_json(File(str(path), Reading(), path))
    if not isinstance(datasets, dict) or name not in datasets:
        known = datasets if isinstance(datasets, dict) else ()
        raise TokenmillError(f'{path}: there is no dataset "{name}"', suggest(name, known))
    try:
        return msgspec.convert(datasets[name], _Dataset)
    except msgspec.ValidationError as error:
        raise TokenmillError(f'{path}: "{name}" is wrong: {error}', "Correct the entry.") from None


def _columns(dataset: _Dataset) -> tuple[str, dict[str, str]]:
    schema = _SHAPES[dataset.formatting]
    given = {key: column for key, column in dataset.columns.items() if column}
    if schema == "alpaca" and given.keys() == {"prompt"} and not dataset.ranking:
        return "text", {"text": given["prompt"]}
    fields = {name: name for name in _SHARED_FIELDS}
    if dataset.ranking:
        del fields["kto_tag"]
        fields |= {name: name for name in ("chosen", "rejected", "history")}
        fields |= {"prompt": "prompt", "messages": "prompt", "query": "input"}
        schema = "preference"
    elif schema == "alpaca":
        fields |= _ALPACA_FIELDS | {"history": "history"}
    else:
        fields["messages"] = "messages"
    return schema, {fields[key]: column for key, column in given.items() if key in fields}
