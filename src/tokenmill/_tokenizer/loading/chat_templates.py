"""Finds the chat templates in a model's folder, as AutoTokenizer and AutoProcessor do."""

from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.files import Json, blaming, is_present, read_config, read_text

DEFAULT_FILE = "chat_template.jinja"
NAMED_FOLDER = "additional_chat_templates"
# AutoProcessor prefers this file to all the others, and AutoTokenizer ignores it.
PROCESSOR_FILE = "chat_template.json"
# Some models publish their chat format as Python code here, in place of a template.
FORMAT_FILES = ("encoding/encoding*.py", "encoding*.py")


def find_templates(folder: Path, tokenizer_config: Json) -> tuple[dict[str, str], str | None]:
    """The tokenizer's templates by name, and the processor's template if it is a different one.

    If the tokenizer has no template, the processor's is used for text too.
    """
    templates = _tokenizer_templates(folder, tokenizer_config)
    try:
        with blaming(path := folder / PROCESSOR_FILE):
            of_processor = by_name(read_config(path).get("chat_template"))
    except TokenmillError:
        if not templates:
            raise
        # Text does not need this file. With images, loading the processor reports the damage.
        return templates, None
    templates, default = templates or of_processor, of_processor.get("default")
    return templates, None if default == templates.get("default") else default


def _tokenizer_templates(folder: Path, tokenizer_config: Json) -> dict[str, str]:
    """If the folder has any .jinja file, the templates in tokenizer_config.json are ignored."""
    files = {"default": folder / DEFAULT_FILE} if is_present(folder / DEFAULT_FILE) else {}
    files |= {path.stem: path for path in sorted((folder / NAMED_FOLDER).glob("*.jinja"))}
    if files:
        return {name: read_text(path) for name, path in files.items()}
    with blaming(folder / "tokenizer_config.json"):
        return by_name(tokenizer_config.get("chat_template"))


def by_name(declared: object) -> dict[str, str]:
    """Reads a `chat_template` value: one template, a dict of them, or a list of named ones."""
    if not declared:
        return {}
    if isinstance(declared, str):
        return {"default": declared}
    if isinstance(declared, list) and all(isinstance(entry, dict) for entry in declared):
        declared = {str(entry.get("name")): entry.get("template") for entry in declared}
    if isinstance(declared, dict) and all(isinstance(text, str) for text in declared.values()):
        return dict(declared)
    raise ValueError("chat_template is neither a template nor a list of named templates")
