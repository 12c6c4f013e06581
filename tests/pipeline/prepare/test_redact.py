"""Nothing that a build writes or prints holds a secret, and its lesson is kept."""

import json
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenmill
from support.command import command  # noqa: F401
from support.planted import PLACES, all_text, make_secret, remains
from support.small_parts import shrink
from support.tiny import TINY_MODEL, chat, read_dropped, read_rows, turns, write_jsonl

DRAW = Random(0)
KEY, OTHER_KEY = (make_secret("anthropic", DRAW)[0] for _ in range(2))
SETTING, PASSWORD = make_secret("yaml password", DRAW)
STAND_IN = "REDACTED_ANTHROPIC_KEY_1"
CHATML = {"template": "chatml"}


def texts_of(output):
    decode = tokenmill.ChatTokenizer(TINY_MODEL).decode
    return [decode(row["input_ids"]) for row in read_rows(output)]


@pytest.mark.parametrize("place", PLACES)
def test_no_file_of_the_output_or_the_cache_holds_it(built, tmp_path, place):
    settings = {"format": "jsonl", "keep_column": "note", "cache": tmp_path / "cache", **CHATML}
    report, output = built([PLACES[place](KEY)], **settings)
    cached = b"".join(file.read_bytes() for file in (tmp_path / "cache").rglob("*.block"))
    assert STAND_IN in all_text(output) and not remains(KEY, all_text(output) + str(cached))
    assert report.redacted == report.sources[0].redacted == {"anthropic_key": 1}
    assert KEY in all_text(built([PLACES[place](KEY)], redact="none", **settings)[1])


def test_the_list_and_the_summary(command):  # noqa: F811
    write_jsonl(Path("a.jsonl"), [chat("Hi.", "Yes."), chat(f"{KEY} {OTHER_KEY} {SETTING}", KEY)])
    ran = command("build", "a.jsonl", "--model", TINY_MODEL, "--strict", "-o", "out")
    assert "3 replaced (2 anthropic_key, 1 password): see out/redactions.jsonl" in ran.out
    assert list(map(json.loads, Path("out/redactions.jsonl").read_text().splitlines())) == [
        {"file": "a.jsonl", "line": 2, "kind": "anthropic_key", "count": 2},
        {"file": "a.jsonl", "line": 2, "kind": "password", "count": 1},
    ]
    assert texts_of(Path("out"))[1].count(STAND_IN) == 2
    assert "3 replaced" in Path("out/report.html").read_text()
    again = ["-o", "out", "--overwrite", "--keep-text", KEY]
    assert command("build", "a.jsonl", "--model", TINY_MODEL, *again).status == 0
    assert texts_of(Path("out"))[1].count(KEY) == 2


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"messages": [{"role": KEY, "content": "Hi."}]}),
        json.dumps({"messages": KEY}),
        json.dumps({KEY: 1, "b": 2}),
        json.dumps(chat("Hi.", f"{KEY} " * 9)),
        json.dumps(chat("Hi.", "Yes.") | {"finish_reason": KEY.replace("-", "_"), "tools": KEY}),
        json.dumps(chat("Hi.", KEY))[:-3],
        json.dumps([KEY]),
        f"{KEY},b\n1,2",
    ],
    ids=range(8),
)
@pytest.mark.parametrize("good_rows", [0, 3])
def test_no_message_quotes_it(command, content, good_rows):  # noqa: F811
    Path("a").write_text(f"{json.dumps(chat('Hi.', 'Yes.'))}\n" * good_rows + content)
    ran = command("build", "a", "--model", TINY_MODEL, "--max-invalid", 1, "-o", "out")
    written = [file.read_text() for file in Path("out").glob("*.*")]
    assert KEY[13:25] not in "".join([ran.out, ran.err, *written])


def exchange(*texts, **answer):
    *history, said = turns(*texts)
    return {"request": {"messages": history}, "response": {"choices": [{"message": said | answer}]}}


