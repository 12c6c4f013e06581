"""--near-dedupe. True similarity is the exact Jaccard index of Python sets."""

import random
import subprocess
from string import ascii_lowercase

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenmill
from support.small_parts import command, shrink
from support.tiny import TINY_MODEL, chat, read_dropped, read_origins, turns, write_jsonl
from tokenmill import Recipe, TokenmillError
from tokenmill._pipeline.plan import near_copies


def words(seed, count):
    choose = random.Random(seed)
    return ["".join(choose.choices(ascii_lowercase, k=6)) for _ in range(count)]


def prose(seed, count=60):
    return " ".join(words(seed, count))


def similarity(*rows):
    def shingles(row):
        texts = [(m["role"] + m["content"]).replace(" ", "").encode() for m in row["messages"]]
        return {t[max(0, end - 8) : end] for t in texts for end in range(1, len(t) + 1)}

    a, b = map(shingles, rows)
    return len(a & b) / len(a | b)


def originals(output):
    """From the line of each near copy to the line that it names."""
    drops = [drop for drop in read_dropped(output) if drop["reason"] == "near_duplicate"]
    return {drop["line"]: int(drop["detail"].rpartition(":")[2]) for drop in drops}


@pytest.fixture
def copies(built):
    return lambda rows, **more: originals(built(rows, near_dedupe=True, **more)[1])


SHORT_CHATS = [
    ("What is the capital of France?", "Paris."),
    ("How many legs does a spider have?", "A spider has eight legs."),
    ("法国的首都是哪个城市？", "法国的首都是巴黎。"),
    ("日本で一番高い山はどこですか？", "富士山です。"),
    ("한국의 수도는 어디입니까?", "서울입니다."),
]


@pytest.mark.parametrize("ending", [" ", "\n", " Thanks!"])
@pytest.mark.parametrize("endings", [lambda e: (e, ""), lambda e: ("", e)], ids=["asks", "answers"])
def test_a_short_chat_with_another_ending_is_a_copy(copies, ending, endings):
    rows = [chat(*texts) for texts in SHORT_CHATS]
    rows += [chat(*map(str.__add__, texts, endings(ending))) for texts in SHORT_CHATS]
    assert copies(rows) == {6: 1, 7: 2, 8: 3, 9: 4, 10: 5}


def test_the_first_is_kept_across_sources_and_shapes(built, tmp_path):
    first = write_jsonl(tmp_path / "a.jsonl", [chat("Hi", "Hello."), chat(prose(1), prose(2))])
    copy = {"prompt": prose(1).upper(), "completion": prose(2).replace(" ", "\n")}
    second = write_jsonl(tmp_path / "b.jsonl", [copy])
    recipe = Recipe(sources=[first, second], near_dedupe=True)
    report, output = built(recipe=recipe)
    assert (report.rows_kept, report.dropped) == (2, {"near_duplicate": 1})
    [drop] = read_dropped(output)
    assert (drop["file"], drop["detail"]) == (
        str(second),
        f"it is a near copy (100% alike) of {first}:2",
    )


def test_a_shared_system_prompt_or_tool_makes_no_copies(copies):
    tools = {"tools": [{"name": "f", "description": prose(0, 300)}]}
    rows = [chat(prose(n, 9), prose(-n - 9, 9), system=prose(1, 300)) | tools for n in (2, 3)]
    assert copies([*rows, chat(prose(2, 9), prose(-11, 9), system=prose(1, 300))]) == {3: 1}


def test_rows_with_other_documents_in_their_system_prompts_all_stay(copies):
    assert copies([chat("Signed?", "Yes, it is.", system=prose(n, 300)) for n in range(10)]) == {}


def test_a_short_system_prompt_hides_no_copy(copies):
    rows = [chat(prose(1, 90), prose(2, 90), system=s) for s in (None, "Be brief.", "Be kind.")]
    assert copies(rows) == {2: 1, 3: 1}


@pytest.mark.parametrize("merges", [True, False])
def test_of_a_proxys_log_the_whole_chat_is_kept(built, merges):
    texts = [prose(n, 20) for n in range(40)]
    rows = [chat(*texts[:end]) for end in range(2, 41, 2)]
    _, output = built(rows, near_dedupe=True, merge_prefixes=merges)
    assert 20 in [origin["line"] for origin in read_origins(output)]


def test_a_system_prompt_counts_if_it_is_the_only_prompt(copies):
    answer = {"role": "assistant", "content": "Done."}
    rows = [{"messages": [{"role": "system", "content": prose(n)}, answer]} for n in (0, 1, 0)]
    assert copies(rows) == {3: 1}


def calling(arguments, call_id):
    call = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": arguments}}
    asked = {"role": "user", "content": prose(0)}
    return {"messages": [asked, {"role": "assistant", "tool_calls": [call]}]}


def test_a_calls_arguments_count_and_its_id_does_not(copies):
    rows = [calling({"n": 1}, "a"), calling({"n": 2}, "a"), calling({"n": 1}, "b")]
    assert copies(rows) == {3: 1}


