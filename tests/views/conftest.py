import shutil
import sys

import pytest

from support.command import command  # noqa: F401

# Playwright turns off each browser's updates and telemetry. These turn off what it leaves on, and
# leave the browser no proxy and no way to look up a host. The viewer's address needs no look-up.
_BROWSERS = {
    "chromium": {
        "programs": ["chromium", "chromium-browser", "google-chrome"],
        "args": [
            "--disable-gpu",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ^NOTFOUND, EXCLUDE 127.0.0.1",
        ],
    },
    "firefox": {
        "programs": ["firefox-esr", "firefox"],
        # This channel drives a stock Firefox, over WebDriver BiDi. The default needs a patched one.
        "channel": "moz-firefox",
        "firefox_user_prefs": {
            "network.dns.disabled": True,
            "network.trr.mode": 5,
            "network.proxy.type": 0,
            "network.captive-portal-service.enabled": False,
            "browser.region.network.url": "",
            "dom.push.connection.enabled": False,
        },
    },
}


@pytest.fixture
def on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda stream: stream is sys.stdout)


@pytest.fixture(scope="module", params=_BROWSERS)
def browser(request):
    playwright = pytest.importorskip("playwright.sync_api")
    options = dict(_BROWSERS[request.param])
    programs = options.pop("programs")
    if not (executable := next(filter(None, map(shutil.which, programs)), None)):
        pytest.skip(f"needs {programs[0]} on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver[request.param].launch(executable_path=executable, **options)
        yield launched
        launched.close()
