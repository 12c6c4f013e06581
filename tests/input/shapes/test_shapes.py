import pytest

from tokenmill._base.chat import Chat, Completion, Message, Pair, Text, ToolCall
from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._config.reading import Reading
from tokenmill._input.shapes import detect
from tokenmill._input.shapes.known.raft import raft_messages

ASK = {"role": "user", "content": "Q"}
ANSWER = {"role": "assistant", "content": "A"}
EXCHANGE = Chat([Message("user", "Q"), Message("assistant", "A")])


def turns(chat):
    return [(message.role, message.content) for message in chat.messages]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("messages", {"messages": [ASK], "prompt": "Q", "text": "formatted"}),
        ("messages", {"conversation": [ASK]}),
        ("sharegpt", {"conversations": [{"from": "human", "value": "Q"}]}),
        ("alpaca", {"instruction": "Q", "input": "x", "output": "A", "text": "formatted"}),
        ("alpaca", {"Instruction ": "Q", "Response": "A"}),
        ("completion", {"prompt": "Q", "completion": "A"}),
        ("qa", {"Q": "Q", "A": "A", "label": "0"}),
        ("telechat", {"input": "Q", "output": "A"}),
        ("xtuner", {"conversation": [{"input": "Q", "output": "A"}]}),
        ("raft", {"instruction": "D\nQ", "question": "Q", "answer": "A", "cot_answer": "A"}),
        ("text", {"text": "T", "label": False}),
        ("text", {"text": "T", "input": [ASK], "body": {"input": "x"}}),
        ("api", {"text": "formatted", "input": [ASK], "output": "A"}),
    ],
)
def test_each_shape_is_detected(name, row):
    assert detect([row], Reading(), "a").name == name


def test_alpaca_joins_its_input_and_keeps_system_and_history(record):
    row = {
        "instruction": "Add",
        "input": "1 2",
        "output": 3,
        "system": "S",
        "history": [["q", "a"]],
    }
    assert turns(record(row)) == [
        ("system", "S"),
        ("user", "q"),
        ("assistant", "a"),
        ("user", "Add\n1 2"),
        ("assistant", "3"),
    ]


@pytest.mark.parametrize("nothing", ["", None, float("nan")])
def test_alpaca_needs_only_one_of_instruction_and_input(convert, nothing):
    rows = [{"instruction": "Q", "input": nothing}, {"instruction": nothing, "input": "Q"}]
    assert convert(*(row | {"output": "A"} for row in rows)).records == [EXCHANGE] * 2


def test_two_strings_stay_a_completion_unless_the_row_has_more(record):
    row = {"prompt": "Colour: ", "completion": '[{"role": "user"}]'}
    assert record(row) == Completion(*row.values())
    assert turns(record(row | {"system": "S"}))[0] == ("system", "S")


def test_answers_inside_a_prompt_are_not_trained(record):
    chat = record({"prompt": [ASK, ANSWER, ASK], "completion": [ANSWER]})
    assert [m.train for m in chat.messages if m.role == "assistant"] == [False, True]


def test_telechat_markers_become_turns(record, reason):
    row = {"input": "<_user>q1<_bot>a1<_end><_user>q2", "output": "<_bot>a2"}
    assert [content for _, content in turns(record(row))] == ["q1", "a1", "q2", "a2"]
    assert "do not alternate" in reason({"input": "q1<_user>q2", "output": "a"})


def test_an_xtuner_output_alone_is_text(record):
    assert record({"conversation": [{"system": "", "input": "", "output": "T"}]}) == Text("T")


def test_raft_asks_the_last_line_about_the_lines_before(record):
    chat = record({"instruction": "D1\nD2\nWhy?", "cot_answer": "So.", "context": "D1 D2"})
    _, asked, answered = (content for _, content in turns(chat))
    assert asked.startswith("Question: Why?\n\nDocuments:\nD1\nD2\n") and answered == "So."
    assert all(mark in asked for mark in ("##begin_quote##", "##end_quote##", "<ANSWER>:"))


