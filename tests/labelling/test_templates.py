"""Each way in which a template can use its data gives transformers' text, for every row."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tokenmill
from support.awkward_text import awkward_text
from support.tiny import TINY_MODEL, chat, read_dropped, trained_runs, turns

TOKENIZER = AutoTokenizer.from_pretrained(TINY_MODEL)
FRAME = (
    "{% macro twice(t) %} {{ t }}|{{ t }} {% endmacro %}"
    "{% for m in messages %}{% set c = m.content %}{% set a = args %}<|im_start|>{{ m.role }}\n"
    "{{ c }}{% if m.role == 'user' %}BODY{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
BODIES = [
    "{{ c | upper }}{{ c | length }}{{ c[:2] }}{{ c[-1] }}{{ c | reverse }}",
    "{{ 'long' if c | length > 3 else 'short' }}{{ (c | length) * 2 - 1 }}",
    "{{ c or 'none' }}{{ c and 'some' }}{{ not c }}{{ c | default('d', true) }}",
    "{{ 1 < c | length < 6 }}{{ c in ['a', ''] }}{{ 'a' not in c }}{{ c == messages[0].content }}",
    "{% for letter in c %}{{ letter }},{% else %}empty{% endfor %}",
    "{% for line in c.split('\\n') if line %}{{ loop.index }}:{{ line | trim }};{% endfor %}",
    "{{ twice(c) | trim }}{{ twice(c).lstrip(' a') }}{{ twice(c) | length }}",
    "{{ ('[' ~ c ~ ']') | replace('a', 'b') }}{{ ('a' + c).split('a') | last }}",
    "{{ '({})'.format(c) }}{{ '(%s)' % c }}{{ '%5s' | format(c) }}{{ '-'.join([c, c]) }}",
    "{{ [c, 1] }}{{ {'k': c} }}{{ {c: 1} | tojson }}{{ m }}{{ m | tojson(ensure_ascii=true) }}",
    "{{ '<' + c | safe }}{{ c + (c | safe) }}{{ c | e }}{{ (c | safe) ~ '<' }}",
    "{% set block %} {{ c }} {% endset %}{{ block | trim }}{% filter upper %}x{{ c }}{% endfilter %}",
    "{{ {'a': 'yes'}.get(c, 'no') }}{{ {'a': 'yes'}[c] }}{{ c is lower }}{{ c is in 'ab' }}",
    "{{ [c, 'x'] | select | list | length }}{{ [c, 'b'] | sort | first }}{{ [c, 'a'] | unique | list }}",
    "{{ [m] | selectattr('content') | map(attribute='content') | map('upper') | join('+') }}",
    "{{ [m] | rejectattr('content', 'equalto', 'a') | list | length }}{{ loop.changed(c) }}",
    "{{ c.startswith(('a', '<')) }}{{ c.find('a') }}{{ c.partition(' ')[2] }}{{ c | int + 1 }}",
    "{{ a }}{{ a | tojson }}{{ a.n }}{{ a.n is number }}{{ a.n is none }}{{ 'n' in a }}{{ a | length }}",
    "{% for k, v in a | dictsort %}{{ k }}={{ v | string }}{{ '!' if v }}{{ v == 1 }}{% endfor %}",
    "{% for k, v in a.items() %}{{ k ~ v }}{% endfor %}{{ a.get('n', c) }}{{ a.keys() | list }}",
    "{{ dict(a, x=c) }}{{ dict(x=1, **a) }}{{ a | items | list }}{{ 'some' if a else 'none' }}",
    "{{ a.items is iterable }}{{ a.items is defined }}{{ a['items'] is callable }}{{ c.upper is mapping }}",
    "{% for i in range(c | length) %}{{ i }}{% if i > 1 %}{% break %}{% endif %}{% endfor %}",
    "{% set l = a.values() | list %}{% for v in l %} {{ v | tojson }}\n{% endfor %}"
    "{% set l = a.n %}{% if l is iterable %}{% for v in l %}{{ v | tojson(indent=1) }} {% endfor %}{% endif %}",
    "{% set l = a.n if a.n is iterable else [] %}{% for v in l %}{{ v | tojson }} {% else %}-{% endfor %}",
    "{{ c[1:].strip('a') }}{{ 1 + (c | length) + 2 }}{{ (c | length) % 2 - 1 }}{{ 'a' + c + 'b' + c }}",
    "{{ c != 'a' }}{{ c < 'b' }}{{ 'role' in m }}{{ 'x' not in m }}{{ c in m }}{{ m['{0}'] }}{{ c == '{' }}",
    "{% set s = namespace(t=c, n=1) %}{% set s.n = s.n + 1 %}{{ s.t }}{{ s.n }}{{ s.u }}{{ s['t'] }}",
    "{% macro f() %}{{ caller() }}{% endmacro %}{% set s = namespace(f=f) %}{% call s.f() %}{{ c }}{% endcall %}",
]
numbers = st.sampled_from([0, 1, 2, 1.0, True, False, None, "", "1", [1], {}, [], [[2], "é"]])
rows = st.tuples(
    st.sampled_from(["", "a", " "]) | awkward_text, st.dictionaries(st.sampled_from("nm"), numbers)
)


def with_template(tmp_path, text, **settings):
    (tmp_path / "template.jinja").write_text(text, encoding="utf-8")
    return tokenmill.ChatTokenizer(TINY_MODEL, template=tmp_path / "template.jinja", **settings)


def trained_texts(sample):
    return [TOKENIZER.decode(run) for run in trained_runs(sample.input_ids, sample.labels)]


@pytest.mark.parametrize("body", BODIES)
def test_the_text_is_that_of_transformers(tmp_path, body):
    text = FRAME.replace("BODY", body)
    ours = with_template(tmp_path, text, control_text="keep", template_arg={"args": {}})

    @settings(max_examples=40)
    @given(rows)
    def check(row):
        messages, args = turns(row[0], "a"), row[1]
        expected = TOKENIZER.apply_chat_template(messages, chat_template=text, args=args)
        [sample] = ours.encode(messages, template_arg={"args": args})
        assert sample.input_ids == expected["input_ids"]
        assert trained_texts(sample)[-1].lstrip("\n") == "a<|im_end|>"

    check()


@pytest.mark.parametrize(
    "text",
    [
        "{% for m in messages %}{{ '<|im_start|>{}:{}<|im_end|>'.format(m.role, m.content) }}"
        "{% endfor %}{{ '<|im_start|>assistant:' if add_generation_prompt }}",
        "{% filter trim %} {% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>\n"
        "{% endfor %}{{ '<|im_start|>assistant:' if add_generation_prompt }} {% endfilter %}",
        "{% set s = namespace(all='') %}{% for m in messages %}"
        "{% set s.all = s.all ~ '@' ~ m.role ~ ':' ~ m.content ~ '<|im_end|>' %}{% endfor %}"
        "{{ (s.all ~ ('@assistant:' if add_generation_prompt)) | replace('@', '<|im_start|>') }}",
    ],
)
def test_answers_are_found_where_a_template_works_on_its_whole_output(tmp_path, text):
    [sample] = with_template(tmp_path, text).encode(turns("one", "two", "three", "four"))
    assert trained_texts(sample) == ["two<|im_end|>", "four<|im_end|>"]


def test_a_row_on_which_a_step_fails_gets_the_templates_own_error(built, tmp_path):
    (tmp_path / "t.jinja").write_text(FRAME.replace("BODY", "{{ c[:c.index('q')] }}"))
    rows = [chat(question, "a") for question in ("aq", "b", "ccq", "d", "eq")]
    report, output = built(rows, template=tmp_path / "t.jinja", max_invalid=1, verify=True)
    assert report.rows_kept == 3
    assert [(row["line"], row["detail"][-19:]) for row in read_dropped(output)] == [
        (2, "substring not found"),
        (4, "substring not found"),
    ]


def test_a_step_that_fails_refuses_the_row_even_if_nothing_is_written_of_it(tmp_path):
    ours = with_template(tmp_path, FRAME.replace("BODY", "{% set unused = c.index('q') %}"))
    ours.encode(turns("aq", "a"))
    with pytest.raises(tokenmill.TokenmillError, match="substring not found"):
        ours.encode(turns("b", "a"))


def test_an_answer_is_found_where_nothing_parts_it_from_its_question(tmp_path):
    text = "{% filter upper %}{% for m in messages %}{{ m.content }}{% endfor %}{% endfilter %}<|im_end|>"
    [sample] = with_template(tmp_path, text).encode(turns("one.", "two"))
    assert trained_texts(sample) == ["TWO<|im_end|>"]


def test_a_template_that_is_not_repeatable_is_refused(tmp_path):
    text = FRAME.replace("BODY", "{% for _ in range(20) %}{{ range(1000) | random }}{% endfor %}")
    with pytest.raises(tokenmill.TokenmillError, match="certain"):
        with_template(tmp_path, text).encode(turns("one", "two"))


@pytest.mark.parametrize(
    "runaway",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        "{% set s = namespace(t='x') %}{% for _ in range(99) %}{% set s.t = s.t + s.t %}{% endfor %}",
        "{% set s = namespace(t=c) %}{% for _ in range(99) %}{% set s.t = s.t ~ s.t %}{% endfor %}",
        "{% set s = namespace(n=9) %}{% for _ in range(99) %}{% set s.n = s.n * s.n %}{% endfor %}",
        "{% set big = 'x' * 1000000 %}{% for _ in range(99999) %}{{ big }}{% endfor %}",
        "{{ 'x' * 10**12 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ c.ljust(10**12) }}",
        "{{ c | center(10**12) }}",
    ],
)
def test_a_template_that_never_ends_is_stopped(tmp_path, runaway):
    with pytest.raises(
        tokenmill.TokenmillError, match=r"template was stopped because it .* without end"
    ):
        with_template(tmp_path, FRAME.replace("BODY", runaway)).encode(turns("one", "two"))


@pytest.mark.parametrize(
    "escape",
    [
        "{{ c.__class__.__mro__ }}",
        "{{ raise_exception.__globals__.keys() }}",
        "{{ '{0.__class__.__name__.x}'.format(c) }}",
        "{{ a.node.operation }}",
        "{{ messages.append(1) }}",
        "{{ namespace(__html__=1) }}",
    ],
)
def test_a_template_cannot_leave_its_sandbox(tmp_path, escape):
    ours = with_template(
        tmp_path, FRAME.replace("BODY", f"{{% if c == 'one' %}}{escape}{{% endif %}}")
    )
    with pytest.raises(tokenmill.TokenmillError, match="the chat template refused it"):
        ours.encode(turns("one", "two"), template_arg={"args": {"n": 1}})


def test_broken_jinja_is_refused_with_its_line(tmp_path):
    with pytest.raises(tokenmill.TokenmillError, match="not valid Jinja at line 2"):
        with_template(tmp_path, "fine\n{% if %}")
