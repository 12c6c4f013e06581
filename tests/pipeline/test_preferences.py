import json

import pytest
from tokenizers import Tokenizer

import tokenmill
from support.real_models import model_folder
from support.tiny import (
    TINY_MODEL,
    chat,
    read_dropped,
    read_origins,
    read_rows,
    trained_runs,
    turns,
    write_jsonl,
)
from tokenmill import TokenmillError
from tokenmill._inspect.show import BuiltFolder

decode = Tokenizer.from_file(str(TINY_MODEL / "tokenizer.json")).decode
PAIR = {"prompt": "Sky?", "chosen": "Blue.", "rejected": "Red."}
RATED = [chat("Sky?", "Blue.") | {"label": True}, chat("Sky?", "Red.") | {"label": False}]


def said(text):
    return {"role": "assistant", "content": text}


def expected(prompt, **answers):
    """From the ids that an ordinary chat is given."""
    tokenizer = tokenmill.ChatTokenizer(TINY_MODEL, train_on="last")
    row = {"prompt_ids": tokenizer.prompt(prompt)}
    for name, text in answers.items():
        [sample] = tokenizer.encode([*prompt, said(text)])
        [row[f"{name}_ids"]] = trained_runs(sample.input_ids, sample.labels)
    return row


SHAPES = {
    "texts": PAIR,
    "explicit": {"prompt": turns("Sky?"), "chosen": [said("Blue.")], "rejected": [said("Red.")]},
    "implicit": {"chosen": turns("Sky?", "Blue."), "rejected": turns("Sky?", "Red.")},
    "both": {
        "prompt": "Sky?",
        "messages": turns("Sky?", "Blue."),
        "chosen": turns("Sky?", "Blue."),
        "rejected": turns("Sky?", "Red."),
    },
    "alpaca": {"instruction": "Sky?", "input": "", "chosen": "Blue.", "rejected": "Red."},
    "sharegpt": {
        "conversations": [{"from": "human", "value": "Sky?"}],
        "chosen": {"from": "gpt", "value": "Blue."},
        "rejected": {"from": "gpt", "value": "Red."},
    },
    "openai": {
        "input": {"messages": turns("Sky?"), "tools": []},
        "preferred_output": [said("Blue.")],
        "non_preferred_output": [said("Red.")],
    },
}


@pytest.mark.parametrize("row", SHAPES.values(), ids=SHAPES)
def test_every_shape_of_pair_gives_the_same_row(built, row):
    report, out = built([row])
    assert read_rows(out) == [expected(turns("Sky?"), chosen="Blue.", rejected="Red.")]
    assert (report.kind, report.samples, report.warnings) == ("pairs", 1, [])


def test_earlier_answers_are_prompt_and_a_shared_start_is_answer(built):
    prompt = turns("Hi", "Hello.", "Sky?", system="Be brief.")
    sides = {"chosen": "It is blue.", "rejected": "It is red."}
    _, out = built([{name: [*prompt, said(text)] for name, text in sides.items()}])
    assert read_rows(out) == [expected(prompt, **sides)]


def test_a_token_that_merges_with_one_answer_leaves_the_prompt_of_both(built):
    row = {"prompt": "Colour: ", "chosen": "blue", "rejected": "7"}
    _, out = built([row], model=model_folder("llama3"), template="none")
    assert read_rows(out) == [
        {
            "prompt_ids": [128000, 34381, 25],
            "chosen_ids": [6437, 128009],
            "rejected_ids": [220, 22, 128009],
        }
    ]


def test_two_whole_texts_part_at_a_word_and_get_no_template(built):
    _, out = built([{"chosen": "The sky is blue.", "rejected": "The sky is black."}])
    [row] = read_rows(out)
    assert [decode(ids) for ids in row.values()] == ["The sky is", " blue.", " black."]


@pytest.mark.parametrize(
    ("row", "reason", "detail"),
    [
        (PAIR | {"rejected": "Blue."}, "identical_sides", "are the same"),
        (PAIR | {"rejected": ""}, "invalid", '"rejected" is empty'),
        (PAIR | {"prompt": None}, "invalid", "no prompt"),
        (PAIR | {"prompt": turns("Sky?", "Hm.")}, "invalid", "already ends in an answer"),
        (PAIR | {"chosen": turns("Sky?")}, "invalid", "does not end in an answer"),
        (SHAPES["implicit"] | {"prompt": "Sea?"}, "invalid", "a prompt of their own"),
        (SHAPES["implicit"] | {"chosen": turns("Sea?", "Blue.")}, "invalid", "differ before"),
    ],
)
def test_a_pair_that_teaches_nothing_certain_is_dropped_with_its_reason(built, row, reason, detail):
    _, out = built([PAIR, row], max_invalid=0.5)
    [drop] = read_dropped(out)
    assert (drop["line"], drop["reason"]) == (2, reason) and detail in drop["detail"]


