"""Where a folder keeps its chat templates."""

from pathlib import Path

from tokenmill._tokenizer.loading.files import Json, blaming, is_present, read_config, read_text

DEFAULT_FILE = "chat_template.jinja"
NAMED_FOLDER = "additional_chat_templates"


def find_templates(folder: Path, tokenizer_config: Json) -> dict[str, str]:
    """The first place that has any gives them all."""
    files = {"default": folder / DEFAULT_FILE} if is_present(folder / DEFAULT_FILE) else {}
    files |= {path.stem: path for path in sorted((folder / NAMED_FOLDER).glob("*.jinja"))}
    if files:
        return {name: read_text(path) for name, path in files.items()}
    with blaming(path := folder / "chat_template.json"):
        if templates := by_name(read_config(path).get("chat_template")):
            return templates
    with blaming(folder / "tokenizer_config.json"):
        return by_name(tokenizer_config.get("chat_template"))


def by_name(declared: object) -> dict[str, str]:
    if not declared:
        return {}
    if isinstance(declared, str):
        return {"default": declared}
    if isinstance(declared, list) and all(isinstance(entry, dict) for entry in declared):
        declared = {str(entry.get("name")): entry.get("template") for entry in declared}
    if isinstance(declared, dict) and all(isinstance(text, str) for text in declared.values()):
        return dict(declared)
    raise ValueError("chat_template is neither a template nor a list of named templates")
