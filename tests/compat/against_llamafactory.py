"""Run by test_originals.py, with llamafactory 0.7.1 on the path."""

import gzip
import json
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import pytest
from compat.llamafactory_cases import assert_same, batches, data_arguments, processor
from compat.originals import llamafactory_module
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from support.shared_data import shared
from tokenmill.compat import llamafactory as ours
from tokenmill.compat._llamafactory.formats import FORMATS

original, templates = llamafactory_module("preprocess"), llamafactory_module("template")
pytestmark = pytest.mark.filterwarnings("ignore:Dropped", "ignore:Packing")
MODELS = {"llama3": "llama3", "qwen": "qwen3", "yi": "qwen3", "gemma": "gemma3"}


def both_templates(name, tokenizer):
    """Ours is made first, from the tokenizer as it was, and is given the original's wording."""
    theirs = templates.templates[name]
    mine = ours.get_template(
        name,
        tokenizer,
        default_system=theirs.default_system if FORMATS[name].default_system is None else None,
        format_tools=lambda tools: theirs.format_tools.apply(content=tools)[0],
    )
    return mine, templates.get_template_and_fix_tokenizer(tokenizer, name)


def compare(examples, mine, theirs, tokenizer, images, args):
    expected = original.preprocess_supervised_dataset(
        deepcopy(examples), theirs, tokenizer, images, args
    )
    packed = original.preprocess_packed_supervised_dataset(examples, theirs, tokenizer, args)
    for template in (mine, theirs):
        made = ours.preprocess_supervised_dataset(examples, template, tokenizer, images, args)
        assert_same(made, expected, theirs.efficient_eos)
        assert (
            ours.preprocess_packed_supervised_dataset(examples, template, tokenizer, args) == packed
        )


@pytest.mark.parametrize("name", FORMATS)
def test_rows_are_equal_with_their_template_and_with_ours(name, load):
    tokenizer = load(MODELS.get(name, "llama2"))
    mine, theirs = both_templates(name, tokenizer)
    assert mine.efficient_eos == theirs.efficient_eos

    @seed(1)
    @settings(max_examples=50, deadline=None, database=None)
    @given(batches(), st.sampled_from([None, processor()]), data_arguments)
    def check(examples, images, args):
        compare(examples, mine, theirs, tokenizer, images, args)

    check()


@pytest.mark.parametrize("name", ["chatglm3", "intern", "zephyr"])
@pytest.mark.parametrize("efficient_eos", [False, True])
def test_rows_are_equal_with_templates_that_we_lack(name, efficient_eos, llama2):
    theirs = replace(templates.templates[name], efficient_eos=efficient_eos)

    @seed(1)
    @settings(max_examples=15, deadline=None, database=None)
    @given(batches(), data_arguments)
    def check(examples, args):
        compare(examples, theirs, theirs, llama2, None, args)

    check()


def test_rows_are_equal_on_enough_real_chats_for_a_native_encoder(load):
    with gzip.open(shared("bulk/mtbench101.jsonl.gz")) as file:
        chats = [json.loads(line)["messages"] for line in file][:700]
    examples = {"prompt": [chat[:-1] for chat in chats], "response": [chat[-1:] for chat in chats]}
    examples |= {name: [""] * len(chats) for name in ("system", "tools")}
    args = SimpleNamespace(cutoff_len=256, reserved_label_len=1, train_on_prompt=False)
    tokenizer = load("llama2")
    compare(examples, *both_templates("mistral", tokenizer), tokenizer, None, args)


def test_the_printers_print_the_same(llama2, capsys):
    example = {"input_ids": [1, 697, 1023, 2], "labels": [-100, -100, 1023, 2]}
    original.print_supervised_dataset_example(example, llama2)
    expected = capsys.readouterr().out
    ours.print_supervised_dataset_example(example, llama2)
    assert capsys.readouterr().out == expected