def test_a_raft_prompt_may_hold_other_braces():
    messages = raft_messages("{context}?", "C", "A", user_prompt="{x} {question} {context}")
    assert messages[1].content == "{x} {context}? C"


def test_columns_can_be_named(record):
    assert record({"F": "Q", "G": "A"}, column={"prompt": "f", "completion": "G"}) == Completion(
        "Q", "A"
    )
    row = {"instruction": "Q", "context": "C", "response": "A", "cot": "R"}
    assert record(row, column={"input": "context", "reasoning": "cot"}).messages == [
        Message("user", "Q\nC"),
        Message("assistant", "A", "R"),
    ]


@pytest.mark.parametrize(
    ("row", "settings", "expected"),
    [
        ({"F": 1, "G": 2}, {}, ['columns "F", "G"', "--column prompt=NAME"]),
        ({"problem": 1, "solution": 2, "answer": 3}, {}, ["answer=solution", "answer=answer"]),
        ({"prompt": 1, "question": 2, "answer": 3}, {}, ["--schema qa", "--schema completion"]),
        ({"text": 1}, {"schema": "alpaca"}, ["--column instruction=NAME --column output=NAME"]),
        ({"text": 1}, {"column": {"text": "body"}}, ['no column "body"', 'found: "text"']),
        ({"prompt": 1, "chosen": 2, "rejected": 3}, {"schema": "qa"}, ["preference pairs"]),
        ({"data": [{"text": 1}, {"text": 2}]}, {}, ['list under "data"']),
        ("words", {}, ["text, not an object"]),
    ],
)
def test_an_unclear_file_is_refused_with_the_option_that_settles_it(row, settings, expected):
    with pytest.raises(TokenmillError, match=r"^a\.csv: ") as error:
        detect([row], Reading(**settings), "a.csv")
    assert all(part in str(error.value) for part in expected), error.value


@pytest.mark.parametrize(
    "settings", [{"schema": "alpca"}, {"column": {"promt": "Q"}}, {"role": {"x": "asistant"}}]
)
def test_a_mistyped_setting_suggests_the_nearest(settings):
    with pytest.raises(UsageError, match="Did you mean"):
        detect([{"text": "T"}], Reading(**settings), "a")


def test_the_chosen_side_of_a_pair_is_trained_only_when_named(record, convert):
    pair = {"prompt": "Q", "chosen": "A", "rejected": "B"}
    assert record(pair, column={"completion": "chosen"}) == Completion("Q", "A")
    plain = {"prompt": "Q", "completion": "A"}
    [(position, detail)] = convert(plain, plain, plain | pair).invalid
    assert position == 2 and "preference pairs" in detail


def test_a_few_odd_rows_are_invalid_and_do_not_decide_the_shape(convert):
    good = {"question": "Q", "answer": "A"}
    result = convert(None, {"text": "T"}, good, good, good, {"question": "Q", "answer": ""})
    assert (result.positions, result.records) == ([2, 3, 4], [EXCHANGE] * 3)


def test_a_column_first_seen_after_detection_is_still_used(convert):
    rows = [{"messages": [ASK]}] * 300 + [{"messages": [ASK], "system": "S"}]
    assert turns(convert(*rows).records[-1]) == [("system", "S"), ("user", "Q")]


def test_unused_content_is_a_warning_until_it_is_ignored(convert):
    base = {"question": "Q", "answer": "A", "id": "17"}
    rows = [base | {"context": ""}, base | {"context": "C"}, base | {"notes": "long " * 30}]
    concerns = convert(*rows).concerns
    assert [(concern.code, position) for concern, position in concerns] == [
        ("unused_column", 1),
        ("unused_column", 2),
    ]
    assert '"context"' in concerns[0][0].message
    assert convert(*rows, column={"context": "", "notes": ""}).concerns == []


def test_a_second_system_message_is_a_warning(convert):
    result = convert({"messages": [{"role": "system", "content": "own"}], "system": "other"})
    assert turns(result.records[0]) == [("system", "own")]
    assert [concern.code for concern, _ in result.concerns] == ["unused_column"]


