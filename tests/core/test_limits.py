"""A template is untrusted: it is stopped if it never ends, and it cannot crash the process."""

import signal
import threading

import pytest
from core.side_by_side import compare, core_gives, every_world

from support.real_models import template_text

pytestmark = pytest.mark.core

MESSAGES = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "two"}]
LOOPS, GROWS, CALLS = "loops without end", "grows without end", "calls itself without end"


def repeated(start, step, times):
    loop = f"{{% for _ in range({times}) %}}{{% set s.x = {step} %}}{{% endfor %}}"
    return f"{{% set s = namespace(x={start}) %}}{loop}"


def on_a_small_stack(source, worlds):
    outcomes = []
    before = threading.stack_size(1 << 20)
    thread = threading.Thread(
        target=lambda: outcomes.extend(core_gives(source, {}, MESSAGES, worlds))
    )
    thread.start()
    threading.stack_size(before)
    thread.join()
    return outcomes


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", LOOPS),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", CALLS),
        (
            "{% macro f() %}{% if 1 %}{{ (f() ~ 'x')|trim }}{% endif %}{% endmacro %}{{ f() }}",
            CALLS,
        ),
        ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}", LOOPS),
        (repeated("'x'", "s.x + s.x", 99), GROWS),
        (repeated("messages|string", "s.x ~ s.x", 99), GROWS),
        (repeated("'x' * 99", "[s.x, s.x]", 60) + "{{ s.x|tojson }}", GROWS),
        ("{% set big = 'x' * 1000000 %}{% for _ in range(99999) %}{{ big }}{% endfor %}", GROWS),
        ("{{ 'x' * 10**12 }}", GROWS),
        ("{{ [1] * 10**12 }}", GROWS),
        ("{{ 9 ** (9 ** 9) }}", GROWS),
        ("{{ 'x'.ljust(10**12) }}", GROWS),
        ("{{ 'x'|center(10**12) }}", GROWS),
        ("{{ 'x'|indent(10**12) }}", GROWS),
        ("{{ '%999999999999s' % 1 }}", GROWS),
        ("{{ ('x' * 99999).replace('', 'y' * 99999) }}", GROWS),
    ],
)
def test_a_template_that_never_ends_is_stopped(source, words):
    assert on_a_small_stack(source, [(1, True), (2, False)]) == [("runaway", words)] * 2


@pytest.mark.parametrize(
    "source",
    [
        repeated(9, "s.x * s.x", 99),
        repeated("[]", "[s.x]", 9999) + "{{ s.x }}",
        repeated("[]", "{'k': s.x}", 9999) + "{{ s.x|tojson }}",
        repeated("[]", "[s.x]", 9999) + "{{ s.x == s.x[0] }}",
        repeated("()", "(s.x,)", 9999) + "{{ {s.x: 1} }}",
        "{% macro f() %}{{ f()" + "|trim" * 60 + " }}{% endmacro %}{{ f() }}",
    ],
)
def test_what_is_too_deep_or_large_is_left_to_jinja(source):
    ((kind, _),) = on_a_small_stack(source, [(2, False)])
    assert kind == "unsupported"


def test_a_string_may_be_joined_from_very_many_parts():
    source = repeated("''", "'<' ~ s.x ~ '>'", 50000) + "{{ s.x }}{{ s.x|length }}"
    assert on_a_small_stack(source, [(2, False)]) == ["<" * 50000 + ">" * 50000 + "100000"]


def test_worlds_that_pass_the_budget_only_together_are_not_called_runaways():
    loops = "{% for a in range(500) %}{% for b in range(500) %}{% endfor %}{% endfor %}"
    source = f"{{% if add_generation_prompt %}}{loops}{{% else %}}{loops}{{% endif %}}done"
    assert core_gives(source, {}, [], [(0, True)]) == ["done"]
    assert {kind for kind, _ in core_gives(source, {}, [], every_world([]))} == {"unsupported"}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends signals")
def test_a_signal_stops_a_rendering():
    def interrupt(*_):
        raise KeyboardInterrupt

    source = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    core_gives(source, {}, [], [(0, False)])
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            # With this many messages, the budget alone would let it run for minutes.
            core_gives(source, {}, [None] * 30000, [(0, False)])
    finally:
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("name", ["qwen3", "gemma4", "glm5", "gptoss", "mistral_medium_3_5"])
def test_a_chat_with_many_user_turns_is_as_in_jinja(name):
    reasoned = {"role": "assistant", "content": "two", "reasoning_content": "Why not."}
    compare(
        template_text(name), {"bos_token": "<s>", "eos_token": "</s>"}, [MESSAGES[0], reasoned] * 20
    )


def test_work_that_multiplies_with_the_worlds_is_left_to_jinja():
    source = "{{ '{}'.format(messages|length, *range(99999)) }}"
    outcomes = core_gives(source, {}, [None] * 1000, every_world([None] * 1000))
    assert set(outcomes) == {("unsupported", "so much work for one chat")}


def test_the_deepest_template_that_is_accepted_runs_on_a_small_stack():
    source = (
        "{{ messages[0].role" + "|trim" * 140 + " }}{{ messages[0].role" + " + '.'" * 140 + " }}"
    )
    assert on_a_small_stack(source, [(1, False)]) == ["useruser" + "." * 140]
