"""Each option that a message about a file suggests is tried, as a shell would pass it."""

import json
import re
import shlex
from pathlib import Path

import pytest

from support.command import command  # noqa: F401
from support.tiny import TINY_MODEL

ROW = '{"question": "q", "answer": "a"}\n'
TABLE = [["question", "answer"], ["q", "a"]]
SPLITS = {"data/train.jsonl": ROW, "data/test.jsonl": ROW * 2}
UNDER_KEYS = {"a.json": json.dumps({"my set": [json.loads(ROW)], "b": [json.loads(ROW)] * 2})}
TITLED = {"a.txt": "Notes\nquestion\tanswer\nq\ta\n"}
WITH_ERROR = [["question", "answer", "it's $x"], ["q", "a", "#N/A"]]

# The files, and the rows that are kept with each suggested option in turn.
CASES = {
    "splits": (SPLITS, [1, 3]),
    "rows under several keys": (UNDER_KEYS, [1, 3]),
    "a table in text": (TITLED, [1, 3]),
    "a row's encoding": (
        {"a.jsonl": '{"text": "café"}'.encode("cp1252") + b'\n{"text": "b"}'},
        [2],
    ),
    "a header's encoding": ({"a.csv": "text,clé\nété,1\n".encode("cp1252")}, [1]),
    "several sheets": ({"a.xlsx": {"Jo's $set": TABLE, "b": TABLE}}, [1]),
    "an unused sheet": ({"a.xlsx": {"Jo's $set": TABLE, "b": [["A note"]]}}, [1]),
    "an error in an unused column": ({"a.xlsx": {"a": WITH_ERROR}}, [1]),
    "an error in a used column": (
        {"a.xlsx": {"a": [["instruction", "input", "output"], ["q", "#N/A", "a"], ["r", "", "b"]]}},
        [2],
    ),
    "one message in each row": ({"a.csv": "chat id,role,text\n1,user,Hi\n1,assistant,Yo\n"}, [1]),
}
_OPTION = re.compile(
    r"--(?:data-split|file-type|encoding|sheet|column|group-by) (?:'[^']*'|\"'\"|[\w=-])+"
)


@pytest.mark.parametrize("case", CASES)
def test_a_suggested_option_works(command, workbook, case):  # noqa: F811
    files, expected = CASES[case]
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        content = workbook(**content) if isinstance(content, dict) else content
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    check = ["check", name.partition("/")[0], "--model", TINY_MODEL, "--json"]
    first = command(*check)
    if first.status == 0:
        said = " ".join(warning["message"] for warning in json.loads(first.out)["warnings"])
    else:
        said = first.err
    options = list(dict.fromkeys(_OPTION.findall(said)))[: len(expected)]
    assert len(options) == len(expected), said
    for option, rows in zip(options, expected, strict=True):
        ran = command(*check, *shlex.split(option))
        assert ran.status == 0, ran.err
        report = json.loads(ran.out)
        assert report["rows_kept"] == rows
        assert not any(_OPTION.search(warning["message"]) for warning in report["warnings"])
