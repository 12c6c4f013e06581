"""report.html in Chromium and in Firefox. What it should say comes from the output's own files."""

import io
import json
import re
from contextlib import redirect_stdout
from html import escape
from pathlib import Path
from typing import NamedTuple

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, read_dropped, read_origins, write_jsonl
from tokenmill._cli.command import tokenmill as command

MARKUP = "</pre><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
MARKUP_NAME = "<img src=x>\"'&amp;.jsonl"
LONG_NAME = "export_" * 25 + ".jsonl"
ARABIC, HEBREW = "كم سعر الدراجة Trek اليوم؟", "זה המחיר של Trek היום!"


class Build(NamedTuple):
    folder: Path
    report: dict
    printed: str


def chats(count, topic="Question"):
    return [chat(f"{topic} {n}? " + "why " * n * 3, f"Answer {n}.") for n in range(count)]


def inputs(folder):
    """The arguments of each build."""

    def file(name, rows):
        return str(write_jsonl(folder / name, [*rows, chat("Unanswered")]))

    odd = [chat("$x$ 自転車", f"{MARKUP} {n} " + "W" * 150) for n in range(5)]
    odd.append({"messages": [{"role": MARKUP, "content": "Hi"}]})
    sources = [
        {"path": file("chats.jsonl", chats(50)), "share": 6},
        {"path": file(MARKUP_NAME, odd), "share": 1, "max_invalid": 1, "overflow": "cut"},
        {"path": file(LONG_NAME, chats(20, "Long")), "share": 2},
        *({"path": file(f"{n}.jsonl", chats(10, f"Topic {n}")), "share": 1} for n in range(3)),
        {"path": file("held.jsonl", chats(12, "Held")), "split": "validation"},
        {"path": file("useless.jsonl", []), "split": "validation"},
    ]
    recipe = tokenmill.Recipe(sources=sources, mix={"by": "tokens", "total": 30000})
    recipe.save(folder / "mix.yaml")
    both_ways = chat(f"{ARABIC}\nIn English Trek now?", f"Sure.\n{HEBREW}\n{ARABIC}\nDone.")
    pairs = [
        {"prompt": f"Why {n}?", "chosen": "yes " * (n + 1), "rejected": "no " * (n * 7 % 150 + 1)}
        for n in range(40)
    ]
    return {
        "chat": [file("one.jsonl", [both_ways, *chats(60)]), "--add-token", "<new>"],
        "mix": ["--recipe", str(folder / "mix.yaml"), "--pack", "--validation", "0.2"],
        "pairs": [str(write_jsonl(folder / "pairs.jsonl", pairs))],
    }


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("builds"), {}
    for name, arguments in inputs(folder).items():
        shared = ["--model", str(TINY_MODEL), "--max-length", "220", "-o", str(folder / name)]
        with redirect_stdout(io.StringIO()) as printed:
            command.main(["build", *arguments, *shared], standalone_mode=False)
        report = json.loads((folder / name / "report.json").read_bytes())
        made[name] = Build(folder / name, report, printed.getvalue())
    return made


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since Firefox is slow to open another. No scheme is forced on it."""
    return browser.new_page(color_scheme="null")


@pytest.fixture
def opened(tab, builds):
    """Opens a build's page, and checks afterwards that the page fetched nothing."""
    requests, addresses = [], set()

    def note(request):
        requests.append(request.url)

    def open_page(name, width=1100):
        addresses.add(address := (builds[name].folder / "report.html").as_uri())
        tab.set_viewport_size({"width": width, "height": 700})
        tab.goto(address)
        return tab, builds[name]

    tab.on("request", note)
    yield open_page
    tab.remove_listener("request", note)
    assert set(requests) - {"data:,"} <= addresses


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


def texts_in(page, selector):
    """For each match, the text of each of its children."""
    script = "all => all.map(one => [...one.children].map(child => child.innerText))"
    return page.eval_on_selector_all(selector, script)


def boxes(page, selector):
    script = "all => all.map(one => one.getBoundingClientRect().toJSON())"
    return page.eval_on_selector_all(selector, script)


def share(part, whole=1):
    return {0: "0%", whole: "100%"}.get(part, f"{part / whole:.1%}")


each_build = pytest.mark.parametrize("name", ["chat", "mix", "pairs"])


