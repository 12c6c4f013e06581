"""LLaMA-Factory's `dataset_info.json`: a dataset's name to its path and its settings."""

from dataclasses import replace
from pathlib import Path

import msgspec

from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._config.reading import Reading
from tokenmill._input.files.file import File
from tokenmill._input.files.folders import read_json

# Its names for columns, with ours.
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


class _Entry(msgspec.Struct):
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
    entry = _entry(name, path)
    place = f'{path}: "{name}"'
    if entry.file_name is None:
        raise TokenmillError(
            f"{place} has no file_name",
            f"Name its files instead, as in hf://datasets/{entry.hf_hub_url or 'NAME'}/data/train*",
        )
    if entry.num_samples is not None:
        raise TokenmillError(
            f"{place} has num_samples, which is not supported",
            "Remove it, and give the source a repeat or a share in a recipe.",
        )
    if entry.formatting not in _SHAPES:
        raise TokenmillError(
            f'{place} has the formatting "{entry.formatting}"', suggest(entry.formatting, _SHAPES)
        )
    schema, columns = _columns(entry)
    tags = {tag: value for tag, value in entry.tags.items() if value}
    keys = {field: tags[tag] for tag, field in _KEY_TAGS.items() if tag in tags}
    roles = {tags[tag]: role for tag, role in _ROLE_TAGS.items() if tag in tags}
    return str(path.parent / entry.file_name), replace(
        reading,
        schema=reading.schema or schema,
        column=columns | keys | reading.column,
        role=roles | reading.role,
    )


def _entry(name: str, path: Path) -> _Entry:
    entries = read_json(File(str(path), Reading(), path))
    if not isinstance(entries, dict) or name not in entries:
        known = entries if isinstance(entries, dict) else ()
        raise TokenmillError(f'{path}: there is no dataset "{name}"', suggest(name, known))
    try:
        return msgspec.convert(entries[name], _Entry)
    except msgspec.ValidationError as error:
        raise TokenmillError(f'{path}: "{name}" is wrong: {error}', "Correct the entry.") from None


def _columns(entry: _Entry) -> tuple[str, dict[str, str]]:
    schema = _SHAPES[entry.formatting]
    given = {key: column for key, column in entry.columns.items() if column}
    if entry.ranking:
        fields = {name: name for name in (*_SHARED_FIELDS[:-1], "chosen", "rejected", "history")}
        fields |= {"prompt": "prompt", "messages": "prompt", "query": "input"}
        pairs = ((fields[key], column) for key, column in given.items() if key in fields)
        return "preference", {field: column for field, column in pairs if field != column}
    if schema == "alpaca" and given.keys() == {"prompt"}:
        return "text", {"text": given["prompt"]}
    fields = {name: name for name in _SHARED_FIELDS}
    if schema == "alpaca":
        fields |= _ALPACA_FIELDS | {"history": "history"}
    else:
        fields["messages"] = "messages"
    # A column under its field's own name is found anyway, and may then be absent from a file.
    named = {fields[key]: column for key, column in given.items() if key in fields}
    return schema, {
        field: column
        for field, column in named.items()
        if field != column or field in ("messages", "kto_tag")
    }
