"""Random templates over awkward values."""

import re

VALUES = [
    *[None, True, False, 0, 1, -1, 2, 3, -7, 2**53 + 1, 2**63 - 1, -(2**63), 10**30],
    *[0.0, -0.0, 1.0, 2.5, -1.5, 1e-7, 1e16, 0.1, float("inf"), float("nan")],
    *["", " ", "a", "ab", "b", "role", "12", " -3 ", "1.5e2", "1_0", "nan", "x-ray (it's) 1st"],
    *["a,b,,c", " a  b\tc ", "\x1c\x85a\xa0\u2003", "one\n\ntwo\r\nthree\x0b\n", "é😀ß İǆΣ", "ÉA"],
    *["'", "\"'\\", "<a&b>", "\x00\x7f\u200b", "%s", "%d%%%5s", "{}", "{0}{0!r:>4}{{", "{a}"],
    *[[], [1], [3, 1, 2], ["b", "A", "a"], [None, 1, True, 1.0, "1"], [[1, 2], [0, 5]]],
    *[{}, {"a": 1}, {"b": [], "A": None, "items": "x", "pop": 2}],
    [{"a": 2, "role": "x"}, {"a": 1}, {"a": 1, "b": {"a": "z"}}],
]
VARIABLES = {f"v{index}": value for index, value in enumerate(VALUES)}
MESSAGES = [
    {"role": role, "content": content}
    for role, content in zip("suatau", [" One ", "", "3", "f,our", "Five\n", "six"], strict=True)
]

_FILTERS = """
    tojson string safe e forceescape upper lower capitalize title trim int float abs round length
    list first last reverse items join sort dictsort unique sum min max select reject indent default
    trim(_) replace(_,_) replace(_,_,_) center(_) indent(_) indent(2,_,_) format(_) format(_,_)
    default(_) default(_,true) int(_) float(_) round(1) round(_,'ceil') round(0,'floor') join(_)
    tojson(indent=_) tojson(_,sort_keys=true) tojson(separators=(_,_)) tojson(indent=2) format(a=_)
    sort(_,_) sort(attribute='a') sort(attribute='a,role',reverse=true) dictsort(_,'value')
    dictsort(reverse=true) unique(attribute=_) sum(start=_) sum('a') max(attribute='a') min(_)
    map('string') map('default',_) map(attribute=_) map(attribute='b.a',default=_) join(_,'a')
    select('in',_) reject('eq',_) select('odd') selectattr(_) rejectattr('a','gt',_)
"""
_TESTS = """
    defined undefined none boolean true false integer float number string escaped mapping iterable
    sequence callable even odd upper lower divisibleby(_) sameas(_) in(_) eq(_) ne(_) lt(_) ge(_)
"""
_METHODS = """
    strip() strip(_) lstrip() rstrip(_) split() split(_) split(_,_) split(none,1) rsplit(none,1)
    rsplit(_,1) split(maxsplit=_) splitlines() splitlines(true) startswith(_) endswith((_,_))
    startswith(_,_) replace(_,_) replace(_,_,1) join(_) find(_) rfind(_) find(_,_,_) index(_) count(_)
    partition(_) rpartition(_) removeprefix(_) removesuffix(_) ljust(_) rjust(4,_) center(5) upper()
    lower() title() capitalize() isdigit() isalpha() isalnum() isspace() isupper() isascii()
    format(_) format(_,_) format(a=_) get(_) get(_,_) items() keys() values() copy() append(_)
    a items pop role real
"""
_OPERATORS = "+ - * / // % ** ~ == != < <= > >= and or"
_OTHERS = """
    (_)[_] (_)[_:] (_)[:_] (_)[_:_:_] (_)[::-1] -(_) +(_) not(_) [_,_] (_,) (_,_) {_:_} {'a':_,_:_}
    (_)if(_)else(_) (_)if(_) (_)<(_)<=(_) range(_) range(_,_,_)|list dict(_) dict(a=_,**_) dict(*_)
    '%s|%r'%(_,_) '%5.2s|%-4d|%+05d'%(_,_,_) '%.2f'%(_) '%(a)s'%(_) '{:05}|{:+.1f}'.format(_,_)
    '{:*^6}|{!s:.2}'.format(_,_)
"""


def _fill(pattern, make):
    """Each `_` that is not part of a name becomes an expression."""
    pattern = pattern.replace("sort_keys", "\0")
    first, *rest = pattern.split("_")
    return (first + "".join(make() + text for text in rest)).replace("\0", "sort_keys")


def expression(random, depth):
    """Any operation on any values."""
    if depth == 0:
        return random.choice([*VARIABLES, "missing", "missing", "(v40|safe)", "(v25|safe)"])
    pattern = random.choice(
        [
            f"_|{random.choice(_FILTERS.split())}",
            f"_|{random.choice(_FILTERS.split())}|list",
            f"_ is {random.choice(_TESTS.split())}",
            f"_.{random.choice(_METHODS.split())}",
            f"v{random.randrange(23, 50)}.{random.choice(_METHODS.split())}",
            f"_ {random.choice(_OPERATORS.split())} _",
            f"_ {random.choice(['in', 'not in'])} _",
            random.choice(_OTHERS.split()),
        ]
    )
    return f"({_fill(pattern, lambda: expression(random, random.randrange(depth)))})"


