"""Finds a template's switch for thinking, such as enable_thinking or reasoning_effort."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from tokenmill._labelling.templates.dialect import Dialect
from tokenmill._labelling.templates.jinja import Jinja
from tokenmill._labelling.templates.probing import OPEN_THINK, QUESTION, probe

_NAME = re.compile(r"\b(?!no_|disable|skip|hide)\w*(?:think|reason)\w*", re.ASCII)
_OFF_WORDS = ("none", "off", "disabled", "chat", "no_think", "nothink")
_ON_WORDS = ("high", "thinking", "enabled", "on", "think", "medium")


class Switch(Struct, frozen=True):
    # Each of these variables turns thinking off and on, with its two values.
    values: dict[str, tuple[Any, Any]]
    is_off: bool

    def setting(self, on: bool) -> dict[str, Any]:
        return {name: both[on] for name, both in list(self.values.items())[:1]}

    def is_on_in(self, variables: Mapping[str, Any]) -> bool | None:
        """Return None if the variables do not set the switch."""
        given = [variables[name] for name in self.values if variables.get(name) is not None]
        return bool(given[0]) and given[0] not in _OFF_WORDS if given else None


def find_switch(jinja: Jinja, dialect: Dialect) -> Switch:
    """A switch changes the prompt for a first question, which a setting for history does not."""

    def prompt(**arguments: Any) -> str:
        return probe(jinja, dialect, QUESTION, prompt=True, arguments=arguments)

    def settings(name: str) -> Iterator[tuple[Any, Any]]:
        if f"{name} " not in jinja.source.replace("|", " ").replace(")", " "):
            return
        yield from ((off, on) for off in offs for on in ons)
        yield False, True

    quoted = set(re.findall(r"""['"](\w+)['"]""", jinja.source))
    offs, ons = ([word for word in words if word in quoted] for words in (_OFF_WORDS, _ON_WORDS))
    now, values, is_off = prompt(), {}, False
    for name in sorted(set(_NAME.findall(jinja.source))):
        for off, on in settings(name):
            when_off, when_on = prompt(**{name: off}), prompt(**{name: on})
            is_in_use = when_off == now or (when_on == now and name in jinja.variables)
            if is_in_use and when_on and when_off != when_on and not OPEN_THINK.search(when_off):
                values[name], is_off = (off, on), is_off or when_off == now
                break
    return Switch(values, is_off)
