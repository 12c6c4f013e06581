"""The command, run as a user runs it."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from support.real_models import template_file
from support.tiny import EXAMPLES, TINY_MODEL, chat, read_rows, write_jsonl

COMMAND = [sys.executable, "-m", "tokenmill"]
DEMO = ["build", EXAMPLES / "chats.jsonl", "--model", TINY_MODEL, "-o", "out"]


@pytest.fixture
def run(tmp_path):
    def tokenmill(*arguments, **options):
        return subprocess.run(
            [*COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True, **options
        )

    return tokenmill


def test_the_summary_is_on_standard_output_and_warnings_on_standard_error(run, tmp_path):
    lines = DEMO[1].read_bytes().splitlines()
    rows = [json.loads(line) | {"context": "Some text."} for line in lines]
    done = run("build", write_jsonl(tmp_path / "a.jsonl", rows), *DEMO[2:], "--max-length", "256")
    assert done.returncode == 0
    assert "24 read (messages), 23 kept, 1 dropped (1 nothing_to_train)" in done.stdout
    assert "SFTTrainer" in done.stdout.partition("To train with trl:")[2]
    assert "1 with text that looks like a special token" in done.stdout
    cause, remedy, *_ = done.stderr.splitlines()
    assert cause.startswith("warning: [unused_column] ")
    assert remedy.startswith("  ")
    assert "--column" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_json_prints_the_report_alone(run, tmp_path):
    assert run(*DEMO, "--json").stdout == (tmp_path / "out" / "report.json").read_text()


def test_rows_come_from_standard_input_and_options_override_the_recipe(run, tmp_path):
    (tmp_path / "r.yaml").write_text(
        f"model: {TINY_MODEL}\npack: true\nmax_length: 50\nsources: [none]"
    )
    done = run(
        "build",
        "-",
        "--recipe",
        "r.yaml",
        "--no-pack",
        "-o",
        "out",
        input=json.dumps(chat("a", "b")),
    )
    assert done.returncode == 0
    assert [list(row) for row in read_rows(tmp_path / "out")] == [["input_ids", "labels"]]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["build", "missing.jsonl", *DEMO[2:]], 1, "missing.jsonl"),
        ([*DEMO, "--template", "none"], 1, "no chat template"),
        ([*DEMO, "--template", "chatmll"], 1, 'Did you mean "chatml"'),
        ([*DEMO, "--max-length", "3"], 1, "nothing is left to train"),
        ([*DEMO, "--pack"], 2, "--pack needs a length"),
        ([*DEMO, "--max-length", "0"], 2, "max_length cannot be 0"),
        ([*DEMO, "--template-arg", "thinking"], 2, "KEY=VALUE"),
        ([*DEMO, "--pakc"], 2, "--pack"),
        (DEMO[:-2], 2, "--output"),
    ],
)
def test_a_refusal_has_its_status_and_no_traceback(run, tmp_path, arguments, status, message):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_escapes_in_data_and_file_names_do_nothing_to_the_terminal(run, tmp_path):
    write_jsonl(
        tmp_path / "\x1b[2J.jsonl", [{"messages": [{"role": "\x1b]0;x\x07", "content": "a"}]}]
    )
    done = run("build", ".", *DEMO[2:])
    assert "\\x1b[2J.jsonl:1" in done.stderr
    assert not {"\x1b", "\x07"} & set(done.stderr)


def on_a_terminal(folder, **environment):
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", **environment}
    shown = b""
    warns = [*COMMAND, *DEMO, "--overwrite", "--untrained", "failed-calls"]
    with subprocess.Popen(warns, cwd=folder, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as screen, suppress(OSError):
            while part := screen.read(4096):
                shown += part
    return shown.decode()


def test_a_terminal_gets_a_progress_bar_and_colour_unless_no_color_is_set(tmp_path):
    coloured, plain = on_a_terminal(tmp_path), on_a_terminal(tmp_path, NO_COLOR="1")
    assert "Encoding" in coloured
    assert "\x1b[33mwarning:" in coloured
    assert "warning:" in plain
    assert "\x1b[3" not in plain


def test_help_lists_every_setting_and_imports_nothing_heavy(run):
    from tokenmill._cli.options import SETTINGS

    done = run("build", "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert all(f"--{name.replace('_', '-')}" in done.stdout for name in SETTINGS)
    assert not any(name in done.stderr for name in ("numpy", "pyarrow", "jinja2", "tokenizers"))


def test_template_shows_what_is_trained_and_the_quirks(run):
    arguments = ["template", "--model", TINY_MODEL, "--template", template_file("qwen2_5")]
    shown = run(*arguments).stdout
    assert "⟦Blue.<|im_end|>⟧" in shown
    assert "Stop tokens       <|im_end|>" in shown
    assert "Fast path         yes" in shown
    assert "Reasoning chats   the template leaves out reasoning" in shown
    assert json.loads(run(*arguments, "--json").stdout)["stop_tokens"] == ["<|im_end|>"]


@pytest.mark.parametrize("module", ["click", "msgspec", "numpy"])
@pytest.mark.parametrize("how", ["plainly", "as an ImportError", "in a finaliser"])
def test_ctrl_c_during_an_import_gives_no_traceback(tmp_path, module, how):
    script = f"""
import signal, sys, time
class Finalised:
    def __del__(self): signal.raise_signal(signal.SIGINT)
class Interrupting:
    def find_spec(self, name, *_):
        if name != {module!r}: return None
        sys.meta_path.remove(self)
        if {how!r} == "in a finaliser":
            Finalised()
            for _ in range(500): time.sleep(0.01)
        try: signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if {how!r} == "plainly": raise
        raise ImportError("initialisation failed")
sys.meta_path.insert(0, Interrupting())
from tokenmill._cli import main
main()
"""
    command = [sys.executable, "-c", script, *DEMO]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 130
    assert done.stderr.strip() in ("Stopped.", "Stopped. The same command resumes.")
