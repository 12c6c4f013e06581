"""The names that a release's docs showed still exist. Add those that new docs show."""

import inspect
from pkgutil import resolve_name

import pytest

import tokenmill
from tokenmill._cli.command import tokenmill as command

PYTHON = {
    "tokenmill": """build check read Recipe.load Recipe.save Sample TokenmillError Report.to_dict
        Report.to_json Report.to_html ChatTokenizer.encode ChatTokenizer.prompt
        ChatTokenizer.extend ChatTokenizer.decode ChatTokenizer.stop_ids""",
    "tokenmill.torch": "Dataset Collator PairCollator TreeCollator use_tree_attention",
    "tokenmill.compat.liger": "generate_tokenized_dataset prepare_dataset",
    "tokenmill.compat.llamafactory": "get_template preprocess_supervised_dataset",
    "tokenmill.compat.raft": "get_custom_dataset raft_tokenize tokenize_dialog",
    "tokenmill.compat.telechat": "main",
    "tokenmill.compat.torchtune": "ChatMLTemplate Llama3Tokenizer Message PromptTemplate",
}
# The options of `build` are also the keys of recipes, and the arguments of `tokenmill.build`.
OPTIONS = {
    "build": """allow redact keep-text no-reasoning no-images system-file map tree row-length
        output model max-length pack overflow trainer validation recipe schema column
        role where group-by tools data-split chosen-only image-root text-unit file-type encoding
        delimiter sheet dataset-info max-invalid template template-arg date system train-on
        untrained max-tool-result window-context history control-text keep-token no-bos no-eos
        add-token eos-token dedupe near-dedupe near-threshold merge-prefixes exclude drop
        validation-by shuffle seed force-pack sample-multiple pad format keep-column pixels
        workers overwrite work-dir cache ray trust-remote-code allow-outside-images
        allow-image-urls verify strict json""",
    "check": "built sample",
    "show": "origin random seed split tokens json grep source limit full",
    "view": "port no-browser",
    "export": "output map",
    "template": "model json",
    "checksum": "json",
    "prune": "max-size",
}
REPORT = """rows_read rows_kept rows_dropped dropped lines_passed_over log_events files_read
    rows_shortened rows_windowed windows windows_without_task answers_too_long tool_results_cut
    duplicates samples tokens trained_tokens sources fill kind splits warnings departures
    history_tokens encoder verified kept_columns stop_tokens added_tokens vocabulary_size lengths
    limits sample trainer_settings answers redacted notes reasoning_share exact_prompt_share
    tokens_by_part tool_calls trained_token_share trainer_script"""


@pytest.mark.parametrize("module", PYTHON)
def test_python_names(module):
    for name in PYTHON[module].split():
        assert resolve_name(f"{module}:{name}") is not None


@pytest.mark.parametrize("name", OPTIONS)
def test_options(name):
    offered = {flag for option in command.commands[name].params for flag in option.opts}
    assert {f"--{option}" for option in OPTIONS[name].split()} <= offered


def test_keys_of_the_report():
    assert set(REPORT.split()) <= dict(inspect.getmembers(tokenmill.Report)).keys()
