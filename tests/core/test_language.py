"""Corners of Jinja and Python that the core must get right by itself, without declining."""

import sys
from random import Random
from struct import unpack

import pytest
from core.side_by_side import compare, core_gives

from tokenmill._base import core

pytestmark = pytest.mark.core

MESSAGES = [
    {
        "role": "user",
        "content": " a<b\nc \x1c",
        "data": {"n": [1e-7, None], "B": "it's", "a": 2**70},
    },
    {"role": "assistant", "content": "", "data": {}},
    {"role": "user", "content": "a", "data": {"items": True, "n": -3}},
    {"role": "user", "content": "é😀 x\n", "data": {"n": "12"}},
]
EACH = "{% for m in messages %}{% set c, a = m.content, m.data %}BODY|{% endfor %}"

VALUES = [
    "{{ c|upper }}{{ c|length }}{{ c[:2] }}{{ c[-1] }}{{ c|reverse }}{{ c|trim }}{{ c|title }}",
    "{{ c or 'none' }}{{ c and 'some' }}{{ not c }}{{ c|default('d', true) }}{{ 1 < c|length < 6 }}",
    "{{ m }}{{ a.items() }}{{ (c,) }}{{ [missing, c|safe] }}{{ {1: 2, true: 3, 1.0: none} }}",
    "{{ m|tojson }}{{ m|tojson(ensure_ascii=true, indent=1, sort_keys=true) }}{{ {1: 2.0}|tojson }}",
    "{{ a|tojson(separators=(',', ':')) }}{{ a|tojson(indent='\t') }}{{ [[]]|tojson(indent=0) }}",
    "{{ none is iterable }}{{ c is sequence }}{{ a is sequence }}{{ missing is iterable }}",
    "{{ true is number }}{{ true is integer }}{{ 0 is false }}{{ a.n is sameas false }}",
    "{{ a.items is iterable }}{{ a['items'] is callable }}{{ a.items.type }}{{ a.pop is defined }}",
    "{{ '<' + c|safe }}{{ c + c|safe }}{{ c|e|e }}{{ c|safe ~ '<' }}{{ (c|safe|trim) + '&' }}",
    "{{ c|indent }}{{ c|indent(1, true, true) }}{{ c|indent('> ') }}{{ c|center(9) }}",
    "{{ '({})'.format(c) }}{{ '(%s)' % c }}{{ '%5s%03d'|format(c, 7) }}{{ '{x:>6.2f}'.format(x=2.675) }}",
    "{{ c.split() }}{{ c.split(none, 1) }}{{ c.rsplit(' ', 1) }}{{ c.splitlines() }}{{ c.partition(' ') }}",
    "{{ c.startswith(('a', ' ')) }}{{ c.find('x') }}{{ c.count('') }}{{ c.replace('', '-', 3) }}",
    "{{ a|dictsort }}{{ a|dictsort(true) }}{{ a.get('n', c) }}{{ a.keys()|list }}{{ dict(x=1, **a) }}",
    "{{ [c, 'B', 'b']|sort }}{{ [c, 'A']|unique|list }}{{ [c, 'b']|max }}{{ [1, 2]|sum }}{{ []|min }}",
    "{{ [m]|selectattr('content')|map(attribute='data.n', default=0)|map('string')|join('+') }}",
    "{{ 'a generator is true' if []|select }}{{ c|int + 1 }}{{ '1.9'|int }}{{ ' 2e1 '|float }}",
    "{{ -7 // 2 }}{{ -7 % 3 }}{{ 7 / 2 }}{{ 2 ** 10 }}{{ -7.5 // 2 }}{{ 2.5|round }}{{ -1|abs }}",
    "{% for x in c %}{{ x }}{{ loop.last }}{{ loop.cycle(1, 2) }}{% else %}empty{% endfor %}",
    "{{ loop.changed(m.role) }}{{ loop.previtem is defined }}{{ loop.nextitem }}{{ loop['revindex'] }}",
    "{{ a.n.x.y }}",
    "{{ c + 1 }}",
    "{{ (c is text) if not c }}",
    "{% if not c %}{{ c|from_json }}{% endif %}",
    "{{ missing|tojson }}",
    "{{ messages.append(1) }}",
    "{{ c.__class__.name }}",
    "{% for k, v in c|items %}{% endfor %}",
    "{% set c.x = raise_exception('too late') %}",
    "{{ raise_exception(a) if not c }}",
]

