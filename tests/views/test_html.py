import copy
import dataclasses
import json
import pickle
import shutil

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, turns, write_jsonl

MARKUP = "</pre><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
NAME = "<img src=x>\"'&amp;.jsonl"
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if not (executable := next(found, None)):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=_QUIET)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    chats = [chat(f"Question {n}? " + "why " * n * 4, f"Answer {n}.") for n in range(40)]
    odd = [
        chat(MARKUP, f"{MARKUP} $x$ 自転車 " + "W" * 90),
        {"messages": [{"role": MARKUP, "content": "Hi"}]},
    ]
    sources = [
        {"path": write_jsonl(folder / "chats.jsonl", chats), "share": 3},
        {"path": write_jsonl(folder / NAME, [odd[0], *chats[:9], odd[1]]), "share": 1},
    ]
    sources[1] |= {"max_invalid": 1, "overflow": "cut"}
    return tokenmill.Recipe(model=TINY_MODEL, sources=sources, max_length=256, pack=True)


@pytest.fixture(scope="module")
def built(recipe, tmp_path_factory):
    output = tmp_path_factory.mktemp("built") / "out"
    return tokenmill.build(recipe=recipe, output=output), output / "report.html"


@pytest.fixture
def page(browser, built):
    page = browser.new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(built[1].as_uri())
    yield page
    assert requests == [built[1].as_uri()]
    page.close()


def test_the_page_gives_the_headline_figures_and_the_mix(page, built):
    report = built[0]
    figures = (report.rows_kept, report.rows_dropped, report.tokens, report.trained_tokens)
    assert page.locator(".value").all_inner_texts()[:4] == [f"{n:,}" for n in figures]
    cells = page.locator("#mix tbody tr").first.locator("td").all_inner_texts()
    assert cells[2:4] == ["75.0%", f"{report.sources[0].share:.1%}"]
    assert "chats.jsonl:" in page.locator("#dropped-rows details", has_text="too_long").inner_text()


def test_the_limit_is_drawn_between_the_bars_that_fit_and_those_that_do_not(page):
    limit = page.locator(".limit").bounding_box()["x"]
    last_fitting = page.locator(".plot i:not(.over)").last.bounding_box()
    assert last_fitting["x"] + last_fitting["width"] == pytest.approx(limit, abs=1)
    assert page.locator(".plot .over").first.bounding_box()["x"] == pytest.approx(limit, abs=1)
    assert page.locator(".limit").inner_text() == "limit 256"


def test_samples_are_browsed_by_source_and_trained_text_is_underlined(page):
    first, second = page.locator("#samples details").all()
    assert not second.locator("pre").first.is_visible()
    second.locator("summary").click()
    assert second.locator("pre").first.is_visible()
    marks = first.locator("pre").first.locator("mark")
    assert "".join(marks.all_inner_texts()).endswith(".<|im_end|>")
    assert marks.first.inner_text().startswith("Answer ")
    assert marks.first.evaluate("e => getComputedStyle(e).textDecorationLine") == "underline"


def test_markup_in_a_row_a_role_or_a_file_name_is_only_text(page):
    page.locator("#samples summary").last.click()
    assert page.locator("img, script").count() == 0
    assert page.title() == "tokenmill report"
    assert MARKUP in page.locator("#samples").inner_text()
    assert NAME in page.locator("#mix").inner_text()
    assert "<img src=x onerror=" in page.locator("#dropped-rows").inner_text()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_narrow_window_and_follows_the_colour_scheme(page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#samples summary").last.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    ink, paper = page.evaluate(
        """() => ['color', 'backgroundColor'].map(
            name => Number(getComputedStyle(document.body)[name].match(/\\d+/)[0]))"""
    )
    assert (ink - paper if scheme == "dark" else paper - ink) > 180


def test_a_notebook_shows_a_report_without_restyling_its_own_page(browser, built):
    page = browser.new_page()
    page.set_content(f"<h1 id=own>Notes</h1>{built[0]._repr_html_()}")
    assert page.locator("#own").evaluate("e => getComputedStyle(e).fontSize") == "32px"
    assert page.locator(".value").first.inner_text() == str(built[0].rows_kept)
    assert page.locator("img, script").count() == 0


def test_the_page_is_the_same_from_a_check_and_for_any_workers(recipe, built, tmp_path):
    tokenmill.check(recipe=recipe, workers=1, report=tmp_path / "pages" / "check.html")
    assert (tmp_path / "pages" / "check.html").read_bytes() == built[1].read_bytes()


def test_a_report_is_its_json_and_pickles(built):
    report, page = built
    assert isinstance(report, tokenmill.Report)
    assert report.to_dict() == json.loads(page.with_suffix(".json").read_text())
    assert pickle.loads(pickle.dumps(report)).to_html() == page.read_text()


def test_a_sample_shows_itself_and_stays_two_plain_lists():
    [sample] = tokenmill.ChatTokenizer(TINY_MODEL).encode(turns("<b>Hi</b>", "はい"))
    html = sample._repr_html_()
    assert "&lt;b&gt;Hi&lt;/b&gt;" in html
    assert '<mark>はい</mark><mark><span class="special">&lt;|im_end|&gt;</span></mark>' in html
    assert list(dataclasses.asdict(sample)) == ["input_ids", "labels"]
    assert pickle.loads(pickle.dumps(sample)) == copy.deepcopy(sample) == sample
    assert len(pickle.dumps(sample)) < 400
    assert tokenmill.Sample([1], [1])._repr_html_() is None