def test_a_prompt_that_the_template_rewrites_for_one_side_is_given_as_at_inference(built, tmp_path):
    template = tmp_path / "peeking.jinja"
    own = (TINY_MODEL / "chat_template.jinja").read_text()
    template.write_text("{{ 'Look.' if 'Red' in messages[-1].content else '' }}" + own)
    assert read_rows(built([PAIR], template=template)[1]) == read_rows(built([PAIR])[1])


def test_the_limit_applies_to_the_longer_side(built):
    rows = [PAIR, PAIR | {"rejected": "Red, or so I have been told."}]
    longer = expected(turns("Sky?"), rejected=rows[1]["rejected"])
    length = len(longer["prompt_ids"] + longer["rejected_ids"])
    assert built(rows, max_length=length)[0].rows_kept == 2
    report, out = built(rows, max_length=length - 1)
    assert [(d["line"], d["reason"]) for d in read_dropped(out)] == [(2, "too_long")]
    assert report.lengths.longest == length
    assert "--overflow" not in report.warnings[0].message


def test_the_split_the_mix_and_dedupe_treat_a_pair_as_one(built, tmp_path):
    rows = [{"prompt": f"Q{n}", "chosen": f"good {n}", "rejected": f"bad {n}"} for n in range(10)]
    source = {"path": write_jsonl(tmp_path / "pairs.jsonl", [*rows, rows[0]]), "repeat": 2}
    report, out = built(sources=[source], validation=2, dedupe=True)
    assert report.dropped == {"duplicate": 1}
    assert (report.splits["train"].rows, report.splits["validation"].rows) == (16, 2)
    for split in report.splits:
        for row, origin in zip(read_rows(out, split), read_origins(out, split), strict=True):
            n = origin["line"] - 1
            assert row == expected(turns(f"Q{n}"), chosen=f"good {n}", rejected=f"bad {n}")


def test_llamafactory_gets_each_side_whole(built):
    [row] = read_rows(built([PAIR], trainer="llamafactory")[1])
    parts = expected(turns("Sky?"), chosen="Blue.", rejected="Red.")
    for side in ("chosen", "rejected"):
        prompt, answer = parts["prompt_ids"], parts[f"{side}_ids"]
        assert row.pop(f"{side}_input_ids") == prompt + answer
        assert row.pop(f"{side}_labels") == [-100] * len(prompt) + answer
        assert row.pop(f"{side}_attention_mask") == [1] * len(prompt + answer)
    assert row == {"images": None, "videos": None, "audios": None}


def test_each_rated_answer_keeps_its_label_through_a_shuffle(built):
    rows = [chat("Hi", "Hello.", "Q", f"A{n}") | {"label": n % 3 == 0} for n in range(12)]
    _, out = built(rows, shuffle=True)
    for row, origin in zip(read_rows(out), read_origins(out), strict=True):
        n = origin["line"] - 1
        assert row == expected(turns("Hi", "Hello.", "Q"), completion=f"A{n}") | {
            "label": n % 3 == 0
        }


def test_one_answer_with_both_labels_is_no_duplicate_and_one_with_none_is_invalid(built):
    rows = [RATED[0], RATED[0] | {"label": False}, RATED[0], chat("Sky?", "Grey.")]
    report, _ = built(rows, dedupe=True, max_invalid=0.5)
    assert report.dropped == {"duplicate": 1, "invalid": 1}


def test_a_bad_answer_in_a_file_with_few_labels_is_never_trained(built):
    report, _ = built([chat("a", "b"), chat("c", "d"), RATED[1]], max_invalid=0.5)
    assert (report.kind, report.dropped) == ("plain", {"invalid": 1})


