"""No generated chat gets a wrong label, or a needless refusal, under any published template.

Set TOKENMILL_FULL_SWEEP to a seed for many more chats, and long ones under every template.
"""

import os
import zlib

import pytest
from labelling.oracle.chats import long_chat, short_chats
from labelling.oracle.sweep import findings_under
from labelling.oracle.templates import published

FULL_SWEEP = os.environ.get("TOKENMILL_FULL_SWEEP")
# Each of these rewrites its history, or closes its turns, in a way of its own.
WITH_LONG_CHATS = ["trl/qwen3", "trl/gptoss", "trl/glm4moe", "trl/qwen3_5_think", "trl/llama3_1"]
SETTINGS = [
    {},
    {"declare_stops": True},
    {"history": "split"},
    {"history": "split", "declare_stops": True},
    {"only_last": True},
]


def assert_no_faults(name, rows, **settings):
    findings = findings_under(published()[name], rows, **settings)
    assert not findings, "\n".join(map(str, findings[:3]))


def settings_for(name):
    """All the settings in the full sweep. Otherwise one, chosen by the name."""
    return SETTINGS if FULL_SWEEP else [SETTINGS[zlib.crc32(name.encode()) % len(SETTINGS)]]


@pytest.mark.sweep
@pytest.mark.parametrize("name", published())
def test_short_chats_get_right_labels(name):
    for settings in settings_for(name):
        rows = short_chats(f"{FULL_SWEEP} {name} {settings}", 40 if FULL_SWEEP else 10)
        assert_no_faults(name, rows, **settings)


@pytest.mark.parametrize("name", published() if FULL_SWEEP else WITH_LONG_CHATS)
def test_long_chats_get_right_labels(name):
    length = 300 if name == "trl/qwen3" else 150
    shares_of_calls = (0.95, 0) if FULL_SWEEP else (0.95,)
    rows = [long_chat(f"{FULL_SWEEP} {name}", length, calls) for calls in shares_of_calls]
    assert_no_faults(name, rows)
