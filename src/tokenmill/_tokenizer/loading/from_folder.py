"""Reads a model's folder as AutoTokenizer does, using transformers only for what we lack."""

from importlib.util import find_spec
from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._base.model import architecture_of
from tokenmill._tokenizer.loading.assemble import (
    from_tokenizer_json,
    from_vocabulary_file,
    parse_tokenizer_json,
)
from tokenmill._tokenizer.loading.chat_templates import FORMAT_FILES, find_templates
from tokenmill._tokenizer.loading.definition.class_choice import (
    REGISTERED,
    choose_class,
    has_custom_code,
)
from tokenmill._tokenizer.loading.definition.classes import AS_WRITTEN, CLASSES, TokenizerClass
from tokenmill._tokenizer.loading.definition.declared import read_declared
from tokenmill._tokenizer.loading.files import Json, is_present, read_bytes, read_config
from tokenmill._tokenizer.loading.from_file import (
    USUAL_CLASSES,
    read_tokenizer_file,
    read_word_list,
)
from tokenmill._tokenizer.loading.from_transformers import read_with_transformers
from tokenmill._tokenizer.loading.location import Location
from tokenmill._tokenizer.loading.parts import ModelParts, concern, formatted_by_code
from tokenmill._tokenizer.loading.stop_tokens import read_stop_ids
from tokenmill._tokenizer.loading.vocabularies.from_tekken import read_tekken

# With these settings, transformers changes the tokenizer in ways that we do not implement.
_UNKNOWN_SETTINGS = ("fix_mistral_regex", "fast_tokenizer_files")


def read_folder(location: Location, *, trust_remote_code: bool) -> ModelParts:
    folder = location.path
    config = read_config(folder / "tokenizer_config.json")
    templates, processor_template = find_templates(folder, config)
    stop_ids = read_stop_ids(folder)
    if is_present(folder / "tekken.json") and not is_present(folder / "tokenizer.json"):
        parts = read_tekken(folder / "tekken.json", bool(templates))
    else:
        parts = _read_tokenizer(location, config, trust_remote_code)
    if code := _formatting_code(folder, config, bool(templates), trust_remote_code):
        parts.why_no_template = formatted_by_code(str(code.relative_to(folder)))
    parts.templates = templates or parts.templates
    parts.processor_template = processor_template
    parts.stop_ids = stop_ids or parts.stop_ids
    parts.architecture = architecture_of(read_config(folder / "config.json"))
    parts.tokenizer_config = config
    return parts


def _formatting_code(folder: Path, config: Json, has_template: bool, is_run: bool) -> Path | None:
    """Find the file in which the model formats chats. Code that is run is judged by its results."""
    if has_custom_code(config) and not is_run:
        for file in sorted(folder.glob("*.py")):
            if f"{file.stem}." in str(
                config["auto_map"]
            ) and b"def apply_chat_template" in read_bytes(file):
                return file
    encoders = (file for pattern in FORMAT_FILES for file in sorted(folder.glob(pattern)))
    return None if has_template else next(encoders, None)


def _read_tokenizer(location: Location, config: Json, trust_remote_code: bool) -> ModelParts:
    is_custom = has_custom_code(config)
    if is_custom and trust_remote_code:
        return read_with_transformers(location, trust_remote_code=True)

    file = location.path / "tokenizer.json"
    content = read_bytes(file) if is_present(file) else None
    model_config = read_config(location.path / "config.json")
    name = choose_class(config, model_config, content or b"")
    if is_custom and name not in CLASSES:
        has_standard_class = str(model_config.get("model_type")) in REGISTERED
        if not has_standard_class or content is None:
            raise TokenmillError(
                f"{location.name} has its own tokenizer code",
                "Read that code, and if you trust it, pass --trust-remote-code.",
            )

    doubt = next((f'the setting "{key}"' for key in _UNKNOWN_SETTINGS if config.get(key)), None)
    if name not in CLASSES:
        doubt = f"the tokenizer class {name}" if name else "this model type's tokenizer class"
    if doubt is None:
        return _read_as(CLASSES[str(name)], location, config, content)
    if find_spec("transformers"):
        return read_with_transformers(location, trust_remote_code=False)
    if content is None:
        raise TokenmillError(
            f"{location.name} has no tokenizer.json, and tokenmill does not know {doubt}",
            "Install transformers, which tokenmill then uses to load it: pip install transformers",
        )
    parts = _read_as(AS_WRITTEN, location, config, content)
    message = (
        f"tokenmill does not know {doubt}, so tokenizer.json is used as it is and ids may differ "
        "from AutoTokenizer's. Install transformers to be sure."
    )
    parts.concerns.append(concern("tokenizer_unchecked", message))
    return parts


def _read_as(
    kind: TokenizerClass, location: Location, config: Json, tokenizer_json: bytes | None
) -> ModelParts:
    folder = location.path
    if tokenizer_json is not None:
        file = folder / "tokenizer.json"
        document = parse_tokenizer_json(file, tokenizer_json)
        declared = read_declared(folder, config, document.listed)
        return from_tokenizer_json(file, document, kind, config, declared)

    declared = read_declared(folder, config, [])
    if found := _first(folder, "tokenizer.model", "tiktoken.model", kind.vocabulary_file):
        if kind is AS_WRITTEN and not (config or declared.named or declared.by_id):
            return read_tokenizer_file(found)
        return from_vocabulary_file(found, kind, config, declared)
    # AutoTokenizer would fail on the folders below, but their files' names show how to read them.
    if kind is AS_WRITTEN and (found := _first(folder, "spiece.model")):
        return from_vocabulary_file(found, kind, config, declared)
    if kind is AS_WRITTEN and (found := _first(folder, *USUAL_CLASSES)):
        return read_word_list(found, config, declared)
    raise TokenmillError(
        f"{location.name} has no tokenizer files",
        "Give a model that has a tokenizer.json, or the tokenizer file itself. "
        "For an adapter or a GGUF model, give the model that it was made from.",
    )


def _first(folder: Path, *names: str | None) -> Path | None:
    return next((folder / name for name in names if name and is_present(folder / name)), None)