def test_a_recipe_can_take_chosen_and_good_answers_as_ordinary_data(built, tmp_path):
    files = {"pairs": [PAIR], "rated": RATED, "chats": [chat("Sky?", "Blue.")]}
    paths = [write_jsonl(tmp_path / f"{name}.jsonl", rows) for name, rows in files.items()]
    with pytest.raises(TokenmillError, match=r"(?s)pairs.jsonl holds chosen.*--chosen-only"):
        built(sources=paths)
    report, out = built(sources=[*({"path": p, "chosen_only": True} for p in paths[:2]), paths[2]])
    rows = read_rows(out)
    assert rows == [rows[2]] * 3
    assert report.dropped == {"labelled_bad": 1}


@pytest.mark.parametrize(
    ("rows", "settings", "remedy"),
    [
        ([PAIR], {"pack": True, "max_length": 99}, "Leave out --pack"),
        (RATED, {"pad": "right", "max_length": 99}, "Leave out --pad"),
        ([PAIR], {"overflow": "cut", "max_length": 99}, "--overflow drop or error"),
        ([PAIR], {"train_on": "all"}, "Leave out --train-on all"),
        ([PAIR], {"trainer": "torchtune"}, "--trainer trl or llamafactory"),
        (RATED, {"trainer": "llamafactory"}, r"--trainer trl\."),
    ],
)
def test_settings_that_cannot_express_preferences_are_refused(built, rows, settings, remedy):
    with pytest.raises(TokenmillError, match=remedy):
        built(rows, **settings)


def test_a_rejected_answer_that_overlaps_an_evaluation_set_excludes_its_pair(built, tmp_path):
    secret = "the quick brown fox jumps over the dog"
    held = write_jsonl(tmp_path / "held.jsonl", [{"text": secret}])
    assert built([PAIR, PAIR | {"rejected": secret}], exclude=held)[0].dropped == {"excluded": 1}


@pytest.mark.parametrize(
    "settings", [{}, {"format": "parquet"}, {"format": "jsonl"}, {"trainer": "llamafactory"}]
)
def test_show_and_the_report_name_each_side(built, settings):
    _, out = built([PAIR], **settings)
    segments = BuiltFolder(str(out)).row("train", 0).segments
    shown = {s.answer: decode(s.ids[s.labels != -100].tolist()) for s in segments}
    assert shown == {"chosen": "Blue.", "rejected": "Red."}
    assert "data.jsonl:1 (rejected)" in (out / "report.html").read_text()


@pytest.mark.parametrize("format", ["arrow", "parquet", "jsonl"])
def test_show_says_whether_an_answer_is_good(built, format):
    folder = BuiltFolder(str(built(RATED, format=format)[1]))
    assert [folder.row("train", n).segments[0].answer for n in (0, 1)] == ["good", "bad"]


def test_what_is_made_for_fine_tuning_refuses_preference_data(built):
    from tokenmill.torch import Collator, Dataset

    _, out = built(RATED)
    batch = {"prompt": ["Sky?"], "completion": ["Red."], "label": [False]}
    for use in (
        lambda: Dataset(out),
        lambda: Collator()(read_rows(out)),
        lambda: tokenmill.check(built=out),
        lambda: tokenmill.ChatTokenizer(TINY_MODEL)(batch),
    ):
        with pytest.raises(TokenmillError, match="preference data"):
            use()


def test_a_ranking_entry_of_dataset_info_is_read_as_pairs(built, tmp_path):
    write_jsonl(tmp_path / "rows.jsonl", [{"q": "Sky?", "yes": "Blue.", "no": "Red."}])
    columns = {"prompt": "q", "chosen": "yes", "rejected": "no"}
    entry = {"file_name": "rows.jsonl", "ranking": True, "columns": columns}
    (tmp_path / "dataset_info.json").write_text(json.dumps({"mine": entry}))
    _, out = built("mine", dataset_info=tmp_path / "dataset_info.json")
    assert read_rows(out) == [expected(turns("Sky?"), chosen="Blue.", rejected="Red.")]


def test_the_summary_says_which_trainer_pairs_are_for(command, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"prompt": "Sky?", "chosen": "Blue.", "rejected": "Red."}])
    build = ["build", "a.jsonl", "--model", TINY_MODEL, "-o", "out", "--overwrite"]
    assert "use --trainer trl-reward" in command(*build).out
    assert "TRL's RewardTrainer." in command(*build, "--trainer", "trl-reward").out
    assert command("show", "out").out.count("Sky?") == 2
    write_jsonl(tmp_path / "a.jsonl", [{"prompt": "Sky?", "completion": "Blue."}])
    assert "trained on pairs" in command(*build, "--trainer", "trl-reward").err
