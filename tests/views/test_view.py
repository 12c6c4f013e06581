"""`tokenmill view`. What a page should hold comes from the rows that were built."""

import html
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from threading import Thread
from urllib.parse import urlencode, urlsplit

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, files_of, read_origins, read_rows, write_jsonl
from tokenmill._inspect.show import BuiltFolder
from tokenmill._views.pages.server import Server
from tokenmill._views.pages.viewer import Viewer

MARKUP = "</pre><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
RESULT = "\n".join(f"line {n}" for n in range(40))


def run(tool, result, *more, declared=("search", "search_web")):
    call = {"id": "c", "type": "function", "function": {"name": tool, "arguments": {"q": "search"}}}
    messages = [
        {"role": "user", "content": f"Use {tool} for {len(result)} things."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
        *more,
        {"role": "assistant", "content": "Done."},
    ]
    tools = [{"type": "function", "function": {"name": name}} for name in declared]
    return {"messages": messages, "tools": tools}


UNTRAINED = [{"role": "assistant", "content": ""}, {"role": "user", "content": "Well?"}]
RUNS = [
    run("search", RESULT),
    run("search_web", "A Needle."),
    run("invented", MARKUP),
    run("search", "None.", *UNTRAINED),
    chat("Unanswered"),
]
CHATS = [chat(f"Question {n}?", f"Answer {n}.") for n in range(1, 61)]
LONG = chat(*(f"Message number {n} of a long chat." for n in range(16)))
PAIR = {"prompt": "Which way?", "chosen": "Go left.", "rejected": "Go right."}


@contextmanager
def serving(folder):
    with Server(Viewer(BuiltFolder(str(folder)), str(folder)), 0) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.url
        server.shutdown()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    files = {"runs": RUNS, "chats": CHATS, "long": [LONG], "pairs": [PAIR]}
    runs, chats, long, pairs = (write_jsonl(folder / f"{n}.jsonl", r) for n, r in files.items())
    sources = [{"path": str(runs), "name": "runs"}, {"path": str(chats), "name": "chats"}]
    shared = {"model": TINY_MODEL, "pack": True}
    tokenmill.build(
        recipe=tokenmill.Recipe(sources=sources),
        output=folder / "mix",
        validation=0.2,
        max_length=1024,
        **shared,
    )
    tokenmill.build(long, output=folder / "windows", max_length=160, window_context=0.5, **shared)
    tokenmill.build(pairs, output=folder / "pairs", model=TINY_MODEL)
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(folder / "mix") as url:
        yield url


def ask(url, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def listed(url, path="/", **filters):
    """Follow the list to its end."""
    places, path = [], f"{path}?{urlencode(filters)}"
    while path:
        page = ask(url, path)[1]
        places += re.findall(r'class="head"><bdi>[^<]*?(\w+\.jsonl:\d+)', page)
        more = re.search(r'href="([^"]+)" id="next"', page)
        path = more and html.unescape(more[1])
    return places


def lines(name, *numbers):
    return sorted(f"{name}.jsonl:{number}" for number in numbers)


def test_the_list_has_every_sample_once_in_the_order_of_the_rows(url, folder):
    of_split = {
        split: [
            f"{o['file'].split('/')[-1]}:{o['line']}" for o in read_origins(folder / "mix", split)
        ]
        for split in ("train", "validation")
    }
    assert len(of_split["train"]) > 50
    assert listed(url) == of_split["train"] + of_split["validation"]
    assert listed(url, split="validation") == of_split["validation"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"q": "a NEEDLE"}, lines("runs", 2)),
        ({"q": "answer 1", "source": "chats"}, lines("chats", 1, *range(10, 20))),
        ({"q": "Question.*"}, []),
        ({"source": "runs"}, lines("runs", 1, 2, 3, 4)),
        ({"file": "runs.j", "longest": 100}, []),
        ({"shortest": 100}, lines("runs", 1, 2, 3, 4)),
        ({"tool": "search"}, lines("runs", 1, 4)),
        ({"tool": "search_web"}, lines("runs", 2)),
        ({"warning": "undeclared_tool"}, lines("runs", 3)),
        ({"reason": "empty_answer"}, lines("runs", 4)),
    ],
    ids=str,
)
def test_a_filter_finds_just_its_samples(url, filters, expected):
    assert sorted(listed(url, **filters)) == expected


def test_dropped_rows_and_untrained_answers_are_listed(url):
    assert listed(url, "/dropped") == ["runs.jsonl:5", "runs.jsonl:4"]
    assert listed(url, "/dropped", reason="empty_answer") == ["runs.jsonl:4"]


def test_it_answers_only_its_own_host_and_serves_no_file(url, folder):
    before = files_of(folder / "mix")
    assert urlsplit(url).hostname == "127.0.0.1"
    assert ask(url, "/", Host=f"localhost:{urlsplit(url).port}")[0] == 200
    status, page = ask(url, "/", Host="example.com")
    assert (status, "Question" in page) == (403, False)
    for path in ("/report.json", "/recipe.yaml", "/../runs.jsonl", "/sample?at=../mix:0:1"):
        assert ask(url, path)[0] == 404, path
    assert ask(url, "/", "POST")[0] == 501
    assert ask(url, "/report.html") == (200, (folder / "mix" / "report.html").read_text())
    assert files_of(folder / "mix") == before