def test_a_label_of_zero_is_refused_and_any_label_can_be_ignored(convert, record):
    [(_, detail)] = convert({"messages": [ASK, ANSWER], "label": 0}).invalid
    assert "--chosen-only" in detail and "--column label=" in detail
    assert record({"messages": [ASK, ANSWER], "label": 1}, chosen_only=True) == EXCHANGE
    bad = convert({"messages": [ASK, ANSWER], "label": 0}, chosen_only=True)
    assert bad.unwanted[0].reason == "labelled_bad"
    assert record({"messages": [ASK, ANSWER], "label": False}, column={"label": ""}) == EXCHANGE


WRONG = {"role": "assistant", "content": "B"}


@pytest.mark.parametrize(
    "rejected",
    [
        {"rejected_response": "B"},
        {"rejected_response": [WRONG]},
        {"rejected_messages": [ASK, WRONG]},
    ],
)
def test_swifts_rejected_answer_makes_a_pair(record, rejected):
    row = {"messages": [ASK, ANSWER], **rejected}
    assert record(row) == Pair(EXCHANGE, Chat([Message("user", "Q"), Message("assistant", "B")]))
    assert record(row, chosen_only=True) == EXCHANGE


@pytest.mark.parametrize("repeated", [False, True])
def test_the_chosen_one_of_two_trajectories_is_trained_from_where_they_part(record, repeated):
    prompt, steps = [ASK, ANSWER, ASK], [ANSWER, {"role": "tool", "content": "3"}, ANSWER]
    row = {"prompt": prompt, "chosen": prompt * repeated + steps}
    chat = record(row | {"rejected": prompt * repeated + [WRONG]}, chosen_only=True)
    assert [m.train for m in chat.messages if m.role == "assistant"] == [False, True, True]


def test_xlams_answers_are_calls_and_its_parameters_a_schema(record):
    parameters = {"port": {"type": "str"}, "days": {"type": "List[int], optional"}}
    chat = record(
        {
            "query": "Q",
            "answers": '[{"name": "tide", "arguments": {"port": "Ayr"}}]',
            "tools": [{"name": "tide", "parameters": parameters}],
        }
    )
    assert chat.messages[1].tool_calls == (ToolCall("tide", {"port": "Ayr"}),)
    assert chat.tools[0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"port": {"type": "string"}, "days": {"type": "array"}},
        "required": ["port"],
    }


def test_a_transcript_becomes_turns_when_asked(record, convert):
    start = "\n\nHuman: Q\n\nAssistant:"
    pair = {"chosen": f"{start} A", "rejected": f"{start} B"}
    assert [concern.code for concern, _ in convert(pair).concerns] == ["transcript"]
    assert record({"text": f"{start} A"}, schema="transcript") == EXCHANGE
    for row in (pair, {"prompt": start, "chosen": " A", "rejected": " B"}):
        read = record(row, schema="transcript")
        assert (read.chosen, turns(read.rejected)[1]) == (EXCHANGE, ("assistant", "B"))


def test_one_message_a_row_is_refused_with_the_column_that_groups_them():
    rows = [{"id": n, "thread": n // 2, **(ASK, ANSWER)[n % 2]} for n in range(4)]
    with pytest.raises(TokenmillError, match="--group-by thread"):
        detect(rows, Reading(), "a")


def test_a_log_says_what_it_lacks_and_its_other_columns_are_facts_about_the_run(convert):
    calls = {"role": "assistant", "tool_calls": [{"name": "tide"}]}
    facts = {"log_format": "codex", "cwd": "the harbour", "label": False, "tools": None}
    result = convert(facts | {"messages": [ASK, calls]}, facts | {"messages": []})
    codes = [concern.code for concern, _ in result.concerns]
    assert codes == ["no_system_prompt", "no_tool_definitions"]
    assert result.unwanted[1].reason == "nothing_to_train"


def test_texts_with_a_speaker_and_no_chat_are_texts(convert):
    result = convert({"text": "Q", "from": "user"}, {"text": "A", "from": "assistant"})
    assert result.records == [Text("Q"), Text("A")]
    assert {concern.code for concern, _ in result.concerns} == {"unused_column"}
