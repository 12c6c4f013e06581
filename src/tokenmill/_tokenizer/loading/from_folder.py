"""A model's folder, read as AutoTokenizer reads it. transformers is asked only where we must."""

from importlib.util import find_spec
from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.assemble import (
    from_tokenizer_json,
    from_vocabulary_file,
    parse_tokenizer_json,
)
from tokenmill._tokenizer.loading.chat_templates import find_templates
from tokenmill._tokenizer.loading.definition.class_choice import (
    REGISTERED,
    choose_class,
    has_custom_code,
)
from tokenmill._tokenizer.loading.definition.classes import AS_WRITTEN, CLASSES, TokenizerClass
from tokenmill._tokenizer.loading.definition.declared import read_declared
from tokenmill._tokenizer.loading.draft import Draft, concern
from tokenmill._tokenizer.loading.files import Json, is_present, read_bytes, read_config
from tokenmill._tokenizer.loading.from_file import (
    USUAL_CLASSES,
    read_tokenizer_file,
    read_word_list,
)
from tokenmill._tokenizer.loading.from_transformers import read_with_transformers
from tokenmill._tokenizer.loading.location import Location
from tokenmill._tokenizer.loading.stop_tokens import read_stop_ids

# Settings that make transformers change the pipeline in ways that we do not repeat.
_UNREPEATED_SETTINGS = ("fix_mistral_regex", "fast_tokenizer_files")


def read_folder(location: Location, *, trust_remote_code: bool) -> Draft:
    folder = location.path
    config = read_config(folder / "tokenizer_config.json")
    templates = find_templates(folder, config)
    stop_ids = read_stop_ids(folder)
    draft = _read_tokenizer(location, config, trust_remote_code)
    draft.templates = templates or draft.templates
    draft.stop_ids = stop_ids or draft.stop_ids
    draft.tokenizer_config = config
    return draft


def _read_tokenizer(location: Location, config: Json, trust_remote_code: bool) -> Draft:
    is_custom = has_custom_code(config)
    if is_custom and trust_remote_code:
        return read_with_transformers(location, trust_remote_code=True)

    file = location.path / "tokenizer.json"
    content = read_bytes(file) if is_present(file) else None
    model_config = read_config(location.path / "config.json")
    name = choose_class(config, model_config, content or b"")
    if is_custom and name not in CLASSES:
        has_stand_in = str(model_config.get("model_type")) in REGISTERED
        if not has_stand_in or content is None:
            raise TokenmillError(
                f"{location.name} has its own tokenizer code",
                "Read that code, and if you trust it, pass --trust-remote-code.",
            )

    doubt = next((f'the setting "{key}"' for key in _UNREPEATED_SETTINGS if config.get(key)), None)
    if content is None and is_present(location.path / "tekken.json"):
        doubt = "the format of tekken.json"
    if name not in CLASSES:
        doubt = f"the tokenizer class {name}" if name else "this model type's tokenizer class"
    if doubt is None:
        return _read_as(CLASSES[str(name)], location, config, content)
    if find_spec("transformers"):
        return read_with_transformers(location, trust_remote_code=False)
    if content is None:
        raise TokenmillError(
            f"{location.name} has no tokenizer.json, and tokenmill does not know {doubt}",
            "Install transformers, which will then be asked: pip install transformers",
        )
    draft = _read_as(AS_WRITTEN, location, config, content)
    message = (
        f"tokenmill does not know {doubt}, so tokenizer.json is used as it is and ids may differ "
        "from AutoTokenizer's. Install transformers to be sure."
    )
    draft.concerns.append(concern("tokenizer_unchecked", message))
    return draft


def _read_as(
    kind: TokenizerClass, location: Location, config: Json, tokenizer_json: bytes | None
) -> Draft:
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
    # AutoTokenizer finds nothing from here on, but the files leave little doubt.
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
