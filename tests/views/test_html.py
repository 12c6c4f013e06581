"""The page and the notebook views, as far as they need no browser."""

import copy
import dataclasses
import json
import pickle
import re

import tokenmill
from support.tiny import TINY_MODEL, chat, turns, write_jsonl

ROWS = [chat("Hi", "Hello."), chat("Unanswered")]


def title(html):
    return re.search("<title>(.*)</title>", html)[1]


def test_a_checks_page_has_the_builds_sections_and_links_to_no_file(built, tmp_path):
    report, output = built(ROWS)
    page = tmp_path / "pages" / "check.html"
    tokenmill.check(tmp_path / "data.jsonl", model=TINY_MODEL, workers=1, report=page)
    pages = (output / "report.html").read_text(), page.read_text()
    for name in ("summary", "lengths", "mix", "samples"):
        [section] = {re.search(f'(?s)<section id="{name}">.*?</section>', p)[0] for p in pages}
        assert len(section) > 200
    assert ["<a " in html for html in (*pages, report._repr_html_())] == [True, False, False]
    assert "no dataset was written" in pages[1]


def test_each_report_has_a_title_of_its_own(built, tmp_path):
    first, second = (built(ROWS)[0] for _ in range(2))
    other = write_jsonl(tmp_path / "other.jsonl", ROWS)
    checks = [tokenmill.check(other, model=TINY_MODEL, max_length=n) for n in (64, 128)]
    audit = tokenmill.check(built=tmp_path / "out0")
    titles = [title(result.to_html()) for result in (first, second, *checks, audit)]
    assert len(set(titles)) == 5
    assert titles[0].startswith("out0: data.jsonl")
    assert titles[2].startswith("check: other.jsonl")


def test_a_report_is_its_json_and_pickles(built):
    report, output = built(ROWS)
    assert isinstance(report, tokenmill.Report)
    assert report.to_dict() == json.loads((output / "report.json").read_text())
    assert pickle.loads(pickle.dumps(report)).to_html() == (output / "report.html").read_text()


def test_a_drop_reason_that_the_page_does_not_know_is_shown(built):
    report, _ = built(ROWS)
    [source] = report.sources
    for by_reason in (report.dropped, source.dropped, source.dropped_by_file):
        by_reason["unheard_of"] = by_reason.pop("nothing_to_train")
    assert re.search(r"unheard_of</code>.*1 row \(50.0%\).*data.jsonl:2", report.to_html())


def test_the_samples_of_one_row_are_numbered_and_explained(built):
    whole, _ = built([{"text": "why " * 30}])
    assert "(sample " not in whole.to_html()
    assert "several samples" not in whole.to_html()
    report, _ = built([{"text": "why " * 30}], max_length=whole.tokens // 2)
    count = report.samples
    assert count > 1
    assert re.findall(r"data.jsonl:1 \(sample (\d) of (\d)\)", report.to_html()) == [
        (str(number + 1), str(count)) for number in range(count)
    ]
    assert "A row over the limit may be cut into pieces" in report.to_html()


def test_text_that_is_left_out_says_how_much_of_it_is_trained(built):
    def gaps(*texts):
        html = built([chat(*texts)])[0].to_html()
        return re.findall(r'(<mark>)?<span class="gap"> … [\d,]+ more tokens, (\S+) trained', html)

    assert gaps("why " * 600, " ".join(map(str, range(600)))) == [("", "none"), ("<mark>", "all")]

    report, _ = built([chat(*["a", "b"] * 100)])
    html = report.to_html()
    [hidden] = re.findall(r"more tokens, (\d+) trained", html)
    # Each trained stretch that is shown is one token: "b", or the stop token.
    shown = html.partition('<pre class="passage">')[2].count("<mark>")
    assert int(hidden) + shown == report.trained_tokens == 200


def test_a_sample_shows_itself_and_stays_two_plain_lists():
    [sample] = tokenmill.ChatTokenizer(TINY_MODEL).encode(turns("<b>Hi</b>", "はい"))
    html = sample._repr_html_()
    assert "&lt;b&gt;Hi&lt;/b&gt;" in html
    assert '<mark>はい</mark><mark><span class="special">&lt;|im_end|&gt;</span></mark>' in html
    assert list(dataclasses.asdict(sample)) == ["input_ids", "labels"]
    assert pickle.loads(pickle.dumps(sample)) == copy.deepcopy(sample) == sample
    assert len(pickle.dumps(sample)) < 400
    assert tokenmill.Sample([1], [1])._repr_html_() is None