@pytest.mark.parametrize(
    "path",
    [
        *("/sample", "/sample?at=train", "/sample?at=train:99:1", "/sample?at=train:0:0"),
        *("/?shortest=many", "/origin?place=x", "/dropped?skip=x"),
    ],
)
def test_a_mistyped_link_gets_a_message(url, path):
    status, page = ask(url, path)
    assert status in (400, 404)
    assert 'class="notice"' in page


def test_the_command_prints_its_address_and_names_a_port_that_is_taken(command, folder):
    start = [sys.executable, "-m", "tokenmill", "view", folder / "mix", "--no-browser"]
    with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            assert listed(url, q="needle") == ["runs.jsonl:2"]
        finally:
            process.terminate()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = command("view", folder / "mix", "--no-browser", "--port", taken.getsockname()[1])
    assert (ran.status, "--port" in ran.err) == (1, True)


def test_a_terminal_searches_and_folds_too(command, folder):
    def shown(*options):
        out = command("show", folder / "mix", *options).out
        return sorted(re.findall(r"\w+\.jsonl:\d+", out)), out

    assert shown("--grep", "a needle")[0] == lines("runs", 2)
    assert len(shown("--source", "chats")[0]) == 10
    assert len(shown("--source", "chats", "--limit", 0)[0]) == 60
    assert "line 20" not in shown("--source", "runs")[1]
    assert "line 20" in shown("--source", "runs", "--full")[1]
    assert "line 20" in shown("--grep", "line 20")[1]
    assert "no sample matches" in command("show", folder / "mix", "--grep", "absent").err
    assert "runs" in command("show", folder / "mix", "--source", "run").err


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


def press(tab, key, until):
    tab.keyboard.press(key)
    tab.locator(until).wait_for()


def test_a_reader_searches_opens_a_fold_and_steps_by_keys(tab, url, folder):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(url)
    tab.keyboard.press("/")
    tab.keyboard.type("for 309 things")
    press(tab, "Enter", ".hits .found")
    tab.keyboard.press("j")
    press(tab, "Enter", "h1")
    assert tab.locator("h1").inner_text().endswith("runs.jsonl:1")
    labels = tab.locator(".turn").evaluate_all("all => all.map(turn => turn.dataset.label)")
    assert labels == ["system", "user", "assistant", "tool", "assistant"]
    assert "".join(tab.locator("pre mark").all_inner_texts()).endswith("Done.<|im_end|>")
    assert "line 20" not in tab.locator("pre").inner_text()
    tab.locator(".tool summary").click()
    assert "line 20" in tab.locator("pre").inner_text()
    assert RESULT in tab.locator("pre").text_content()

    first, second, *_ = (f"h1:has-text('{place}')" for place in listed(url))
    tab.goto(f"{url}sample?at=train:0:1")
    press(tab, "j", second)
    press(tab, "k", first)
    press(tab, "t", ".ids")
    row = read_rows(folder / "mix")[0]
    assert (
        list(map(int, tab.locator(".ids i").all_inner_texts()))
        == row["input_ids"][: row["seq_lengths"][0]]
    )
    assert all(request.startswith((url, "data:")) for request in requests)


def test_an_untrained_answer_says_why_and_markup_stays_text(tab, url):
    tab.goto(f"{url}dropped?reason=empty_answer")
    tab.locator(".hits a").click()
    tab.locator("h1").wait_for()
    assert "empty_answer" in tab.locator(".drops").text_content()
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(f"{url}?{urlencode({'q': MARKUP})}")
    assert tab.locator("[name=q]").input_value() == tab.locator(".found").inner_text() == MARKUP
    tab.locator(".hits a").click()
    assert MARKUP in tab.locator("pre").text_content()
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 1)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_chats_windows_are_linked_in_order(tab, folder):
    count = len(read_origins(folder / "windows"))
    with serving(folder / "windows") as url:
        tab.goto(f"{url}sample?at=train:0:1")
        assert tab.locator(".window").count() == count > 2
        tab.locator(".chat a").last.click()
        tab.locator(f"h1:has-text('window {count} of {count}')").wait_for()
        assert "number 15" in "".join(tab.locator("pre mark").all_inner_texts())
        assert tab.locator("[data-label*='only context']").count()


def test_a_pairs_sides_stand_side_by_side_under_one_prompt(tab, folder):
    with serving(folder / "pairs") as url:
        tab.goto(f"{url}sample?at=train:0:1")
        prompt, chosen, rejected = tab.locator("figure").all()
        assert tab.locator("main").inner_text().count("Which way?") == 1
        assert "Go left." in chosen.inner_text()
        assert "Go right." in rejected.inner_text()
        above, left, right = (own.bounding_box() for own in (prompt, chosen, rejected))
        assert above["y"] < left["y"] == right["y"]
        assert left["x"] + left["width"] <= right["x"]
