import random
from contextlib import suppress
from pathlib import Path

import pytest
from datasets.data_files import DataFilesDict, get_data_patterns

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input import list_source


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Makes files in a folder whose own name suggests a split."""
    monkeypatch.chdir(tmp_path)

    def make(*names, card=None):
        for name in names:
            Path("test", name).parent.mkdir(parents=True, exist_ok=True)
            Path("test", name).write_text("{}")
        if card:
            Path("test/README.md").write_text(f"---\nconfigs:\n{card}\n---\n# A dataset\n")

    return make


def names(given="test", **settings):
    files = list_source(given, Reading(**settings)).files
    return [file.name.removeprefix("test/") for file in files]


@pytest.mark.parametrize(
    "layout",
    [
        ["data/train-00000-of-00001.json", "data/test-00000-of-00001.json"],
        ["data/train_sft-00000-of-00001-ab12.json", "data/other-00000-of-00001-cd34.json"],
        ["train.jsonl", "dev.jsonl", "test.jsonl"],
        ["sums_train.csv", "sums_test.csv"],
        ["train/a.jsonl", "train/b.jsonl", "validation/a.jsonl"],
    ],
)
@pytest.mark.parametrize("given", ["test", "test/**/*.*"])
def test_splits_are_those_that_datasets_finds(folder, layout, given):
    folder(*layout)
    root = Path("test").resolve()
    theirs = DataFilesDict.from_patterns(get_data_patterns(str(root)), str(root))
    theirs = {str(split): files for split, files in theirs.items()}
    with pytest.raises(TokenmillError, match=f"{len(theirs)} splits: {', '.join(sorted(theirs))}"):
        names(given)
    for split, files in theirs.items():
        assert names(given, data_split=split) == [str(Path(f).relative_to(root)) for f in files]
    assert names(given, data_split="all") == sorted(layout)


@pytest.mark.parametrize(
    "layout",
    [
        ["a.jsonl", "train.jsonl"],
        ["pytest-dev__pytest-1.traj.json", "my-test-repo.traj.json", "latest.jsonl"],
        ["books-00000-of-00001.json", "wiki-00000-of-00001.json"],
    ],
)
def test_files_that_are_not_several_splits_are_all_read(folder, layout):
    folder(*layout)
    assert names() == sorted(layout)


def test_a_cards_list_of_files_decides(folder):
    card = "- config_name: default\n  data_files:\n  - {split: train, path: a/*}\n"
    folder("a/x.json", "b/x.json", "c.json", card=card + "  - {split: held, path: [b/*]}")
    with pytest.raises(TokenmillError, match="2 splits: held, train"):
        names()
    files, left_out = list_source("test", Reading(data_split="train"))
    assert [file.name for file in files] == ["test/a/x.json"]
    assert {each.reason: each.first for each in left_out} == {
        "not a data file": ("test/README.md",),
        'in the split "held"': ("test/b/x.json",),
        "in no split": ("test/c.json",),
    }


def test_subsets_are_not_mixed(folder):
    card = "- {config_name: main, data_dir: main}\n- {config_name: hard, data_dir: hard}"
    folder("main/train.json", "hard/train.json", card=card)
    with pytest.raises(TokenmillError, match=r"(?s)subsets: main, hard.*such as test/main,"):
        names(data_split="train")


def test_an_unknown_split_is_refused(folder):
    folder("train.json", "test.json")
    with pytest.raises(TokenmillError, match='Did you mean "train"'):
        names(data_split="trian")


WORDS = ["train", "test", "dev", "eval", "data", "part1", "latest"]


def test_only_files_that_datasets_calls_train_are_trained(tmp_path):
    chosen = 0
    for seed in range(150):
        draw, root = random.Random(seed), tmp_path / str(seed)

        def name(draw=draw):
            return draw.choice("._-").join(draw.choices(WORDS, k=draw.choice([1, 1, 2])))

        in_folders = draw.random() < 0.5
        for _ in range(draw.randint(2, 3)):
            file = root / (f"{name()}/a.jsonl" if in_folders else f"{name()}.jsonl")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("{}")
        theirs = DataFilesDict.from_patterns(get_data_patterns(str(root)), str(root))
        train = {*theirs.pop("train", ())}
        held_out = {file for files in theirs.values() for file in files}
        for wanted in (None, "train"):
            with suppress(TokenmillError):
                ours = {file.name for file in list_source(root, Reading(data_split=wanted)).files}
                if wanted:
                    assert (ours, ours & held_out) == (train, set())
                    chosen += 1
                # A folder that holds one split alone is what the user asked for.
                assert ours.isdisjoint(held_out) or (not train and len(theirs) == 1)
    assert chosen > 40


def test_a_cards_star_stops_at_a_slash_and_its_default_subset_is_read(folder):
    splits = "[{split: train, path: data/*}, {split: test, path: data/held/*}]"
    card = f"- {{data_files: {splits}}}\n- {{config_name: other, data_files: other/*}}"
    folder("data/a.jsonl", "data/held/b.jsonl", "other/c.jsonl", card=card)
    assert names(data_split="train") == ["data/a.jsonl"]