@each_build
def test_the_headlines_and_warnings_are_the_reports(opened, name):
    page, (_, report, _) = opened(name)
    rows, samples = ("Pairs", "pairs") if name == "pairs" else ("Rows", "samples")
    cards = {label: (value, note) for label, value, note in texts_in(page, ".figures div")}
    answers = report["answers"]
    assert {label: value for label, (value, _) in cards.items()} == {
        "Answers kept": share(answers["trained"], answers["read"]),
        "Trained tokens kept": share(report["trained_token_share"]),
        f"{rows} kept": f"{report['rows_kept']:,}",
        **{f"{n.title()} {samples}": f"{s['samples']:,}" for n, s in report["splits"].items()},
    }
    assert cards["Trained tokens kept"][1].startswith(f"{report['trained_tokens']:,}, in ")
    verdict = page.locator(".verdict").inner_text()
    assert verdict.startswith("Fix this first")
    assert report["warnings"][0]["message"] in verdict
    assert report["warnings"]
    assert texts_in(page, ".warnings li") == [
        [w["code"], w["message"], *[f"First: {', '.join(w['first'])}"] * bool(w["first"])]
        for w in report["warnings"]
    ]


@each_build
def test_it_holds_the_terminals_summary_and_one_click_selects_the_trainers_lines(opened, name):
    page, (_, report, printed) = opened(name)
    summary = re.sub(r": see \S+\.jsonl", "", printed.partition("\n  Report ")[0])
    [shown] = texts_in(page, ".facts")
    assert shown == [part for line in summary.split("\n")[1:] for part in line.split(None, 1)]
    page.locator(".to-copy").click()
    assert page.evaluate("getSelection().toString()").strip() == "\n".join(report["trainer_script"])
    resize = f"resize the model's embeddings to {report['vocabulary_size']}"
    assert (resize in page.locator("#how-to-train").inner_text()) == (name == "chat")


@each_build
def test_the_lengths_are_the_reports_and_the_limit_parts_the_bars(opened, name):
    page, (_, report, _) = opened(name)
    lengths = report["lengths"]
    figures = lengths["shortest"], *lengths["percentiles"].values(), lengths["longest"]
    assert texts(page, ".percentiles dd") == [f"{n:,}" for n in figures]
    in_use, *others = texts_in(page, "#lengths tbody tr")
    answers, dropped = report["answers"], report["dropped"]["too_long"]
    assert in_use[:5] == [
        "220 (in use)",
        f"{answers['trained']:,} ({share(answers['trained'], answers['read'])})",
        *(f"{n:,}" for n in (report["tokens"], report["rows_shortened"], dropped)),
    ]
    assert [(row[0], row[2]) for row in others] == [
        (f"{limit['max_length']:,}", f"~{limit['total_tokens']:,}")
        for limit in report["limits"][1:]
    ]

    over = report["dropped"]["too_long"] + report["rows_shortened"]
    script = "all => all.reduce((sum, bar) => sum + parseInt(bar.title.split(': ')[1]), 0)"
    assert page.eval_on_selector_all(".plot .over", script) == over
    within, beyond, _ = texts(page, ".legend li")
    assert within.startswith(f"Within the limit: {lengths['samples'] - over} ")
    assert beyond.startswith(f"Over it: {over} ")
    [line], [label] = boxes(page, ".limit"), boxes(page, ".limit b")
    assert max(bar["right"] for bar in boxes(page, ".plot i:not(.over)")) < line["x"] + 1
    assert min(bar["left"] for bar in boxes(page, ".plot .over")) > line["x"] - 1
    assert label["bottom"] <= min(bar["top"] for bar in boxes(page, ".plot i"))


@each_build
def test_the_mix_gives_each_source_in_each_split(opened, name):
    page, (_, report, _) = opened(name)
    expected = []
    for source in report["sources"]:
        own = [f"{source['name']}\n{'+'.join(source['schemas'])}"]
        own += [f"{source['rows_kept']:,}", f"{source['rows_dropped']:,}"]
        for split, part in source["splits"].items():
            mix = [share(source["share"])]
            if split == "validation":
                mix = [share(part["tokens"], report["splits"][split]["tokens"])]
            elif name == "mix":
                mix = [share(source["asked_share"]), *mix, f"{source['repeats']:.2f}"]
            trained = share(part["trained_tokens"], part["tokens"])
            own += [split, *mix, f"{part['samples']:,}", f"{part['tokens']:,}", trained]
        expected += own if source["splits"] else [*own, "no split"]
    assert list(filter(None, texts(page, "#mix td"))) == expected
    assert texts(page, "#mix th")[:4] == ["source", "kept", "dropped", "split"]


