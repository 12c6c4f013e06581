import pytest

GOOD = '{"messages": [{"role": "user", "content": ":) \\"a\\": 1"}], "n": {"a" : 1.5}}'
SWALLOWED = '{"messages": [{"role": "user", "content": "u", "role": "assistant", "content": "a"}]}'
PLAIN = '{"messages": [{"role": "user", "content": "u"}]}'


@pytest.mark.parametrize("other", [GOOD, PLAIN, '{"id": 1, "id": 1}'])
@pytest.mark.parametrize("form", ["{0}\n{1}\n{0}\n", "[{0},\n{1},\n{0}]"])
def test_only_a_key_whose_value_is_lost_gives_a_warning(read_saved, form, other):
    [(concern, line)] = read_saved("a.json", form.format(other, SWALLOWED)).concerns
    assert (concern.code, line) == ("repeated_key", 2) and '"role"' in concern.message
