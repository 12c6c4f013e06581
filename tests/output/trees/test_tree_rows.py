"""`--tree` stores the samples of `--history split`."""

import gzip
import json
import random
import shutil
from collections import Counter
from itertools import combinations, islice, pairwise

import pytest
from output.trees.oracle import samples_of

import tokenmill
from support.command import command  # noqa: F401
from support.real_models import model_folder
from support.shared_data import shared
from support.tiny import TINY_MODEL, chat, files_of, read_origins, read_rows, write_jsonl
from tokenmill._pipeline.plan.trees import _cheapest_cuts
from tokenmill._pipeline.write import locating

TREE = {"pack": True, "tree": True}


def reasoned(seed, count=25):
    draw, rows = random.Random(seed), []

    def words(most):
        return " ".join(
            draw.choices(["tide", "wind", "Oban", "high", "7"], k=draw.randint(1, most))
        )

    for number in range(count):
        system = draw.choice([None, "Rule one. " * 20, "Rule two. " * 30])
        row = chat(*(words(20) for _ in range(2 * draw.randint(1, 7))), system=system)
        for answer in (m for m in row["messages"] if m["role"] == "assistant"):
            answer |= {"reasoning_content": words(20)} if draw.random() < 0.7 else {}
            answer |= {"weight": 0} if draw.random() < 0.1 else {}
        rows.append(row | {"id": number})
    # These begin as other chats do, so that --dedupe takes samples out of a tree.
    ending = chat("Other?", "Yes.")["messages"]
    return rows + [{"messages": row["messages"] + ending, "id": -1} for row in rows[:3]]


def counted(output, split, unpack):
    """Each sample with its origin and kept column."""
    rows, origins = read_rows(output, split), read_origins(output, split)
    samples = [(s, kept) for row in rows for s, kept in unpack(row)]
    return Counter(
        json.dumps([sample, kept, origin["line"], origin.get("window")])
        for (sample, kept), origin in zip(samples, origins, strict=True)
    )


def of_trees(row):
    samples = samples_of(row)
    return zip(samples, row.get("id", [None] * len(samples)), strict=True)


def of_flat(row):
    # A packed sample's first token is never trained.
    return [({"input_ids": row["input_ids"], "labels": [-100, *row["labels"][1:]]}, row.get("id"))]


def assert_same_samples(built, data, row_length=None, **settings):
    settings = {"model": model_folder("qwen3"), **settings}
    report, trees = built(data, **settings, **TREE, row_length=row_length)
    flat_report, flat = built(data, **settings, history="split")
    for split in report.splits:
        assert counted(trees, split, of_trees) == counted(flat, split, of_flat)
        longest = max(len(row["depths"]) for row in read_rows(trees, split))
        assert longest <= (row_length or settings["max_length"])
    assert report.tokens + report.tokens_saved == flat_report.tokens
    assert (report.answers, report.samples) == (flat_report.answers, flat_report.samples)
    return report, trees


@pytest.mark.parametrize(
    ("seed", "settings"),
    enumerate(
        [
            {"max_length": 512, "row_length": 4096},
            {"max_length": 400, "dedupe": True, "validation": 0.2},
            {"max_length": 200, "row_length": 300, "trainer": "transformers"},
            {"max_length": 200, "overflow": "split"},
            {"max_length": 200, "overflow": "cut", "verify": True},
            {"max_length": 512, "train_on": "all"},
        ]
    ),
)
def test_trees_hold_the_samples_of_a_split_history(built, seed, settings):
    assert_same_samples(built, reasoned(seed), keep_column="id", **settings)


