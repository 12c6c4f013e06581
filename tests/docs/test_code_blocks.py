"""The code in the README and the docs works as it is written."""

import re
import shutil

import pytest
from docs.code_blocks import PAGES, blocks_of
from docs.running import check_command, check_without_running, run
from docs.stand_ins import write_stand_ins

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
CODE = [block for block in BLOCKS if block.language not in ("", "text")]
# test_contributing.py follows these from end to end.
TO_RUN = [b for b in CODE if not b.why_not_run and not b.section.startswith("Adding a ")]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return write_stand_ins(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture
def among_stand_ins(stand_ins, tmp_path, monkeypatch):
    import huggingface_hub.constants

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work", symlinks=True))


@pytest.mark.parametrize("block", TO_RUN, ids=str)
def test_a_block_runs(block, among_stand_ins):
    run(block)


@pytest.mark.parametrize("block", CODE, ids=str)
def test_a_block_parses_and_names_only_what_exists(block):
    check_without_running(block)


def test_commands_in_prose_name_only_what_exists():
    spans = r"`((?:tokenmill|make|pip install) [^`]+)`"
    lines = [line for page in PAGES for line in re.findall(spans, page.read_text("utf-8"))]
    assert len(lines) > 10
    for line in lines:
        check_command(line)


def test_no_block_escapes():
    fences = sum(len(re.findall(r"(?m)^ *```", page.read_text("utf-8"))) for page in PAGES)
    assert fences == 2 * len(BLOCKS)
    unnamed = [b for b in BLOCKS if not b.language and re.search(r"tokenmill[ .]", b.code)]
    assert list(map(str, unnamed)) == [], "Name these blocks' language."


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", "tokenmill build chats.jsonl --model M --packed -o out"),
        ("console", "$ tokenmill --version\ntokenmill, version 0\n"),
        ("python", "tokenmill.check('chats.jsonl', model=M).rows"),
        ("yaml", "sources: [{path: chats.jsonl, repeats: 2}]"),
        ("json", '{"messages": [{"role": "user", "content": "Unanswered"}]}'),
    ],
)
def test_a_stale_block_would_fail(language, code, among_stand_ins):
    with pytest.raises(Exception, match=r"--packed|now prints|'rows'|repeats|no answer"):
        run(BLOCKS[0]._replace(language=language, code=code))
