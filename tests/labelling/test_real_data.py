"""Real chats under real models, against transformers and TRL's masks.

Every 20th row of the bulk corpus is compared. TOKENMILL_ALL_ROWS=1 compares them all.
"""

import gzip
import json
import os
import re

import pytest
from labelling.oracle.sweep import AS_GIVEN
from transformers import AutoTokenizer

from support.real_models import model_folder, template_file, template_text
from support.shared_data import shared
from support.tiny import read_dropped, read_origins, read_rows, trained_runs, write_jsonl

EVERY = 1 if os.environ.get("TOKENMILL_ALL_ROWS") else 20
STOP = {"llama3": "<|eot_id|>", "qwen3": "<|im_end|>", "gemma3": "<end_of_turn>"}


def bulk_rows():
    for file in sorted(shared("bulk").iterdir()):
        with gzip.open(file) as lines:
            yield from map(json.loads, list(lines)[::EVERY])


def twins_runs(tokenizer, name, chats):
    """Each chat's ids under the twin, and its masked runs up to their stop tokens."""
    options = {
        "chat_template": template_text(f"{name}_training"),
        "return_assistant_tokens_mask": True,
    }
    encoded, stop = (
        tokenizer.apply_chat_template(chats, **options),
        tokenizer.convert_tokens_to_ids(STOP[name]),
    )
    for ids, mask in zip(encoded["input_ids"], encoded["assistant_masks"], strict=True):
        runs = trained_runs(
            ids, [n if masked else -100 for n, masked in zip(ids, mask, strict=True)]
        )
        yield ids, [run[: run.index(stop) + 1] for run in runs]


@pytest.mark.parametrize("name", ["llama3", "qwen3", "gemma3"])
def test_bulk_rows_have_transformers_ids_and_the_twins_labels(built, tmp_path, name):
    rows, tokenizer = list(bulk_rows()), AutoTokenizer.from_pretrained(model_folder(name))
    # A few rows spell one of Gemma's special tokens, and there our ids depart on purpose.
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    spelt = re.compile("|".join(map(re.escape, special)))
    rows = [row for row in rows if not spelt.search(json.dumps(row))]
    data = write_jsonl(tmp_path / "bulk.jsonl", rows)
    report, output = built(data, model=model_folder(name), history="keep", **AS_GIVEN)
    assert (report.rows_kept, report.departures["control_text"]) == (len(rows), 0)
    assert report.encoder != "tokenizers"
    written = read_rows(output)
    # Qwen3's twin keeps every reasoning block, so its labels are inferred from the twin itself.
    on_twin = written
    if name == "qwen3":
        on_twin = read_rows(
            built(
                data, model=model_folder(name), template=template_file("qwen3_training"), **AS_GIVEN
            )[1]
        )

    for start in range(0, len(rows), 500):
        part = slice(start, start + 500)
        chats = [row["messages"] for row in rows[part]]
        assert [row["input_ids"] for row in written[part]] == tokenizer.apply_chat_template(chats)[
            "input_ids"
        ]
        ours = [(row["input_ids"], trained_runs(**row)) for row in on_twin[part]]
        assert ours == list(twins_runs(tokenizer, name, chats))


@pytest.mark.parametrize(("model", "template"), [("llama3", "llama3_1"), ("qwen3", None)])
@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ("openai_tool_calls.jsonl", 86),
        ("messages_typed_parts_reasoning_tools.jsonl", 50),
        ("messages_reasoning_loss_flags.jsonl", 17),
        ("sharegpt_tools_en.json", 112),
    ],
)
def test_tool_and_reasoning_files_build_verified(built, file, rows, model, template):
    settings = {"model": model_folder(model), "template": template and template_file(template)}
    report, output = built(shared(f"shapes/{file}"), verify=True, max_invalid=1, **settings)
    assert report.rows_read == rows
    assert len({origin["line"] for origin in read_origins(output)}) == report.rows_kept
    # Besides rows with media, only what Llama 3.1's template itself refuses may be dropped.
    refused = [row for row in read_dropped(output) if "single tool-calls" not in row["detail"]]
    assert [row["line"] for row in refused] == ([13, 14, 15, 16, 17] if rows == 17 else [])


def test_every_row_that_holds_a_gsm8k_question_is_excluded(built, tmp_path):
    other = write_jsonl(tmp_path / "other.jsonl", [{"text": "Nothing to do with sums."}])
    data = (shared("shapes/openai_chat_gsm8k.jsonl"), other)
    report, _ = built(data, exclude=shared("shapes/gsm8k_train.jsonl.gz"))
    assert report.dropped == {"excluded": 449}


@pytest.mark.parametrize(
    "length", [4096, *(pytest.param(n, marks=pytest.mark.sweep) for n in (2048, 8192))]
)
def test_the_bulk_corpus_packs_at_least_999_thousandths_full(built, length):
    report, _ = built(shared("bulk"), model=model_folder("llama3"), max_length=length, pack=True)
    assert report.rows_read == 48_340
    assert report.fill >= 0.999