@pytest.mark.parametrize(
    "answers",
    [
        ("positive", "negative"),
        ("The correct answer is A.", "The correct answer is B."),
        ("3", "3.14"),
        ("12", "123"),
        ("", "Yes"),
        ("\u3000.", "Yes"),
        ("正确答案是甲。", "正确答案是乙。"),
        (prose(1, 20), prose(2, 20)),
        ("Yes", "Yes " + prose(2, 20)),
    ],
)
def test_a_long_prompt_with_another_answer_is_no_copy(copies, answers):
    rows = [chat(prose(0, 600), answer) for answer in answers]
    assert similarity(*rows) > 0.9
    assert copies(rows) == {}


def test_a_stock_answer_to_another_prompt_is_no_copy(copies):
    rows = [chat(prose(n, 8), prose(0, 400)) for n in range(1, 30)]
    assert similarity(*rows[:2]) > 0.9
    assert copies(rows) == {}


def test_only_trained_answers_are_answers(copies):
    rows = [chat(prose(0), prose(1, 400), "Well?", answer) for answer in ("Yes.", "No.")]
    assert (copies(rows), copies(rows, train_on="last")) == ({2: 1}, {})


def test_another_label_or_another_order_of_a_pair_is_no_copy(copies):
    rated = [chat(prose(0), prose(1) + end) for end in ("", "!", "?")]
    assert copies([row | {"label": at == 1} for at, row in enumerate(rated)]) == {3: 1}
    good, bad = prose(1, 200), prose(2, 15)
    sides = [(good, bad), (bad, good), (good, prose(3, 15)), (good + "!", bad)]
    pairs = [{"prompt": prose(0), "chosen": a, "rejected": b} for a, b in sides]
    assert copies(pairs) == {4: 1}


def test_images_count_by_their_content(built, copies, tmp_path):
    pytest.importorskip("torch")
    from support.vision import save_images, save_processor

    save_images(tmp_path)
    (tmp_path / "same.png").write_bytes((tmp_path / "a.png").read_bytes())
    names, model = ("a.png", "b.png", "same.png"), save_processor(tmp_path, "llava")
    rows = [chat(f"<image>{prose(0)}", prose(1)) | {"images": [name]} for name in names]
    assert copies(rows, model=model) == {3: 1}
    _, output = built(rows, model=model, validation=1, validation_by="prompt")
    assert [origin["line"] for origin in read_origins(output, "validation")] in ([2], [1, 3])


def test_plain_text(copies):
    texts = [prose(0, 200), prose(1, 200), prose(0, 200) + " The end."]
    assert copies([{"text": text} for text in texts]) == {3: 1}


@pytest.mark.parametrize("threshold", [0.5, 0.65, 0.8, 0.9])
def test_rows_well_over_the_threshold_are_dropped_and_rows_well_under_it_stay(copies, threshold):
    count, choose = 300, random.Random(0)
    rows = [chat(prose(n), prose(n + count)) for n in range(count)]
    for n in range(count):
        new = choose.randrange(36)
        texts = (words(s, 60 - new) + words(s + 2 * count, new) for s in (n, n + count))
        rows.append(chat(*map(" ".join, texts)))
    found = copies(rows, near_threshold=threshold)
    assert all(copy == original + count for copy, original in found.items())
    true = {n + count + 1: similarity(rows[n], rows[n + count]) for n in range(count)}
    over = [line in found for line in true if true[line] >= threshold + 0.09]
    under = [line in found for line in true if true[line] <= threshold - 0.12]
    assert np.mean(over) >= 0.97
    assert np.mean(under) <= 0.01


@pytest.mark.parametrize("seed", range(3))
def test_in_a_chain_each_drop_is_like_the_kept_row_that_it_names(copies, seed):
    asked, answered = words(1, 500), words(2, 500)
    rows = [chat(*(" ".join(w[n : n + 100]) for w in (asked, answered))) for n in range(0, 400, 2)]
    if seed:
        random.Random(seed).shuffle(rows)
    found = copies(rows)
    assert len(found) > 120
    for copy, original in found.items():
        assert original < copy
        assert original not in found
        assert similarity(rows[copy - 1], rows[original - 1]) > 0.68
    kept = [row for line, row in enumerate(rows, 1) if line not in found]
    assert max(similarity(a, b) for at, a in enumerate(kept) for b in kept[:at]) < 0.9


def test_copies_are_found_among_many_rows_with_one_long_prompt(copies):
    rows = [chat(prose(0, 300), prose(n, 20)) for n in range(1, 301)]
    rows += [chat(prose(0, 300), prose(n, 20) + " Bye") for n in range(201, 301)]
    assert copies(rows) == {n + 100: n for n in range(201, 301)}


