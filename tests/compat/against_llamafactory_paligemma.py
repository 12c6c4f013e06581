"""Run by test_originals.py, with llamafactory 0.8.0 on the path."""

from copy import deepcopy

import pytest
from compat.llamafactory_cases import assert_same, batches, data_arguments, processor
from compat.originals import llamafactory_module
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tokenmill.compat import llamafactory as ours

original = llamafactory_module("processors.supervised")


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize(("name", "model"), [("gemma", "gemma3"), ("default", "llama2")])
def test_image_tokens_and_token_types_are_equal(name, model, load):
    tokenizer = load(model)
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    theirs = llamafactory_module("template").get_template_and_fix_tokenizer(tokenizer, name)
    mine = ours.get_template(
        name, tokenizer, format_tools=lambda tools: theirs.format_tools.apply(content=tools)[0]
    )

    @seed(1)
    @settings(max_examples=50, deadline=None, database=None)
    @given(batches(), st.sampled_from([processor(), processor(image_seq_length=5)]), data_arguments)
    def check(examples, images, args):
        expected = original.preprocess_supervised_dataset(
            deepcopy(examples), theirs, tokenizer, images, args
        )
        for template in (mine, theirs):
            made = ours.preprocess_supervised_dataset(examples, template, tokenizer, images, args)
            assert_same(made, expected, theirs.efficient_eos)

    check()
