import io

from support.tiny import chat
from tokenmill._views.summary import summary
from tokenmill._views.terminal import Terminal


def test_a_url_keeps_its_slashes_and_a_small_share_is_not_called_none(built):
    report, _ = built([chat("Why? " * 400, "No."), chat("Unanswered")])
    text = "\n".join(summary(report, "s3://bucket/out/", 1.0, 1, 0, Terminal(io.StringIO())))
    assert "s3://bucket/out/report.html" in text
    assert "s3://bucket/out/dropped.jsonl" in text
    assert 0 < report.trained_tokens / report.tokens < 0.005
    assert f"trained ({report.trained_tokens / report.tokens:.1%})" in text