SCOPES = [
    "{% set x = 0 %}{% for m in messages %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}",
    # A variable that is set further down hides the one that was passed in, unless it is set in an `if`.
    "{% for m in messages %}[{{ given }}]{% endfor %}{% set given = 1 %}",
    "{% for m in messages %}[{{ given }}]{% endfor %}{% if messages %}{% set given = 1 %}{% endif %}",
    "{% macro f() %}{{ x }}{% endmacro %}{{ f() }}{% set x = messages|length %}{{ f() }}",
    "{% macro f(a, b=a, c=d, d=4) %}{{ [a, b, c, d] }}{% endmacro %}{{ f(1) }}{{ f(d=5) }}{{ f(e=1) if messages }}",
    "{% macro f(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f(*messages, **{'k': 1}) }}{{ f(1, a=2) }}",
    "{% macro f() %}{{ caller(2) }}{% endmacro %}{% set s = namespace(f=f) %}"
    "{% for m in messages %}{% call(n) s.f() %}{{ m.role * n }}{{ loop.last }}{% endcall %}{% endfor %}",
    "{% set x = 1 %}{% with x = 2, y = x %}{{ x }}{{ y }}{% endwith %}{{ x }}{{ y }}",
    "{% generation %}{% set x = 1 %}{{ x }}{% endgeneration %}{{ x }}",
    "{% set x | upper | trim %} {% for m in messages %}{{ m.role }}{% endfor %} {% endset %}{{ x }}.",
    "{% filter replace('u', 'U') %}{% for m in messages %}{{ m.role }}{% endfor %}{% endfilter %}",
    # Jinja runs the `else` unless a turn came to its end.
    "{% for m in messages %}{% if m.content %}{% continue %}{% endif %}x{% else %}else{% endfor %}",
    "{% set s = namespace(done=false) %}{% for m in messages[::-1] if not s.done %}"
    "{{ m.role }}{% set s.done = not m.content %}{% endfor %}",
    "{% for m in messages if m.role == 'user' %}{{ loop.index }}/{{ loop.length }}{% endfor %}",
    "{% for m in messages if m != messages[-1] or m == messages[0] %}{{ loop.revindex }}{% endfor %}",
    "{% for k, v in [[1, 2], [3, 4]] if k %}{{ loop.previtem }}{% endfor %}",
    "{% for m in messages[1:-1] + [{}] %}{{ m.role }}{{ loop.last }}{% endfor %}",
    "{% for i in range(messages|length - 1, -1, -1) %}{{ messages[i].role }}{{ loop.index }}{% endfor %}",
    "{{ strftime_now('%Y') }}{{ messages[-1].role }}{{ messages[:2]|length }}",
]


@pytest.mark.parametrize("source", [EACH.replace("BODY", body) for body in VALUES] + SCOPES)
def test_it_is_as_in_jinja(source):
    compare(source, {"given": "passed in"}, MESSAGES)


def test_worlds_may_come_in_any_order_and_be_longer_than_the_chat():
    worlds = [(3, True), (9, False), (0, False), (3, True), (1, False)]
    compare(
        "{{ messages|map(attribute='role')|join }}{{ add_generation_prompt }}", {}, MESSAGES, worlds
    )


def test_floats_print_as_in_python():
    random = Random(0)
    floats = [unpack("d", random.randbytes(8))[0] for _ in range(5000)]
    floats += [2.0**n for n in range(-200, 200)] + [10.0**n for n in range(-30, 30)]
    compare("{{ x }}{{ x|tojson }}", {"x": floats}, [], [(0, False)])


@pytest.mark.parametrize(
    "operation",
    [
        "[c]",
        "c|upper ~ c|lower",
        "(c ~ 'a' ~ c).title() ~ (c ~ 'a')|title ~ c|capitalize",
        "[c is upper, c is lower]",
        "[c.isalpha(), c.isalnum(), c.isspace(), c.splitlines()|first|length, c|tojson]",
        "[c.isdigit(), (c ~ 1)|int]",
    ],
)
def test_each_character_is_treated_as_in_python(operation):
    rest = Random(0).sample(range(0xE000, sys.maxunicode // 8), 500)
    characters = [chr(code) for code in [*range(0x600), *range(0x1E00, 0x2200), *rest]]
    source, chosen = f"{{{{ {operation} }}}}", []
    for c in characters:
        if isinstance(core_gives(source, {"c": c}, [], [(0, False)])[0], str):
            chosen.append(c)
    assert len(chosen) > 0.8 * len(characters)
    compare(f"{{% for c in all %}}{source}{{% endfor %}}", {"all": chosen}, [], [(0, False)])


@pytest.mark.parametrize(
    ("source", "construct"),
    [
        ("{{ x|wordwrap if x }}", "the filter wordwrap"),
        (
            "{% if x %}{% for y in x %}{{ y|from_json }}{% endfor %}{% endif %}",
            "the filter from_json",
        ),
        ("{{ x is filter }}", "the test filter"),
        ("{{ x.zfill(2) }}", "the method zfill"),
        ("{{ joiner() }}", "the function joiner"),
        ("{% include 'x' %}", "the statement Include"),
        ("{% autoescape true %}{% endautoescape %}", "the statement ScopedEvalContextModifier"),
        ("{% for x in y recursive %}{% endfor %}", "a recursive loop"),
        ("{{ x" + " + x" * 200 + " }}", "nesting so deep"),
    ],
)
def test_a_construct_that_the_core_lacks_is_named(source, construct):
    with pytest.raises(core.native.Unsupported, match=construct):
        core_gives(source, {}, [], [])


@pytest.mark.parametrize(
    "source",
    [
        "{{ 2 ** 62 * 4 }}",
        "{{ [2, 1]|sort(2 ** 40) }}",
        "{{ dict(**{'_loop_vars': 1}) }}",
        "{{ 'ΑΣ'|lower }}",
        "{% set g = [1, 2]|select %}{{ g|first }}{{ g|list }}",
        "{{ [1, 'a']|map('abs')|first }}",
        "{% set s = namespace(n=0) %}{% for x in [1, 2] if s.n < 1 %}{% set s.n = loop.index %}{% endfor %}",
        "{% set s = namespace() %}{% for x in [1] %}{% macro f() %}{{ x }}{% endmacro %}"
        "{% set s.f = f %}{% endfor %}{{ s.f() }}",
    ],
)
def test_the_core_declines_where_it_cannot_be_sure(source):
    ((kind, _),) = core_gives(source, {}, [], [(0, False)])
    assert kind == "unsupported"


@pytest.mark.parametrize(
    "value", [(1,), {1: 2}, "\ud800", b"", 10**5000], ids=lambda x: type(x).__name__
)
def test_data_that_is_not_json_is_declined(value):
    with pytest.raises(core.native.Unsupported):
        core_gives("", {"x": [value]}, [], [])
