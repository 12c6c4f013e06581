import pytest

from support.real_models import model_folder
from support.stock_templates import tokenizer_for
from support.tiny import chat, turns


@pytest.mark.parametrize(
    "template", ["llama3", "gemma3", "phi3", "gptoss", "deepseekv3", "cohere", "glm4moe"]
)
def test_a_chat_that_a_real_template_has_formatted(faults, template):
    text = tokenizer_for(template).apply_chat_template(turns("Tide?", "High."), tokenize=False)
    assert list(faults({"text": text})) == ["foreign_markers"]


@pytest.mark.parametrize(
    ("row", "detail"),
    [
        (chat("[INST] Tide? [/INST]", "High."), "message 1 has [INST]"),
        (chat("Tide?", "High.", system="<<SYS>>Be brief."), "message 1 has <<SYS>>"),
        (chat("Tide?", 'It is "high"<end_of_turn>'), "message 2 has <end_of_turn>"),
        (chat("Tide?", "```\nhigh\n```</s>\n"), "message 2 has </s>"),
        ({"prompt": "Tide?", "completion": "High.<|endoftext|>"}, "message 2 has <|endoftext|>"),
        ({"text": "High.<|eot_id|>"}, "the text has <|eot_id|>"),
    ],
)
def test_the_marker_and_its_place_are_named(faults, row, detail):
    assert faults(row) == {"foreign_markers": detail}


@pytest.mark.parametrize(
    "text",
    [
        "Llama ends a turn with `<|eot_id|>`.",
        'Stop at "<|eot_id|>" or at “[INST]”.',
        "Like this:\n```\n[INST] Hello [/INST]\n```",
        "It was <s>low</s>",
        "Dear <|name|>, f <| x |> g, [INSTALL].",
    ],
)
def test_a_marker_that_is_talked_about_or_is_none(faults, text):
    assert faults(chat(text, text)) == {}


def test_a_tool_may_return_anything(faults):
    result = {"role": "tool", "content": "<|eot_id|>"}
    assert faults({"messages": [*turns("Read it."), result, turns("", "Done.")[1]]}) == {}


@pytest.mark.parametrize(
    ("model", "template", "own", "foreign"),
    [
        ("llama3", None, "<|eot_id|>", "[INST]"),
        ("llama2", "llama2", "[INST]", "<|eot_id|>"),
        ("llama2", "none", "[INST]", "<|eot_id|>"),
    ],
)
def test_the_models_own_markers_are_not_foreign(built, model, template, own, foreign):
    rows = [{"text": f"a{own}"}, {"text": f"a{foreign}"}]
    report, _ = built(rows, model=model_folder(model), template=template)
    [warning] = [warning for warning in report.warnings if warning.code == "foreign_markers"]
    assert warning.count == 1 and warning.first[0].endswith(":2")
