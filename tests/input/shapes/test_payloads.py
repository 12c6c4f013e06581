"""What a model saw or wrote in an API's payload is read, or is named. It never just vanishes."""

import json
import re
from pathlib import Path

import pytest

from support.api_forms import FORMS
from support.peers import run_apart
from support.tiny import chat

HERE = Path(__file__).parent
# These rows are model-written.
PAYLOADS = json.loads((HERE / "payloads.json").read_bytes())
ASK, TIDE = "u:Explain tides.", "u:Tide at Oban?"


def outline(record):
    """As in "u:Hi a:(thought)Yo[call] t:result". An untrained answer is "-"."""

    def one(m):
        thought = f"({m.reasoning})" if m.reasoning else ""
        calls = "".join(f"[{call.name}]" for call in m.tool_calls)
        return f"{m.role[0] if m.train else '-'}:{thought}{m.trained_text()}{calls}"

    return " ".join(map(one, record.messages))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("anthropic_compaction", "u:SUMMARY: code 7731 a:Noted. u:Code? a:7731."),
        ("anthropic_fallback", f"{ASK} a:The moon."),
        ("axolotl_detail_with_reasoning", f"{ASK} a:(REASONING) Right."),
        ("axolotl_reasoning_parts", f"{ASK} a:(Wrong turn. Right turn.)Moon."),
        ("bedrock_document_content", "u:Tides rise.Sum up. a:They rise."),
        ("chat_legacy_function", f"{ASK} a:[f] t: a:Done."),
        (
            "gemini_automatic_function_calling",
            "u:How warm is Oslo? a:[temp] t:17 a:It is 17 degrees.",
        ),
        ("gemini_contents_strings", "u:Summarise this.Tides rise. a:Hi."),
        ("gemini_interactions_steps", "u:Weather? a:[temp] t:17 a:17 degrees."),
        ("harmony_channels", f"{TIDE} a:(I should look it up.)[tide] t:high a:It is high."),
        ("otel_parts", f"{TIDE} a:[tide] t:high a:It is high."),
        ("redacted_reasoning", "u:Tide? a:(Recall the table.)High."),
        ("swift_later_call_mark", f"{ASK} -:[a][b] t:1 t:2 a:Moon."),
        ("swift_loss_lists", f"{ASK} a: Right."),
    ],
)
def test_a_payload_is_read_as_its_model_saw_it(convert, name, expected):
    [record] = convert(PAYLOADS[name]).records
    assert outline(record) == expected


@pytest.mark.parametrize("name", ["axolotl_detail_with_reasoning", "axolotl_reasoning_parts"])
def test_reasoning_that_axolotl_would_mask_is_not_trained(record, name):
    assert record(PAYLOADS[name]).messages[-1].mask.reasoning


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("gemini_search_beside_functions", ["temp", "google_search"]),
        ("responses_additional_tools", ["temp"]),
    ],
)
def test_every_tool_that_was_offered_is_declared(convert, name, tools):
    [record] = convert(PAYLOADS[name]).records
    assert [tool["function"]["name"] for tool in record.tools] == tools


def test_ciphertext_and_files_are_left_out_and_named(convert):
    result = convert(PAYLOADS["anthropic_encrypted_results"])
    assert "[advisor] t:" in outline(result.records[0])
    assert not re.search("QUJDRUZH|JVBERi0x", outline(result.records[0]))
    assert [concern.code for concern, _ in result.concerns] == ["left_out"]


@pytest.mark.parametrize(
    ("before", "more", "named"),
    [
        ([{"type": "web_search_call"}], {}, "web_search_call"),
        ([{"type": "novel_call"}], {}, "novel_call"),
        ([], {"previous_response_id": "resp_1"}, "the start of the chat"),
    ],
)
def test_an_answer_to_what_the_row_lacks_is_marked(convert, before, more, named):
    question, answer = FORMS["responses"](chat("Tide?", "High."))["input"]
    [record] = convert({"input": [question, *before, answer], **more}).records
    assert named in record.messages[-1].extra["missing_context"]


# These hold nothing that a model reads or writes as text. Some only describe the part they are in.
WITHOUT_TEXT = {
    "anthropic": {"redacted_thinking", "fallback"},
    "chat": set(),
    "responses": set(),
    "gemini": {"thought", "thought_signature"},
    "bedrock": {"cachePoint"},
}
PACKAGES = [
    *("anthropic==2.25.0", "openai==3.76.1", "google-genai==3.12.0"),
    *("types-boto3-bedrock-runtime==1.43.62", "botocore"),
]


def with_added(api, added, at):
    question, answer = [{"type": "text", "text": text} for text in ("Tide?", "High.")]
    plain = chat([question], [answer])
    row = plain if api == "chat" else FORMS[api](chat("Tide?", "High."))
    [turns] = row.values()
    if api == "responses":
        turns[1:1] = added
    else:
        turns[at]["parts" if api == "gemini" else "content"][:0] = added
    return row


@pytest.mark.peers
def test_every_type_in_the_apis_packages_is_read_or_refused(convert):
    examples = json.loads(run_apart(PACKAGES, HERE / "api_types.py"))
    assert sum(map(len, examples.values())) > 80
    for api, typed in examples.items():
        [plain], lost = convert(with_added(api, [], 0)).records, set()
        for (kind, example), at in ((each, at) for each in typed for at in (0, 1)):
            result = convert(with_added(api, [example], at))
            if result.records == [plain] and not result.concerns:
                lost.add(kind)
        assert (api, lost) == (api, WITHOUT_TEXT[api])
