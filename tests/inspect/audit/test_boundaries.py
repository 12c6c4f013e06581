"""Masks are read in each tool's form, and a boundary that is moved either way is found."""

from functools import cache
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from transformers import AutoTokenizer

import tokenmill
from support.real_models import model_folder, template_text
from support.stock_templates import TWINNED, tokenizer_for
from support.tiny import TINY_MODEL, turns

CASES = Path(__file__).parent / "cases"
CHAT = turns(
    "Is the tide in?", "It is on its way in now.", "And tonight?", "It will be out by then."
)
CALL = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Hull"}}}
WITH_TOOL = [
    CHAT[0],
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "name": "tide", "content": "High at noon."},
    CHAT[1],
]
WITH_REASONING = [CHAT[0], CHAT[1] | dict.fromkeys(("reasoning_content", "thinking"), "The moon.")]


def faults(rows, model=TINY_MODEL, **settings):
    audit = tokenmill.check(built=rows, model=model, **settings)
    return {warning.code: warning.count for warning in audit.warnings}


def masked(tokenizer, messages, **options):
    """The ids and the mask that transformers gives under a template with {% generation %}."""
    encoded = tokenizer.apply_chat_template(messages, return_assistant_tokens_mask=True, **options)
    return encoded["input_ids"], encoded["assistant_masks"]


def completion_row(tokenizer, messages, asked):
    """As in TRL, the completion starts where the prompt's ids and the whole chat's first differ."""
    prompt = tokenizer.apply_chat_template(messages[:asked], add_generation_prompt=True)
    ids = tokenizer.apply_chat_template(messages)["input_ids"]
    start = next(at for at, id_ in enumerate([*prompt["input_ids"], None]) if id_ != ids[at])
    return {"input_ids": ids, "completion_mask": [at >= start for at in range(len(ids))]}


@cache
def tiny_row():
    template = (
        "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
        "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\n' }}{% endfor %}"
    )
    return masked(AutoTokenizer.from_pretrained(TINY_MODEL), CHAT, chat_template=template)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("loss-mask", {}),
        ("header-trained", {"trained_header": 3}),
        ("first-tokens-masked", {"untrained_start": 3}),
    ],
)
def test_rows_made_for_qwen3(case, expected):
    assert faults(CASES / f"audit-{case}.jsonl", model_folder("qwen3")) == expected


@pytest.mark.parametrize("column", ["loss_mask", "completion_mask", "assistant_masks"])
@pytest.mark.parametrize("form", [int, bool, lambda bit: bit / 2])
@pytest.mark.parametrize("in_parquet", [False, True])
def test_a_mask_stands_for_labels(tmp_path, column, form, in_parquet):
    ids, mask = tiny_row()
    rows = [{"input_ids": ids, column: list(map(form, mask))}]
    if in_parquet:
        parquet.write_table(pa.Table.from_pylist(rows), rows := tmp_path / "rows.parquet")
    audit = tokenmill.check(built=rows, model=TINY_MODEL)
    assert (audit.trained_tokens, audit.warnings, audit.notes) == (sum(mask), [], [])


def test_masks_combine_with_each_other_and_with_labels_as_in_their_trainers():
    ids, mask = tiny_row()
    last = len(mask) - mask[-2::-1].index(0) - 1
    completion = [int(at >= last) for at in range(len(ids))]
    both = {"input_ids": ids, "assistant_masks": mask, "completion_mask": completion}
    assert tokenmill.check(built=[both], model=TINY_MODEL).trained_tokens == sum(mask[last:])
    assert faults([{"input_ids": ids, "labels": ids, "loss_mask": mask}]) == {}
    ignored = tokenmill.check(built=[both | {"labels": ids}], model=TINY_MODEL)
    assert [warning.code for warning in ignored.warnings] == ["trained_prompt"]
    assert "completion_mask and assistant_masks went unused" in ignored.notes[0]


def test_a_mask_that_does_not_fit_is_named():
    ids, mask = tiny_row()
    assert faults([{"input_ids": ids, "loss_mask": mask[1:]}]) == {"lengths_differ": 1}
    starts_outside = {"input_ids": ids, "loss_mask": mask, "seq_start_id": [0, 999]}
    assert faults([starts_outside]) == {"lengths_differ": 1}
    with pytest.raises(tokenmill.TokenmillError, match="loss_mask is not a list"):
        faults([{"input_ids": ids, "loss_mask": list(map(str, mask))}])


@pytest.mark.parametrize("padding", [0, 3])
def test_megatron_bridges_mask_is_shifted_within_each_sample(padding):
    ids, mask = tiny_row()
    pad = AutoTokenizer.from_pretrained(TINY_MODEL).pad_token_id
    ids, mask = ids + [pad] * padding, mask + [0] * padding
    row = {"input_ids": ids * 3, "seq_start_id": [0, *accumulate([len(ids)] * 2)]}
    audit = tokenmill.check(built=[row | {"loss_mask": [*mask[1:], 0] * 3}], model=TINY_MODEL)
    assert (audit.tokens, audit.warnings) == (3 * (len(ids) - padding), [])
    assert "untrained_start" in faults([row | {"loss_mask": mask * 3}])
    shifted_elsewhere = {"input_ids": ids, "loss_mask": [*mask[1:], 0]}
    assert faults([shifted_elsewhere]) == {"no_stop_token": 1, "trained_header": 1}