def test_a_crowded_bucket_takes_comparisons_in_proportion_to_its_size(monkeypatch):
    compared, similarities = [], near_copies._similarities

    def counting(sketches, these, *others):
        compared.append(len(these))
        return similarities(sketches, these, *others)

    monkeypatch.setattr(near_copies, "_similarities", counting)
    sketches = np.random.default_rng(0).integers(1, 1 << 16, (5000, 61), np.uint16)
    sketches[:, :51], sketches[:, 59:] = 7, 0
    found, _, _ = near_copies.find_near_copies(sketches, np.arange(5000, dtype=np.int32), 0.8)
    assert len(found) == 0
    assert 5000 < sum(compared) < 40 * 5000


@settings(max_examples=8)
@given(st.lists(st.tuples(st.text(max_size=30), st.text(max_size=90)), min_size=1, max_size=6))
def test_any_chat_is_a_copy_of_itself_with_more_spaces(texts):
    rows = [{"messages": turns(f"q{q}", f"a{a}")} for q, a in texts]
    spaced = [{"messages": turns(f" q {q} ", f"a{a}\n")} for q, a in texts]
    once, twice = (
        tokenmill.check(data, model=TINY_MODEL, near_dedupe=True) for data in (rows, rows + spaced)
    )
    assert (twice.rows_kept, twice.tokens) == (once.rows_kept, once.tokens)


def test_identical_rows_are_duplicates_only_under_dedupe(built):
    rows = [chat(prose(0), prose(1) + end) for end in ("", "", "!")]
    report, _ = built(rows, near_dedupe=True)
    assert (report.dropped, report.warnings) == ({"near_duplicate": 2}, [])
    report, _ = built(rows, near_dedupe=True, dedupe=True)
    assert report.dropped == {"duplicate": 1, "near_duplicate": 1}


def test_a_row_that_was_dropped_is_nobodys_original(copies):
    rows = [chat(prose(0, 9), prose(1, 9), system=system) for system in (prose(2, 300), None, "Hi")]
    assert copies(rows, max_length=300) == {3: 2}


def test_all_samples_of_a_copy_go(built):
    rows = [chat(*(prose(n, 9) + end for n in range(8))) for end in ("", "!")]
    report, output = built(rows, near_dedupe=True, max_length=200, overflow="window")
    assert report.samples > 1
    assert {origin["line"] for origin in read_origins(output)} == {1}


def test_copies_go_before_the_split_and_a_validation_source_keeps_its_own(built, tmp_path):
    rows = [chat(prose(n), prose(-n - 99) + end) for end in ("", "!") for n in range(20)]
    report, output = built(rows, near_dedupe=True, validation=0.5)
    held = [origin["line"] for origin in read_origins(output, "validation")]
    assert (len(held), max(held) <= 20, report.warnings) == (10, True, [])

    own = write_jsonl(tmp_path / "own.jsonl", rows[20:22])
    sources = [
        write_jsonl(tmp_path / "train.jsonl", rows[:20]),
        {"path": own, "split": "validation"},
    ]
    _, output = built(recipe=Recipe(sources=sources, near_dedupe=True, validation_by="row"))
    assert originals(output) == {1: 1, 2: 2}
    assert len(read_origins(output, "validation")) == 2


MANY = [chat(prose(n % 40, 20), prose(n % 40 + 40, 20) + "!" * (n // 40)) for n in range(100)]


def test_the_result_is_the_same_for_any_blocks_and_workers(built, tmp_path):
    _, whole = built(MANY, near_dedupe=True, validation=4, validation_by="prompt", workers=1)
    assert originals(whole) == {n + 1: n % 40 + 1 for n in range(40, 100)}
    options = ["--near-dedupe", "--validation", 4, "--validation-by", "prompt", "--workers", 2]
    parts = tmp_path / "parts"
    subprocess.run(command(tmp_path / "data.jsonl", *options, "-o", parts), check=True)
    assert read_dropped(parts) == read_dropped(whole)
    assert read_origins(parts, "validation") == read_origins(whole, "validation")


def test_cached_blocks_serve_any_threshold_but_need_sketches(encoded, tmp_path, monkeypatch):
    shrink(monkeypatch)
    data = write_jsonl(tmp_path / "data.jsonl", MANY)
    blocks = encoded(data, max_length=None)
    assert encoded(data, max_length=None, near_dedupe=True) == blocks > 1
    assert encoded(data, max_length=None, near_dedupe=True, near_threshold=0.6) == 0


def test_a_block_with_no_kept_row_leaves_the_others_in_place(copies, monkeypatch):
    shrink(monkeypatch)
    rows = [MANY[0], *[chat(prose(1, 400), "Long.")] * 5, MANY[40]]
    assert copies(rows, max_length=400) == {7: 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [({"near_threshold": 0.9}, "Add --near-dedupe"), ({"near_threshold": 0.3}, "0.5")],
)
def test_a_threshold_that_would_not_work_is_refused(built, given, message):
    with pytest.raises(TokenmillError, match=message):
        built(MANY, **given)
