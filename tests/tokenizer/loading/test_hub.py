"""Loads models from a Hub server that the test starts.

Each load runs in a subprocess, because huggingface_hub reads its settings on import.
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tokenizer.loading.folders import END, byte_level

COMMIT = "c0ffee" + "0" * 34
FILES = {
    "tokenizer.json": json.dumps(byte_level()),
    "tokenizer_config.json": json.dumps({"eos_token": END}),
    "generation_config.json": json.dumps({"eos_token_id": 600}),
    "chat_template.jinja": "a",
    "additional_chat_templates/tool_use.jinja": "b",
    "tokenizer.model": "not needed",
    "model.safetensors": "weights",
    "onnx/config.json": "{}",
}
LOADED = f"{COMMIT} ['default', 'tool_use'] ('{END}', '<|turn|>') ()"
LOAD = """
import json, sys, time
time.sleep = lambda seconds: None
from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading import load_model

def describe(name):
    try:
        model = load_model(name)
    except TokenmillError as error:
        return str(error)
    codes = tuple(concern.code for concern in model.concerns)
    return f"{model.name} {list(model.templates)} {model.stop_tokens} {codes}"

print(json.dumps([describe(name) for name in sys.argv[1:]]))
"""
DOWNLOAD = """
import sys, huggingface_hub
for name in sys.argv[1:]:
    huggingface_hub.hf_hub_download("acme/open", name)
print("null")
"""
AUTO_TOKENIZER = """
import json, sys
sys.modules["torch"] = None
from transformers import AutoTokenizer
print(json.dumps(AutoTokenizer.from_pretrained("acme/open").chat_template))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        if "acme/" not in self.path and "models/" not in self.path:
            return self.reply(404)
        self.server.paths.append(self.path)
        path = self.path.partition("?")[0]
        is_listing = path.startswith("/api/models/")
        _, name, *rest = path.removeprefix("/api/models").strip("/").split("/", 4)
        if self.server.failures:
            return self.reply(self.server.failures.pop())
        if name == "busy":
            return self.reply(503)
        if name not in ("open", "gated"):
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if rest and rest[1] not in ("main", "v1", COMMIT):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if rest and rest[0] == "tree":
            files = [file for file in FILES if file.startswith("".join(rest[2:]))]
            listing = [{"type": "file", "path": file, "size": 1, "oid": "0"} for file in files]
            return self.reply(200, body=json.dumps(listing))
        if is_listing:
            siblings = [{"rfilename": file} for file in FILES]
            return self.reply(
                200, body=json.dumps({"id": name, "sha": COMMIT, "siblings": siblings})
            )
        if name == "gated" and self.headers["Authorization"] != "Bearer hf_pretend":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if rest[2] not in FILES:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        body = FILES[rest[2]]
        tag = hashlib.sha1(body.encode()).hexdigest()
        return self.reply(200, {"ETag": f'"{tag}"', "X-Repo-Commit": COMMIT}, body)

    do_HEAD = do_GET

    def reply(self, status, headers=(), body=""):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body.encode())}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        # `failures` are the statuses with which the next requests are answered.
        server.paths, server.failures = [], []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def load(hub, tmp_path):
    def run(*names, program=LOAD, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        own = {"HF_HOME": str(tmp_path / "hf"), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        own["HF_HUB_DISABLE_TELEMETRY"] = "1"
        own["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        done = subprocess.run(
            [sys.executable, "-c", program, *names],
            env=inherited | own | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert program != LOAD or not done.stderr or "Retry" in done.stderr
        return json.loads(done.stdout)

    return run


def test_only_tokenizer_files_are_downloaded(load, hub):
    assert load("acme/open", "acme/open@v1") == [f"acme/open@{LOADED}"] * 2
    fetched = {path.split("/", 5)[5] for path in hub.paths if "/resolve/" in path}
    assert FILES.keys() - fetched == {"tokenizer.model", "model.safetensors", "onnx/config.json"}


def test_a_cache_that_autotokenizer_filled_gives_its_templates_offline(load):
    assert load(program=AUTO_TOKENIZER) == {"default": "a", "tool_use": "b"}
    [loaded] = load("acme/open", HF_HUB_OFFLINE="1")
    # AutoTokenizer never downloads generation_config.json.
    assert loaded.endswith(f"['default', 'tool_use'] ('{END}',) ('model_partly_cached',)")


def test_a_complete_cache_is_used_without_waiting(load, hub):
    load("acme/open")
    hub.paths.clear()
    hub.failures += [503] * 50
    assert load("acme/open") == [f"acme/open@{LOADED}"]
    assert len(hub.paths) == 1


def test_a_partial_cache_is_completed(load):
    load("tokenizer.json", "tokenizer_config.json", "generation_config.json", program=DOWNLOAD)
    assert load("acme/open") == [f"acme/open@{LOADED}"]


@pytest.mark.parametrize("trouble", ["busy", "down", "offline"])
def test_a_cache_that_may_lack_the_template_is_used_with_a_warning(load, hub, trouble):
    load("tokenizer.json", "tokenizer_config.json", "generation_config.json", program=DOWNLOAD)
    hub.failures += [503] * 50
    if trouble == "down":
        hub.shutdown()
        hub.server_close()
    [loaded] = load("acme/open", HF_HUB_OFFLINE=str(int(trouble == "offline")))
    assert loaded.endswith(f"[] ('{END}', '<|turn|>') ('model_partly_cached',)")


def test_the_cache_remembers_that_a_base_model_has_no_template(load, hub, monkeypatch):
    monkeypatch.delitem(FILES, "chat_template.jinja")
    monkeypatch.delitem(FILES, "additional_chat_templates/tool_use.jinja")
    online = load("acme/open")
    hub.failures += [503] * 50
    assert load("acme/open") == online == [f"acme/open@{COMMIT} [] ('{END}', '<|turn|>') ()"]


def test_offline_the_cache_is_used_and_nothing_is_asked(load, hub):
    load("acme/open")
    hub.paths.clear()
    *cached, absent = load("acme/open", f"acme/open@{COMMIT}", "acme/other", HF_HUB_OFFLINE="1")
    assert cached == [f"acme/open@{LOADED}"] * 2
    assert "acme/other is not in the Hub cache, and HF_HUB_OFFLINE is set" in absent
    assert hub.paths == []


def test_an_unreachable_hub_leaves_the_cache(load, hub, tmp_path):
    load("acme/open")
    hub.shutdown()
    hub.server_close()
    cached, absent = load("acme/open", "acme/other")
    assert cached == f"acme/open@{LOADED}"
    assert absent.startswith("cannot reach the Hub for acme/other")
    assert "HF_ENDPOINT" in absent
    next(tmp_path.rglob("generation_config.json")).unlink()
    assert load("acme/open")[0].startswith("cannot reach the Hub for acme/open")


def test_each_failure_says_what_to_do(load, tmp_path):
    (tmp_path / "models" / "qwen3").mkdir(parents=True)
    gated, missing, revision, busy, mistyped = load(
        "acme/gated", "acme/nothing", "acme/open@v9", "acme/busy", "models/qwen"
    )
    assert "Accept its terms at https://huggingface.co/acme/gated, then set HF_TOKEN" in gated
    assert "is not a folder, a file or a model on the Hub\n  Check the spelling" in missing
    assert 'acme/open has no revision "v9"' in revision
    assert "cannot reach the Hub for acme/busy: HTTP 503" in busy
    assert 'Did you mean "models/qwen3"?' in mistyped


def test_a_token_opens_a_gated_model(load):
    assert load("acme/gated", HF_TOKEN="hf_pretend") == [f"acme/gated@{LOADED}"]