def test_a_proxys_log_is_merged_though_its_rows_know_different_values(built, monkeypatch):
    shrink(monkeypatch)
    texts = [f"Try {PASSWORD}", f"I use {KEY}", f"{SETTING}\n{OTHER_KEY}", "Done."]
    thought = f"Not {OTHER_KEY}, but {KEY} and {PASSWORD}"
    rows = [exchange(*texts[:2], reasoning_content=thought), exchange(*texts)]
    rows[0]["request"] = {"api_key": OTHER_KEY} | rows[0]["request"]
    report, output = built(rows, **CHATML)
    [text] = texts_of(output)
    assert (report.answers.read, report.answers.trained) == (2, 2)
    assert f"Not REDACTED_ANTHROPIC_KEY_2, but {STAND_IN} and REDACTED_PASSWORD_1" in text
    assert f"I use {STAND_IN}" in text and PASSWORD not in text


def claude_code_log(text):
    said = [("user", text), ("assistant", [{"type": "text", "text": text}])]
    return [
        {"type": role, "uuid": role, "parentUuid": "user" if role != "user" else None}
        | {"sessionId": "s", "cwd": "/home/nadia", "message": {"role": role, "content": content}}
        for role, content in said
    ]


def test_auto_is_personal_only_for_an_agents_own_log_and_is_per_source(tmp_path):
    text = "Mail nadia@harbour.org about /home/nadia/a."
    log = write_jsonl(tmp_path / "log.jsonl", claude_code_log(text))
    chats = write_jsonl(tmp_path / "chats.jsonl", [chat(text, "Sent.")])
    sources = [
        {"path": log, "where": "cwd == '/home/nadia'"},
        {"path": chats},
        {"path": chats, "name": "personal", "redact": "personal"},
        {"path": log, "name": "secrets", "redact": "secrets"},
    ]
    recipe = tokenmill.Recipe(model=TINY_MODEL, sources=sources)
    report = tokenmill.build(recipe=recipe, output=tmp_path / "out")
    both = {"user": 1, "email": 1}
    assert [source.redacted for source in report.sources] == [both, {}, both, {}]
    hidden = "Mail REDACTED_EMAIL_1@example.com about /home/REDACTED_USER_1/a."
    assert sum(hidden in own for own in texts_of(tmp_path / "out")) == 2


def test_validation_groups_by_the_values_as_they_were(built):
    rows = [chat(f"Q{n}", "A") | {"by": f"p{n % 4}@harbour.org"} for n in range(12)]
    report, _ = built(rows, redact="personal", validation=3, validation_by="by")
    assert report.splits["validation"].rows == 3


def test_a_file_of_tools_is_redacted(built, tmp_path):
    tools = tmp_path / "tools.json"
    tools.write_text(json.dumps([{"name": "sh", "description": f"Use {KEY}"}]))
    [text] = texts_of(built([chat(OTHER_KEY, KEY)], tools=tools, **CHATML)[1])
    assert (text.count(STAND_IN), text.count("REDACTED_ANTHROPIC_KEY_2")) == (2, 1)


def test_an_image_in_a_home_folder_is_read_but_not_named(built, tmp_path):
    from support.vision import ONE, save_images, save_processor

    folder = tmp_path / "a" / "Users" / "nadia"
    folder.mkdir(parents=True)
    save_images(folder)
    [name] = [file.name for file in folder.iterdir() if file.name in json.dumps(ONE)]
    rows = [
        json.loads(json.dumps(ONE).replace(name, str(folder / own))) for own in (name, "gone.png")
    ]
    settings = {"redact": "personal", "max_invalid": 1, "image_root": tmp_path}
    report, output = built(rows, model=save_processor(tmp_path, "tiled"), **settings)
    [drop] = read_dropped(output)
    assert report.rows_kept == 1 and "nadia" not in drop["detail"] and "the image" in drop["detail"]


def test_text_that_is_stored_as_bytes(built, tmp_path):
    rows = [{"prompt": b"Key?", "completion": KEY.encode()}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    for data in (iter(rows), tmp_path / "a.parquet"):
        [text] = texts_of(built(data)[1])
        assert STAND_IN in text
