"""On random templates the core gives what Jinja gives, or declines."""

from random import Random

import pytest
from core.generated_templates import MESSAGES, VARIABLES, expression, program
from core.side_by_side import compare

pytestmark = pytest.mark.core


def rendered_share(outcomes):
    return sum(isinstance(outcome, str) for outcome in outcomes) / len(outcomes)


@pytest.mark.parametrize("seed", range(4))
def test_operations_on_awkward_values(seed):
    random, outcomes = Random(seed), []
    for _ in range(600):
        # A list shows its item's type, which printing alone would hide.
        source = f"{{{{ [{expression(random, random.choice([1, 1, 2, 3]))}] }}}}"
        outcomes += compare(source, VARIABLES, [], [(0, False)], may_decline=True)
    assert rendered_share(outcomes) > 0.3


@pytest.mark.parametrize("seed", range(4))
def test_programs_whose_worlds_go_apart(seed):
    random, outcomes = Random(seed), []
    for _ in range(30):
        outcomes += compare(program(random), {"c": "given"}, MESSAGES, may_decline=True)
    assert rendered_share(outcomes) > 0.6