@each_build
def test_every_file_that_lost_rows_is_listed_and_the_full_list_is_linked(opened, name):
    page, (folder, report, _) = opened(name)
    assert texts(page, "[id^=dropped] summary code") == list(report["dropped"])
    counts = [int(text.split()[0]) for text in texts(page, "[id^=dropped] summary .note")]
    assert counts == list(report["dropped"].values())
    firsts = {(row["file"], row["reason"]): row for row in reversed(read_dropped(folder))}
    lines = {f"{row['file']}:{row['line']}: {row['detail']}" for row in firsts.values()}
    assert lines <= set(texts(page, ".drops li"))
    links = page.locator("a").evaluate_all("links => links.map(link => link.href)")
    assert links == [file.as_uri() for file in sorted(folder.glob("dropped*.jsonl"))]


def test_each_split_has_its_own_fill_and_samples(opened):
    page, (folder, report, _) = opened("mix")
    lines = dict(zip(texts(page, ".facts dt"), texts(page, ".facts dd"), strict=True))
    for name, split in report["splits"].items():
        fill = split["tokens"] / split["rows"] / 220
        assert lines[name.title()].startswith(f"{split['rows']} rows of 220, {fill:.2%} full")
        places = {f"{origin['file']}:{origin['line']}" for origin in read_origins(folder, name)}
        assert f"from {len(places)} input rows; {split['tokens']:,} tokens" in lines[name.title()]
        shown = page.locator(f"#{name} figcaption b").all_text_contents()
        assert shown
        assert set(shown) <= places
        assert page.locator(f"#{name} h3").inner_text().startswith(name.title())


def test_samples_are_browsed_by_source_and_trained_text_is_underlined(opened):
    page, _ = opened("mix")
    first, second, *_ = page.locator("#train details").all()
    assert not second.locator("pre").first.is_visible()
    second.locator("summary").click()
    assert second.locator("pre").first.is_visible()
    marks = first.locator("pre").first.locator("mark")
    assert "".join(marks.all_inner_texts()).endswith(".<|im_end|>")
    assert marks.first.inner_text().startswith("Answer ")
    assert marks.first.evaluate("e => getComputedStyle(e).textDecorationLine") == "underline"


def test_each_line_of_a_sample_runs_in_its_own_direction(opened):
    page, _ = opened("chat")
    # For each line with the word "Trek": whether its last letter is to the left of its first.
    script = """passage => {
        const walk = document.createTreeWalker(passage, NodeFilter.SHOW_TEXT), found = [];
        const left = at => {
            const range = new Range();
            range.setStart(walk.currentNode, at);
            range.setEnd(walk.currentNode, at + 1);
            return range.getBoundingClientRect().left;
        };
        while (walk.nextNode())
            for (const line of walk.currentNode.data.matchAll(/.*Trek.*/g))
                found.push(left(line.index + line[0].length - 1) < left(line.index + 1));
        return found;
    }"""
    assert page.locator(".passage").first.evaluate(script) == [True, False, True, True]


def test_markup_in_a_row_a_role_or_a_file_name_is_only_text(opened):
    page, _ = opened("mix")
    assert page.locator("img, script").count() == 0
    assert page.title().startswith("mix: chats.jsonl and 7 other sources")
    assert MARKUP in page.locator("#samples").text_content()
    assert MARKUP_NAME in page.locator("#mix").inner_text()
    assert "<img src=x onerror=" in page.locator("#dropped-rows").inner_text()


@pytest.mark.parametrize("width", [360, 920])
def test_a_long_name_pushes_no_figure_out_of_view(opened, width):
    page, _ = opened("mix", width)
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    [section] = boxes(page, "#mix")
    assert max(cell["right"] for cell in boxes(page, "#mix td")) < section["right"] + 1


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme(tab, builds, scheme):
    # A frame is told the scheme of its element. Firefox cannot emulate the system's.
    html = escape((builds["chat"].folder / "report.html").read_text())
    tab.goto("about:blank")
    tab.set_content(f'<iframe style="color-scheme: {scheme}" srcdoc="{html}"></iframe>')
    ink, paper = tab.evaluate(
        """() => ['color', 'backgroundColor'].map(
            name => Number(getComputedStyle(frames[0].document.body)[name].match(/\\d+/)[0]))"""
    )
    assert (ink - paper if scheme == "dark" else paper - ink) > 180


def test_a_notebook_shows_a_report_without_restyling_its_own_page(tab):
    report = tokenmill.check([chat(MARKUP, MARKUP)], model=TINY_MODEL)
    tab.goto("about:blank")
    tab.set_content(f"<h1 id=own>Notes</h1>{report._repr_html_()}")
    assert tab.locator("#own").evaluate("e => getComputedStyle(e).fontSize") == "32px"
    assert tab.locator(".verdict").inner_text().startswith("Ready to train")
    assert tab.locator("img, script").count() == 0
