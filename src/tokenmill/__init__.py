"""Fine-tuning data to token ids, labels and packed rows.

The names in `__all__` are the public interface. Modules that begin with an underscore are not.
"""

# Type checkers take this for true. Importing `typing` would delay the command's Ctrl-C handler.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tokenmill._api.build import build
    from tokenmill._api.chat_tokenizer import ChatTokenizer
    from tokenmill._api.check import check
    from tokenmill._api.export import export, read
    from tokenmill._api.report import Report
    from tokenmill._api.sample import Sample
    from tokenmill._base.errors import TokenmillError
    from tokenmill._config.recipe import Recipe

__all__ = [
    "ChatTokenizer",
    "Recipe",
    "Report",
    "Sample",
    "TokenmillError",
    "build",
    "check",
    "export",
    "read",
]
__version__ = "0.1.0"

# Imported on first use, so that the command starts at once.
_HOMES = {
    "ChatTokenizer": "_api.chat_tokenizer",
    "Recipe": "_config.recipe",
    "Report": "_api.report",
    "Sample": "_api.sample",
    "TokenmillError": "_base.errors",
    "build": "_api.build",
    "check": "_api.check",
    "export": "_api.export",
    "read": "_api.export",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"tokenmill.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
