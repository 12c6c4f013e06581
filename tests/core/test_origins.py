"""Each character of output knows where it came from."""

import pytest
from core.side_by_side import in_core

pytestmark = pytest.mark.core

MESSAGES = [' é"a\n', "b<c"]
REPLACED = 1 << 31
MARKS = {0: "{}", 1: "«{}»", 2: "⟦{}⟧", 1 | REPLACED: "1({})", 2 | REPLACED: "2({})"}


@pytest.mark.parametrize(
    ("source", "marked"),
    [
        ("{{ '[' ~ x ~ 1 + y }}", '[« é"a\n»1⟦b<c⟧'),
        ("{{ (' .' + x)|trim }}{{ x.lstrip(' é') }}", '.« é"a"a\n»'),
        ("{{ (x ~ '-' ~ y).split('a')[1] }}", "«\n»-⟦b<c⟧"),
        ("{{ (x ~ y)|replace('a\nb', '+-=') }}", '« é"»1(+)2(-=)⟦<c⟧'),
        ("{{ (y ~ '<').replace('<', '&') }}{{ y.replace('c', x) }}", '⟦b⟧2(&)⟦c⟧&⟦b<⟧« é"a\n»'),
        ("{{ (x ~ y)[3:6] }}|{{ (y ~ '.')[::-2] }}|{{ (x ~ y)[-1] }}", "«a\n»⟦b⟧|.⟦<⟧|⟦c⟧"),
        ("{{ messages|join(',') }}{{ y.join('12') }}", '« é"a\n»,⟦b<c⟧1⟦b<c⟧2'),
        ("{{ '({:>4})'.format(y) }}{{ '%s!' % y }}", "( ⟦b<c⟧)⟦b<c⟧!"),
        ("{{ ('x' ~ x)|upper }}{{ y|title }}", 'X« É"A\n»⟦B<C⟧'),
        ("{{ {y: [x, 1]}|tojson }}", '{"⟦b<c⟧": ["« é\\"a\\n»", 1]}'),
        ("{{ x|tojson(ensure_ascii=true) }}", '"« \\u00e9\\"a\\n»"'),
        ("{{ {y: x} }}", "{'⟦b<c⟧': '« é\"a\\n»'}"),
        ("{{ (x ~ y)|indent(2) }}", '« é"a\n»  ⟦b<c⟧'),
        ("{{ '<'|safe + y }}", "<⟦b&lt;c⟧"),
        ("{% macro f(t) %} ({{ t }}) {% endmacro %}{{ f(y)|trim }}", "(⟦b<c⟧)"),
        ("{% set t %}.{{ y }}{% endset %}{% filter upper %}a{{ t }}{% endfilter %}", "A.⟦B<C⟧"),
        ("{% for c in y %}{{ c }},{% endfor %}", "⟦b⟧,⟦<⟧,⟦c⟧,"),
    ],
)
def test_origins_survive(source, marked):
    template = in_core("{% set x, y = messages %}" + source)
    (runs,) = template.render({}, MESSAGES, [(2, False)])
    assert "".join(MARKS[origin].format(text) for text, origin in runs) == marked


def test_equal_texts_from_different_messages_are_kept_apart():
    outcomes = in_core("{{ messages[-1] }}").render({}, ["same", "same"], [(1, False), (2, False)])
    assert outcomes == [[("same", 1)], [("same", 2)]]
