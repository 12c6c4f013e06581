import io
import re

import numpy as np
from msgspec.structs import replace

import tokenmill
from support.tiny import TINY_MODEL, chat
from tokenmill._base.concerns import Concern
from tokenmill._pipeline.accounting.ledger import Ledger
from tokenmill._pipeline.storage.summary import Notes
from tokenmill._views.summary import summary
from tokenmill._views.terminal import Terminal


def test_a_url_keeps_its_slashes_and_a_small_share_is_not_called_none(built):
    report, _ = built([chat("Why? " * 400, "No."), chat("Unanswered")])
    text = "\n".join(summary(report, "s3://bucket/out/", 1.0, 1, 0, Terminal(io.StringIO())))
    assert "s3://bucket/out/report.html" in text
    assert "s3://bucket/out/dropped.jsonl" in text
    assert 0 < report.trained_tokens / report.tokens < 0.005
    assert f"trained ({report.trained_tokens / report.tokens:.1%})" in text


def test_what_blocks_say_of_their_concerns_reaches_the_warning_and_the_summary(built, monkeypatch):
    concern = Concern("odd", "it is {odd}. The remedy takes {cost}.")
    found, enter = [], Ledger.enter_block

    def enter_with_a_concern(ledger, source, block, *place):
        tokens = int(block.index.lengths.sum())
        found.append(tokens)
        departures = [Concern(code, "") for code in ("history_split", "reasoning_restored")]
        concerns = [(c, np.array([2])) for c in (concern, *departures)]
        notes = Notes(concerns, [(concern, 2, "message 1 is odd.")], [(concern, 2 * tokens)])
        block.rows.counts["history_tokens"] = tokens // 2
        about = replace(block, notes=notes)
        enter(ledger, source, about, *place)

    monkeypatch.setattr(Ledger, "enter_block", enter_with_a_concern)
    report, _ = built([chat("Why? " * 400, "No."), chat("a", "b")], verify=True)
    (tokens,) = found
    assert report.history_tokens == tokens // 2
    assert re.fullmatch(
        rf"1 row: it is {{odd}}. The remedy takes about {int(float(f'{2 * tokens:.2g}')):,} more "
        r"tokens \(3.0 times as many\). For example, .*:2: message 1 is odd.",
        next(warning.message for warning in report.warnings if warning.code == "odd"),
    )
    lines = summary(report, "out", 1.0, 1, 0, Terminal(io.StringIO()))
    for text in (" ".join(" ".join(lines).split()), report.to_html()):
        assert f"added {tokens // 2:,} tokens (2.0 times as many). --history keep" in text
        assert "Before the length limit" not in text
        assert "1 given back their reasoning" in text
        assert "under the reference labeller and the tokenizers library" in text


def test_shares_with_no_total_say_how_much_of_each_source_is_unused():
    sizes = {"few": 5, "many": 100}
    sources = [
        {"path": [chat(f"{name} {n}", "a") for n in range(size)], "name": name, "share": 1}
        for name, size in sizes.items()
    ]
    report = tokenmill.check(recipe=tokenmill.Recipe(sources=sources), model=TINY_MODEL)
    assert (report.answers.trained, report.answers.untrained) == (10, {"not_in_mix": 95})
    lines = summary(report, "out", 1.0, 1, 0, Terminal(io.StringIO()))
    assert "  Unused   The mix leaves out 95.0% of many." in lines
