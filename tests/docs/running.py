"""Runs or checks one command or block of a page, in the current folder."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml
from click.testing import CliRunner
from docs.code_blocks import commands_in
from docs.stand_ins import GIVEN

import tokenmill
from support.generated_docs import ROOT
from tokenmill._cli.command import tokenmill as command

_HOW_TO_MARK = "If it cannot run in a test, put above it: <!-- not run: REASON -->"
_OUTPUT = re.compile(r"(?:(?:-o|--output_dir|--data_output_path) |output=\")([\w-]+)")
# These install and test the project. `.ci/run` does that for real.
_SET_UP = ("pip ", "make ", ".ci/run")
_OTHER_MACHINES = re.compile(r"://|--ray\b|\bray[ =]")


def shell(line, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", line],
        env=os.environ | {"PATH": path, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{line}\n{done.stderr[-2000:]}\n{_HOW_TO_MARK}"
    return done.stdout


def _run_line(line):
    """Run a plain `tokenmill` command in this process, and anything else in a shell."""
    words = shlex.split(line, comments=True) if line.startswith("tokenmill ") else []
    if not words or re.search(r"[|<>$*;&`]", line):
        return shell(line)
    done = CliRunner().invoke(command, words[1:], catch_exceptions=False)
    assert done.exit_code == 0, f"{line}\n{done.output[-2000:]}\n{_HOW_TO_MARK}"
    return done.stdout


def run(block):
    assert block.language in _RUNNERS, f"{block.language} is not run. {_HOW_TO_MARK}"
    assert not _OTHER_MACHINES.search(block.code), f"It needs another machine. {_HOW_TO_MARK}"
    _RUNNERS[block.language](block.our_code)


def _make_room(code):
    """Each example expects its output not to exist yet."""
    for name in _OUTPUT.findall(code):
        shutil.rmtree(name, ignore_errors=True)


def _run_script(code):
    for line in commands_in(code):
        if not line.startswith(_SET_UP):
            _make_room(line)
            _run_line(line)


def _run_transcript(code):
    for line, printed in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
        _make_room(line)
        found = _run_line(line)
        assert found.strip() == printed.strip(), f"{line} now prints:\n{found}"


def _run_python(code):
    tree = ast.parse(code)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    given = {name: GIVEN[name]() for name in used & GIVEN.keys()}
    _make_room(code)
    exec(compile(tree, "<the block>", "exec"), given)


def _check_recipe(code):
    Path("recipe.yaml").write_text(code, encoding="utf-8")
    model = {} if "model" in yaml.safe_load(code) else {"model": "M"}
    # A sample ignores the mix's total, which may be far more than a test can build.
    assert tokenmill.check(recipe="recipe.yaml", sample=100, **model).trained_tokens


def _check_row(code):
    report = tokenmill.check([json.loads(code)], model="M")
    assert (report.rows_read, report.rows_kept) == (1, 1)


_RUNNERS = {
    "sh": _run_script,
    "console": _run_transcript,
    "python": _run_python,
    "yaml": _check_recipe,
    "json": _check_row,
}


def check_without_running(block):
    parse = {"python": ast.parse, "yaml": yaml.safe_load, "json": json.loads}.get(block.language)
    if parse:
        parse(block.code)
    if block.language == "sh":
        subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
        for line in commands_in(block.code):
            check_command(line)
    if block.language == "python":
        _check_settings(block.code)


def check_command(line):
    """That the options, extras, targets and scripts that it names exist."""
    words = shlex.split(line, comments=True)
    flags = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
    match words:
        case ["tokenmill", name, *_] if name not in flags:
            options = command.commands[name].params
            assert flags <= {"--help", *(f for o in options for f in o.opts + o.secondary_opts)}
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case ["pip", "install", *_]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            for extras in re.findall(r"\[(.*?)\]", line):
                assert set(extras.split(",")) <= project["optional-dependencies"].keys()
        case ["python", script, *_] if script.startswith(("benchmarks/", "docs/", "examples/")):
            source = (ROOT / script).read_text(encoding="utf-8")
            assert [flag for flag in flags if f'"{flag}"' not in source] == []


def _check_settings(code):
    options = {option.name for option in command.commands["check"].params}
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Call(ast.Attribute(ast.Name("tokenmill"), "build" | "check" | "Recipe")):
                given = {keyword.arg for keyword in node.keywords}
                assert given <= {*options, "progress", "sources", "mix", None}
