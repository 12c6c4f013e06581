"""Draws this folder's pictures from the real commands. It needs the test extra and chromium."""

import io
import os
import pty
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Browser, sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

HERE = Path(__file__).resolve().parent
MODEL = "--model examples/model"
SESSIONS = {
    "build": [
        f"build examples/runs {MODEL} -o out",
        "show out --origin openai.jsonl:2",
    ],
    "check": [f"check examples/chats.jsonl {MODEL} --max-length 128"],
}

_COLUMNS = 100
_OFFLINE = ("--no-proxy-server", "--host-resolver-rules=MAP * ^NOTFOUND, EXCLUDE 127.0.0.1")
# Black, red, green, yellow, blue, magenta, cyan and white.
_COLOURS = ("000000", "ff7b72", "56d364", "e3b341", "79a6ff", "c9a7ff", "56d4dd", "e6edf3")
_THEME = TerminalTheme((17, 20, 24), (230, 237, 243), [tuple(bytes.fromhex(c)) for c in _COLOURS])
_SCREEN = (
    '<pre style="display: inline-block; margin: 0; padding: 16px; color: {foreground}; '
    "background: {background}; font: 13px/1.35 'DejaVu Sans Mono', monospace\">{code}</pre>"
)
_TOOLS = {"tokenmill": "#1f6feb", "LLaMA-Factory": "#8c959f", "TRL": "#c4cad1"}
_PLOT = (
    '<main style="display: inline-grid; grid-template-columns: auto auto; gap: 14px 16px; '
    "align-items: center; padding: 16px; font: 13px/18px 'DejaVu Sans', sans-serif\">{}</main>"
)
_BAR = '<div style="border-left: {1:.0f}px solid {0}; margin: 2px 0; padding-left: 6px">{2}</div>'


def printed(arguments: str, folder: Path) -> str:
    """What a terminal is sent, less the progress bars, which erase themselves."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tokenmill", *shlex.split(arguments.replace("\\\n", ""))]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": str(_COLUMNS), "NO_COLOR": ""}
    sent = b""
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=theirs, stderr=theirs
    ) as run:
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as screen, suppress(OSError):
            while part := screen.read(4096):
                sent += part
    if run.returncode:
        sys.exit(sent.decode())
    return sent.decode().replace("\r\n", "\n").rpartition("\x1b[2K")[2]


def draw_session(browser: Browser, commands: list[str], folder: Path) -> bytes:
    console = Console(record=True, file=io.StringIO(), width=2 * _COLUMNS)
    parts = (f"\x1b[2m$\x1b[0m tokenmill {line}\n{printed(line, folder)}" for line in commands)
    console.print(Text.from_ansi("\n".join(parts).rstrip()), end="")
    page = browser.new_page()
    page.set_content(console.export_html(theme=_THEME, code_format=_SCREEN, inline_styles=True))
    return page.locator("pre").screenshot()


def draw_report(browser: Browser, folder: Path) -> bytes:
    page = browser.new_page(viewport={"width": 900, "height": 700})
    page.goto((folder / "out" / "report.html").as_uri())
    return page.screenshot()


def draw_viewer(browser: Browser, folder: Path) -> bytes:
    command = [sys.executable, "-m", "tokenmill", "view", "out", "--no-browser"]
    page = browser.new_page(viewport={"width": 900, "height": 700})
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[3]
            page.goto(f"{address}origin?place=examples/runs/openai.jsonl:2")
            return page.screenshot()
        finally:
            server.terminate()


def draw_speed(browser: Browser) -> bytes:
    """Plots the first table of benchmarks.md, so that the two cannot differ."""
    paragraphs = (HERE.parent / "reference" / "benchmarks.md").read_text().split("\n\n")
    table = next(text for text in paragraphs if text.startswith("| Data |"))
    header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    times = [dict(zip(header, row, strict=True)) for row in rows]
    longest = max(float(row[tool]) for row in times for tool in _TOOLS)
    cells = []
    for row in times:
        bars = (
            _BAR.format(colour, 480 * float(row[tool]) / longest, f"{row[tool]} s, {tool}")
            for tool, colour in _TOOLS.items()
        )
        cells.append(f"<b>{row['Data']}<br>{row['Model']}</b><div>{''.join(bars)}</div>")
    page = browser.new_page()
    page.set_content(_PLOT.format("".join(cells)))
    return page.locator("main").screenshot()


def main() -> None:
    with TemporaryDirectory() as name, sync_playwright() as driver:
        folder = Path(name)
        shutil.copytree(HERE.parents[1] / "examples", folder / "examples")
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--disable-lcd-text", *_OFFLINE],
        )
        pictures = {name: draw_session(browser, lines, folder) for name, lines in SESSIONS.items()}
        pictures["report"] = draw_report(browser, folder)
        pictures["view"] = draw_viewer(browser, folder)
        pictures["speed"] = draw_speed(browser)
    for name, picture in pictures.items():
        image = Image.open(io.BytesIO(picture)).convert("RGB")
        image.quantize(128, Image.Quantize.MAXCOVERAGE).save(HERE / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