def moved(mask, answer, start=0, end=0):
    """The mask with the two ends of one answer moved by so many tokens."""
    edges = np.flatnonzero(np.diff([0, *mask, 0])).reshape(-1, 2)[answer]
    mask = np.array(mask)
    mask[edges[0] : edges[1]] = 0
    mask[edges[0] + start : edges[1] + end] = 1
    return mask.tolist()


@pytest.mark.parametrize(
    ("vocabulary", "name"),
    [
        ("llama3", "llama3"),
        ("qwen3", "qwen2_5"),
        *((None, name) for name in ("gemma3", "gptoss", "phi3", "deepseekv3", "cohere")),
    ],
)
def test_a_boundary_that_is_moved_either_way_is_found(tmp_path, vocabulary, name):
    (tmp_path / "stock.jinja").write_text(template_text(name))
    model = model_folder(vocabulary) if vocabulary else tokenizer_for(name)
    tokenizer = AutoTokenizer.from_pretrained(model) if vocabulary else model
    ids, mask = masked(tokenizer, CHAT, chat_template=template_text(f"{name}_training"))
    # TRL's templates also train a line break or an EOS after the stop token, which is no fault.
    texts = [tokenizer.decode(id_) for id_ in ids]
    mask = [bit and text not in ("\n", "</s>") for bit, text in zip(mask, texts, strict=True)]
    after_stop = np.flatnonzero(np.diff(mask, prepend=0) < 0)[0]
    slips = {
        "trained_header": [moved(mask, at, start=-1) for at in (0, -1)],
        "untrained_start": [moved(mask, at, start=n) for at in (0, -1) for n in (1, 3)],
        "no_stop_token": [moved(mask, at, end=-n) for at in (0, -1) for n in (2, 3)],
        "trained_past_stop": [moved(mask, 0, end=1 + (texts[after_stop] == "\n"))],
    }
    rows = [{"input_ids": ids, "loss_mask": own} for own in (mask, *chain(*slips.values()))]
    found = faults(rows, model, template=tmp_path / "stock.jinja")
    assert found == {code: len(masks) for code, masks in slips.items()}


@pytest.mark.parametrize("name", ["llama3_1", "gemma4", "glm4moe"])
def test_a_trained_tool_result_is_found(name):
    tokenizer = tokenizer_for(name)
    assert "trained_past_stop" in faults([completion_row(tokenizer, WITH_TOOL, 1)], tokenizer)


# LLaVA's takes content only as a list of parts.
@pytest.mark.sweep
@pytest.mark.parametrize("name", [name for name in TWINNED if name != "llava_next"])
def test_trls_masks_have_no_wrong_boundary(name):
    tokenizer, rows = tokenizer_for(name), []
    template = template_text(f"{name}_training")
    for messages in (CHAT, WITH_REASONING, *([WITH_TOOL] if "tool_calls" in template else [])):
        for options in ({}, {"enable_thinking": False}):
            ids, mask = masked(tokenizer, messages, chat_template=template, **options)
            rows.append({"input_ids": ids, "assistant_masks": mask})
    audit = tokenmill.check(built=rows, model=tokenizer)
    # A note would mean that something was not checked.
    assert (audit.warnings, audit.notes) == ([], [])


def test_what_is_masked_on_purpose_is_no_fault():
    ids, mask = tiny_row()
    rows = [{"input_ids": ids, "loss_mask": moved(mask, 0, start=2, end=-3)}]
    assert faults(rows) == {"no_stop_token": 1, "untrained_start": 1}
    assert faults(rows, untrained="failed-calls") == {}


@pytest.mark.parametrize("name", ["qwen3", "qwen3_6", "llama3_1", "gptoss", "gemma4", "phi3"])
def test_trls_prompts_and_completions_have_no_wrong_boundary(name):
    tokenizer = tokenizer_for(name)
    rows = [completion_row(tokenizer, chat, len(chat) - 1) for chat in (CHAT, WITH_REASONING)]
    assert faults(rows, tokenizer) == {}


@given(st.data())
def test_any_piece_of_a_row_under_any_mask_is_audited(data):
    ids, _ = tiny_row()
    ids = ids[data.draw(st.slices(len(ids)))]
    mask = data.draw(st.lists(st.booleans(), min_size=len(ids), max_size=len(ids)))
    audit = tokenmill.check(built=[{"input_ids": ids, "loss_mask": mask}], model=TINY_MODEL)
    assert ("nothing_to_train" in [warning.code for warning in audit.warnings]) == (not any(mask))
