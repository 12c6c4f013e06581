import json

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, read_rows, write_jsonl


def load(tmp_path, text, name="mix.yaml"):
    (tmp_path / name).write_text(text)
    return tokenmill.Recipe.load(tmp_path / name)


def test_paths_are_relative_to_the_recipe_and_names_stay_names(tmp_path):
    recipe = load(
        tmp_path,
        "model: Qwen/Qwen3-8B\ntemplate: chatml\nexclude: eval.jsonl\ndate: 2026-02-03\n"
        "sources: [a/*.jsonl, {path: 's3://bucket/b.csv', repeat: 2.5, column: {prompt: Q}}]",
    )
    assert (recipe.model, recipe.template, recipe.date) == ("Qwen/Qwen3-8B", "chatml", "2026-02-03")
    assert recipe.exclude == (str(tmp_path / "eval.jsonl"),)
    assert [source.path for source in recipe.sources] == [
        str(tmp_path / "a/*.jsonl"),
        "s3://bucket/b.csv",
    ]


def test_a_hub_id_stays_one_unless_it_could_be_a_path(tmp_path):
    (tmp_path / "data").mkdir()
    recipe = load(tmp_path, "sources: [owner/chats-v1.5, data/chats, missing/a.jsonl]")
    recipe.save(tmp_path / "saved.yaml")
    assert [source.path for source in tokenmill.Recipe.load(tmp_path / "saved.yaml").sources] == [
        "owner/chats-v1.5",
        str(tmp_path / "data/chats"),
        str(tmp_path / "missing/a.jsonl"),
    ]


def test_a_recipe_survives_saving(tmp_path):
    sources = [
        {"path": "/data/a.jsonl", "share": 1, "system": "no: é\n"},
        {"path": "/b/a.jsonl", "share": 3},
    ]
    recipe = tokenmill.Recipe(
        model="a/b", sources=sources, mix={"by": "tokens", "total": 9}, template_arg={"on": False}
    )
    recipe.save(tmp_path / "saved.yaml")
    assert tokenmill.Recipe.load(tmp_path / "saved.yaml") == recipe
    assert [source.name for source in recipe.sources] == ["a.jsonl", "a.jsonl-2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_lenght: 4", 'no setting "max_lenght"\n  Did you mean "max_length"'),
        ("sources: [{path: a, repeet: 2}]", 'Did you mean "repeat"'),
        ("sources: [{path: a, pack: true}]", 'for a source, there is no setting "pack"'),
        ("sources: [{path: a, repeat: -1}]", "repeat cannot be -1"),
        ("sources: [{repeat: 1}]", "a source needs a path"),
        ("max_length: lots", "max_length cannot be 'lots'"),
        ("overflow: turn", 'Did you mean "turns"'),
        ("workers: 2", "no part of a recipe"),
        ("trust_remote_code: true", "no part of a recipe"),
        ("seed: 1\nseed: 2", 'mix.yaml:2: .*"seed" is given twice'),
        ("a: [1\nb: 2", "mix.yaml:2: the recipe cannot be read"),
        ("model: !!python/object/apply:os.getcwd []", "cannot be read"),
        ("- a", "a recipe is a mapping"),
        ("format_version: 2", "Upgrade tokenmill"),
    ],
)
def test_a_wrong_recipe_is_refused_with_a_remedy(tmp_path, text, message):
    with pytest.raises(tokenmill.TokenmillError, match=message):
        load(tmp_path, text)


def test_arguments_override_a_recipe_and_its_sources(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [chat("a", "b")])
    settings = {"model": str(TINY_MODEL), "sources": [{"path": "a.jsonl", "train_on": "last"}]}
    recipe = load(tmp_path, json.dumps(settings), "mix.json")
    tokenmill.build(recipe=recipe, output=tmp_path / "out", train_on="all")
    assert -100 not in read_rows(tmp_path / "out")[0]["labels"]
    assert recipe.train_on == "assistant"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pack": True}, "--pack needs a length"),
        ({"overflow": "wrap", "max_length": 9}, "Add --pack"),
        ({"validation": 2.5}, "a whole count"),
        ({"model": None}, "there is no model"),
        ({"sources": [{"path": "a", "share": 1}, "b"]}, "only some sources have a share"),
        ({"mix": {"total": 5}}, "no source has one"),
    ],
)
def test_settings_that_contradict_are_refused_before_any_file_is_read(tmp_path, settings, message):
    with pytest.raises(tokenmill.TokenmillError, match=message):
        tokenmill.build(
            **{"sources": "missing", "model": "none", "output": tmp_path / "out", **settings}
        )


def test_a_recipe_in_the_home_folder_is_saved_and_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    tokenmill.Recipe(seed=3).save("~/mix.yaml")
    assert tokenmill.Recipe.load("~/mix.yaml").seed == 3
    with pytest.raises(tokenmill.TokenmillError, match="cannot be written"):
        tokenmill.Recipe().save("~/missing/mix.yaml")