# A grammar whose programs seldom fail, so that the worlds go far apart. A word in capitals is replaced
# by one of its forms. Near the depth limit, only the first few forms are used.
_GRAMMAR = {
    "NAME": ["a", "b", "c"],
    "SMALL": ["0", "1", "2", "-1", "-2", "3"],
    "NUMBER": [
        *["SMALL", "(messages|length)", "ns.n", "(loop.COUNT if loop is defined else 0)"],
        *["(NUMBER + NUMBER)", "(NUMBER - NUMBER)", "(NUMBER % 3)", "(LIST|length)", "(-NUMBER)"],
        *["(NUMBER if TEST else NUMBER)", "(TEXT|length)", "(NUMBER or NUMBER)"],
    ],
    "COUNT": ["index0", "index", "revindex", "revindex0", "length"],
    "LIST": [
        *["messages", "messages[1:]", "messages[::-1]", "ns.l", "LIST[SMALL:]", "LIST[:SMALL]"],
        *["LIST[NUMBER:NUMBER]", "LIST[::-1]", "(LIST|reverse|list)", "(LIST + [ITEM])"],
        *["(LIST|selectattr('role', 'in', 'ua')|list)", "(LIST if TEST else LIST)"],
    ],
    "ITEMS": [
        *["LIST", "LIST", "range(NUMBER)", "range(NUMBER, NUMBER)", "range(NUMBER, SMALL, -1)"],
        *["LIST|reverse", "LIST|map(attribute='role')", "LIST|rejectattr('content')", "TEXT[:3]"],
    ],
    "ITEM": [
        *["(m or {})", "(messages[0] or {})", "(messages[-1] or {})", "{'role': 'u'}"],
        *["(LIST[NUMBER] or {})", "((loop is defined and loop.NEIGHBOUR) or {})"],
    ],
    "NEIGHBOUR": ["previtem", "nextitem"],
    "TEXT": [
        *["'x'", "ns.t", "(NAME|string)", "(ITEM.role|string)", "(ITEM.content|trim)"],
        *["(TEXT ~ NUMBER)", "(TEXT + TEXT)", "(TEXT if TEST else TEXT)", "f(NUMBER)", "g(TEXT)"],
    ],
    "TEST": [
        *["add_generation_prompt", "NAME", "(loop is defined and loop.END)", "ITEM.role == 'u'"],
        *["NUMBER ORDER NUMBER", "NUMBER ORDER NUMBER", "(not TEST)", "(TEST and TEST)", "LIST"],
        *["(TEST or TEST)", "NUMBER", "NAME is defined", "ITEM in LIST", "NUMBER is odd"],
        "(loop is defined and loop.changed(ITEM.role))",
    ],
    "END": ["first", "last"],
    "ORDER": ["<", "<=", "==", "!=", ">", ">="],
    "BODY": ["STEP", "STEP STEP", "STEP STEP STEP"],
    "TURN": [
        *["BODY", "BODY", "BODY {% if TEST %}{% LEAVE %}{% endif %} BODY"],
        "{% set NAME %}BODY{% if TEST %}{% LEAVE %}{% endif %}{% endset %}BODY",
    ],
    "LEAVE": ["break", "continue"],
    "STEP": [
        *["{{ TEXT }}", "{{ NUMBER }}", "{{ NAME }}", "{% set NAME = NUMBER %}"],
        *["{% set NAME = TEXT %}", "{% set ns.n = NUMBER %}", "{% set ns.t = TEXT[-9:] %}"],
        *["{% set ns.l = LIST[:8] %}", "{{ TEST }}", "{% set a, b = NUMBER, TEXT %}"],
        *[
            "{% if TEST %}BODY{% endif %}",
            "{% if TEST %}BODY{% elif TEST %}BODY{% else %}BODY{% endif %}",
        ],
        *["{% for m in LIST %}TURN{% endfor %}", "{% for m in LIST if (TEST) %}TURN{% endfor %}"],
        *[
            "{% for NAME in (ITEMS) %}TURN{% else %}BODY{% endfor %}",
            "{% set NAME %}BODY{% endset %}",
        ],
        *["{% filter upper %}BODY{% endfilter %}", "{% with NAME = NUMBER %}BODY{% endwith %}"],
        *["{% macro g(a, b=NUMBER) %}{{ a }}{{ b }}{{ c }}{% endmacro %}"],
        *["{% call(NAME) h(NUMBER) %}BODY{% endcall %}", "{% generation %}BODY{% endgeneration %}"],
        *["{% if TEST and TEST and TEST %}{{ raise_exception(TEXT) }}{% endif %}"],
    ],
}
_START = (
    "{% set ns = namespace(n=messages|length - 1, t='', l=[]) %}"
    "{% macro f(n) %}{{ n }}{% if 0 < n < 4 %}{{ f(n - 1) }}{% endif %}{{ a }}{% endmacro %}"
    "{% macro g(t) %}<{{ t }}{% set ns.n = ns.n + 1 %}>{% endmacro %}"
    "{% macro h(n) %}[{{ caller(n) }}]{% endmacro %}"
)


def program(random):
    """Loops, branches and variables that depend on the world."""

    def expand(text, depth):
        def choose(word):
            forms = _GRAMMAR[word[0]]
            nests = word[0] in ("NUMBER", "LIST", "ITEM", "TEXT", "TEST", "STEP")
            return expand(random.choice(forms[:4] if nests and depth > 4 else forms), depth + nests)

        return re.sub("[A-Z]{3,}", choose, text)

    return _START + expand("BODY{% for m in LIST %}TURN{% endfor %}BODY{{ ns.n }}{{ ns.t }}", 1)
