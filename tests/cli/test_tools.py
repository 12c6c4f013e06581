import json

import jsonschema

from support.log_forms import LOG_FORMS, save_log
from support.real_models import model_folder
from support.tiny import chat, write_jsonl

ARGUMENTS = [
    {"port": "Oban", "days": 2, "filter": {"above": 1.5, "names": ["a"]}},
    {"port": "Wick", "days": 2.5, "filter": {"above": 2}, "note": None},
]


def session(path):
    messages = [{"role": "user", "content": "Tides?"}]
    for n, (name, arguments) in enumerate([("wind", {}), *(("tide", a) for a in ARGUMENTS)]):
        function = {"name": name, "arguments": json.dumps(arguments)}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"{n}", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": f"{n}", "content": "high"})
    return save_log(LOG_FORMS["claude_code"]({"messages": messages}, "s"), path)


def test_a_draft_describes_every_call_and_holds_none_of_its_values(command, tmp_path):
    ran = command("tools", session(tmp_path / "run"))
    tide, wind = (tool["function"] for tool in json.loads(ran.out))
    assert (tide["name"], wind["name"]) == ("tide", "wind")
    assert tide["parameters"]["required"] == ["port", "days", "filter"]
    validator = jsonschema.Draft202012Validator(tide["parameters"])
    validator.check_schema(tide["parameters"])
    assert all(map(validator.is_valid, ARGUMENTS))
    for wrong in ({"port": 1}, {"filter": {}}, {"filter": {"above": 1, "names": [1]}}):
        assert not validator.is_valid(ARGUMENTS[0] | wrong)
    assert "Oban" not in ran.out


def test_the_warnings_remedy_makes_it_go_away(command, tmp_path):
    check = ["check", session(tmp_path / "run"), "--model", model_folder("qwen3")]
    assert "tokenmill tools" in command(*check).err
    assert command("tools", check[1], "-o", "tools.json").status == 0
    warned = command(*check, "--tools", "tools.json").err
    assert "no_tool_definitions" not in warned
    assert "undeclared_tool" not in warned


def test_an_edited_draft_is_not_replaced_unasked(command, tmp_path):
    (tmp_path / "tools.json").write_text("edited")
    draft = ["tools", session(tmp_path / "run"), "-o", "tools.json"]
    assert "--overwrite" in command(*draft).err
    assert (tmp_path / "tools.json").read_text() == "edited"
    assert command(*draft, "--overwrite").status == 0


def test_data_with_no_calls_is_refused(command, tmp_path):
    ran = command("tools", write_jsonl(tmp_path / "a.jsonl", [chat("Q", "A")]))
    assert (ran.status, "no tool calls" in ran.err) == (1, True)
