"""One chat template with its variables, rendered plainly or with a trace."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any

from jinja2 import Template, TemplateSyntaxError

from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._labelling.templates.sandbox import PLAIN, render
from tokenmill._labelling.templates.tracing.graph import SLOT, Untraceable
from tokenmill._labelling.templates.tracing.sandbox import compile_traced, render_traced
from tokenmill._labelling.templates.tracing.trace import Trace, holds_data

Variables = dict[str, Any]


class Source:
    def __init__(self, text: str, variables: Mapping[str, Any], today: datetime) -> None:
        if SLOT.search(text) or holds_data(dict(variables)):
            raise TokenmillError(
                "the chat template or its arguments hold characters from U+40000 to U+DFFFF",
                "Take them out.",
            )
        self.text = text
        self._defaults = {
            "tools": None,
            "documents": None,
            "strftime_now": lambda format: today.strftime(format),
            **variables,
        }
        try:
            self._traced = compile_traced(text)
        except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
            line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
            raise TokenmillError(
                f"the chat template is not valid Jinja{line}: {error}",
                "Mend the template, or choose another with --template.",
            ) from None

    @cached_property
    def _plain(self) -> Template:
        return PLAIN.from_string(self.text)

    def render(self, variables: Variables) -> str:
        """Exactly as transformers does. It has no budget, so trace the same chat first."""
        with _refusals():
            return render(self._plain, self._defaults | variables)

    def trace(self, trace: Trace, variables: Variables) -> str:
        with _refusals():
            return render_traced(self._traced, trace, self._defaults | variables)


def untraceable(why: str) -> RowError:
    return RowError(
        f"the labels cannot be found for certain, because of the chat template: {why}",
        "Choose another template with --template.",
    )


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except TokenmillError:
        raise
    except Untraceable as error:
        raise untraceable(str(error)) from None
    except Exception as error:
        # A template is a program, so it can fail in any way that Python can.
        raise RowError(f"the chat template refused it: {error}") from None
