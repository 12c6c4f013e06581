"""Which template a build uses: the model's own, a file, a built-in one, or none."""

from importlib.resources import files
from pathlib import Path

from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._base.model import Model

_BUILT_IN = files("tokenmill._labelling.templates") / "builtin"


def built_in_names() -> list[str]:
    return sorted(file.name.removesuffix(".jinja") for file in _BUILT_IN.iterdir())


def choose_templates(model: Model, choice: str | None) -> dict[str, str]:
    """Template texts by name: "default", and perhaps "tool_use" and "processor".

    Those two are for chats with tools and with images.
    """
    if choice == "none":
        return {}
    if choice is None:
        if model.templates and "default" not in model.templates:
            raise TokenmillError(
                "the model has several chat templates, and none is its default",
                f"Choose one with --template: {', '.join(sorted(model.templates))}.",
            )
        for_images = {"processor": model.processor_template} if model.processor_template else {}
        return model.templates | for_images
    if choice == "processor" and model.processor_template:
        return {"default": model.processor_template}
    if choice in model.templates:
        return {"default": model.templates[choice]}
    if choice in built_in_names():
        return {"default": (_BUILT_IN / f"{choice}.jinja").read_text(encoding="utf-8")}
    try:
        return {"default": Path(choice).read_text(encoding="utf-8-sig")}
    except UnicodeDecodeError:
        raise TokenmillError(f"{choice}: the template is not UTF-8", "Save it as UTF-8.") from None
    except (OSError, ValueError):
        raise TokenmillError(
            f'the template "{choice}" is neither a file that can be read nor a built-in name',
            suggest(choice, [*built_in_names(), *model.templates, "none"]),
        ) from None