def test_an_opening_that_later_samples_lack_is_not_shared(built, tmp_path):
    """As Mistral's did, this template moves the system prompt to the last question."""
    (template := tmp_path / "moving.jinja").write_text(
        "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}\n"
        "{% if m.role == 'user' and loop.revindex < 3 and messages[0].role == 'system' %}"
        "{{ messages[0].content }}{% endif %}{{ m.content }}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    options = {"template": template, "no_reasoning": True, "max_length": 512, "row_length": 8192}
    assert_same_samples(built, reasoned(7, 60), **options)


def test_a_mix_repeats_and_thins_trees_through_buckets(built, tmp_path, monkeypatch):
    monkeypatch.setattr(locating, "_MOST_BLOCKS_READ_IN_PLACE", 0)
    paths = [write_jsonl(tmp_path / f"{n}.jsonl", reasoned(n)) for n in (10, 11)]
    sources = [{"path": paths[0], "repeat": 2.5}, {"path": paths[1], "repeat": 0.5}]
    assert_same_samples(built, None, sources=sources, max_length=512, row_length=700)


def test_real_traces_keep_every_exact_prompt_for_far_fewer_tokens(built):
    with gzip.open(shared("agents/mini_swe_agent.jsonl.gz")) as lines:
        data = list(map(json.loads, islice(lines, 3)))
    report, _ = assert_same_samples(built, data, max_length=8192, row_length=16384)
    assert report.exact_prompt_share == 1
    assert report.tokens_saved > 2 * report.tokens


def test_chats_share_a_long_system_prompt_and_rows_still_mix_its_kinds(built):
    rows = [chat(f"Q{n}", f"A{n}", system=f"Rule {n % 2}. " * 20) for n in range(800)]
    report, output = assert_same_samples(built, rows, max_length=256, row_length=4096)
    assert report.tokens_saved > 2 * report.tokens
    lines = {}
    for origin in read_origins(output):
        lines.setdefault(origin["row"], []).append(origin["line"])
    assert sum(len({line % 2 for line in own}) == 2 for own in lines.values()) > len(lines) / 2
    assert all(max(own) - min(own) > 400 for own in lines.values() if len(own) > 20)


def test_a_tree_is_divided_where_that_repeats_least():
    for seed in range(200):
        draw, starts, lengths = random.Random(seed), [0], []
        for _ in range(7):
            lengths.append(draw.randint(starts[-1] + 2, starts[-1] + 9))
            starts.append(draw.randrange(1, lengths[-1]))
        size = max(lengths) + draw.randrange(5)

        def cost(cuts, starts=starts, lengths=lengths, size=size):
            trees = pairwise([*sorted({0, *cuts}), 7])
            sizes = [sum(lengths[a:b]) - sum(starts[a + 1 : b]) for a, b in trees]
            return sum(sizes) if max(sizes) <= size else float("inf")

        best = min(cost(cuts) for n in range(7) for cuts in combinations(range(1, 7), n))
        assert cost(_cheapest_cuts(starts[:7], lengths, size)) == best


def test_a_cached_build_has_the_same_bytes_and_only_trees_have_the_new_version(built, tmp_path):
    settings = {"model": model_folder("qwen3"), "max_length": 512, "cache": tmp_path / "cache"}
    flat, _ = built(reasoned(0), history="split", **settings)
    (first, one), (again, other) = (built(reasoned(0), **settings, **TREE) for _ in range(2))
    assert (first._blocks_reused, again._blocks_reused) == (0, 1)
    assert files_of(one)["checksums.json"] == files_of(other)["checksums.json"]
    assert (flat.format_version, first.format_version) == (1, 2)
    assert flat.tree_would_save * flat.tokens == pytest.approx(first.tokens_saved, rel=0.2)


def test_the_summary_and_show_speak_of_trees(command, tmp_path):  # noqa: F811
    data = write_jsonl(tmp_path / "a.jsonl", reasoned(0))
    build = ["build", data, "--model", model_folder("qwen3"), "-o", "out", "--overwrite"]
    assert "--tree would save" in command(*build, "--history", "split").out
    assert "--tree would save" not in command(*build, "--history", "keep").out
    assert "sharing saves" in command(*build, "--pack", "--tree", "--max-length", 512).out
    assert "of the sample before it" in command("show", "out", 0, 1).out
    assert command("checksum", "out").status == 0


@pytest.mark.parametrize(
    ("settings", "config", "words"),
    [
        ({"pack": False}, {}, "Add --pack"),
        ({"tree": False, "row_length": 99}, {}, "Add --tree"),
        ({"row_length": 9}, {}, "longer than --row-length"),
        ({"trainer": "axolotl"}, {}, "cannot train on trees"),
        ({"pad": "right"}, {}, "--pad cannot"),
        ({"overflow": "wrap"}, {}, "wrap cannot"),
        ({"rows": [{"prompt": "Q", "chosen": "A", "rejected": "B"}]}, {}, "Leave out --tree"),
        ({"force_pack": True}, {"model_type": "qwen3_5"}, "recurrent"),
        ({}, {"model_type": "gpt_oss"}, "sinks"),
        ({}, {"model_type": "gemma3_text", "attn_logit_softcapping": 50}, "caps its"),
        ({}, {"model_type": "phi3", "rope_scaling": {"type": "longrope"}}, "longest sample"),
        ({}, {"model_type": "novel"}, "not proved"),
    ],
)
def test_what_is_not_exact_is_refused_at_the_build(built, tmp_path, settings, config, words):
    model = shutil.copytree(TINY_MODEL, tmp_path / "model")
    (model / "config.json").write_text(json.dumps(config))
    with pytest.raises(tokenmill.TokenmillError, match=words):
        built(**{"rows": [chat("Q", "A")], "model": model, "max_length": 64, **TREE, **settings})
