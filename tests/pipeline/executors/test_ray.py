"""Builds on a real Ray cluster give the bytes of a local build."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from random import Random

import psutil
import pytest
from pipeline.plan.logged_runs import make_steps, proxy_log, save, scatter

from support.disks import on_a_small_disk
from support.planted import make_secret
from support.ray_cluster import ENVIRONMENT, ray_cluster
from support.s3 import names_below
from support.small_parts import command
from support.tiny import TINY_MODEL, chat, files_of, write_jsonl
from support.vision import ONE, TWO, save_images, save_processor

OPTIONS = ["--pack", "--max-length", 2048, "--validation", 0.05]
CONSTANTS = {
    "tokenmill._pipeline.write.shards.SHARD_TOKENS": 500_000,
    "tokenmill._pipeline.write.locating._BUCKET_TOKENS": (1_000_000, 1_000_000),
}
# The driver dies if it opens the data, and the model's folder is gone once it has been loaded.
WATCHED = """
import os, shutil, sys
def watch(event, arguments):
    if event == "open" and str(arguments[0]).startswith({corpus!r}):
        os._exit(9)
    if event == "socket.connect":
        shutil.rmtree({model!r}, ignore_errors=True)
sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def cluster(store):
    pytest.importorskip("ray")
    with ray_cluster(nodes=2) as started:
        yield started


def start(*arguments, first=""):
    build = command(*arguments, constants=CONSTANTS)
    build[2] = first + build[2]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(build, env=os.environ | ENVIRONMENT, text=True, **pipes)


def ended(process, status=0):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return errors if status else output


def test_on_a_shared_disk_the_bytes_are_local_ones_and_the_driver_reads_no_data(
    cluster, corpus, tmp_path
):
    model = shutil.copytree(TINY_MODEL, tmp_path / "model")
    build = [corpus, *OPTIONS, "--model", model, "--json", "--overwrite", "-o", tmp_path / "out"]
    ended(start(*build))
    local = files_of(tmp_path / "out")
    watched = WATCHED.format(corpus=str(corpus), model=str(model))
    report = json.loads(ended(start(*build, "--ray", cluster.address, first=watched)))
    assert not model.exists()
    assert report["dropped"] == {"invalid": 1}
    assert files_of(tmp_path / "out") == local
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_in_a_store_the_bytes_are_local_ones_though_a_node_is_killed(
    cluster, store, corpus, tmp_path
):
    for copy in "12":
        store.put(str(corpus), f"data/ray/in/{copy}", recursive=True)
    store.pipe("data/ray/in/2/a.jsonl", (corpus / "a.jsonl").read_bytes().replace(b"42", b"43"))
    ended(start("s3://data/ray/in", *OPTIONS, "-o", tmp_path / "local"))
    build = start("s3://data/ray/in", *OPTIONS, "-o", "s3://data/ray/out", "--ray", cluster.address)
    blocks = []
    while len(blocks) < 3:
        assert build.poll() is None, build.stderr.read()
        time.sleep(0.05)
        blocks = names_below(store, "data/ray/.out.tokenmill/work/blocks")
    cluster.tell("kill")
    assert build.poll() is None
    ended(build)
    cluster.tell("add")

    assert names_below(store, "data/ray/.out.tokenmill") == []
    store.get("data/ray/out", str(tmp_path / "fetched"), recursive=True)
    local, fetched = files_of(tmp_path / "local"), files_of(tmp_path / "fetched")
    assert fetched.keys() == local.keys()
    assert {name for name in local if local[name] != fetched[name]} <= {
        "report.json",
        "report.html",
    }


@pytest.mark.sweep
def test_images_give_the_local_bytes_and_are_cached(cluster, tmp_path):
    save_images(tmp_path)
    data, model = (
        write_jsonl(tmp_path / "rows.jsonl", [ONE, TWO]),
        save_processor(tmp_path, "tiled"),
    )
    build = [data, "--model", model, "--pixels", "--overwrite", "-o", tmp_path / "out"]
    ended(start(*build))
    local = files_of(tmp_path / "out")
    for is_cached in (False, True):
        said = ended(start(*build, "--ray", cluster.address, "--cache", tmp_path / "cache"))
        assert ("reusing" in said) == is_cached
        assert files_of(tmp_path / "out") == local


def test_the_users_function_runs_on_the_nodes(cluster, tmp_path):
    (tmp_path / "steps.py").write_text("def f(row): return dict(prompt='Q', completion=row['a'])")
    data = write_jsonl(tmp_path / "rows.jsonl", [{"a": "One."}, {"a": "Two."}])
    build = [data, "--map", f"{tmp_path}/steps.py:f", "--overwrite", "-o", tmp_path / "out"]
    ended(start(*build))
    local = files_of(tmp_path / "out")
    ended(start(*build, "--ray", cluster.address))
    assert files_of(tmp_path / "out") == local
    write_jsonl(data, [{"a": "One."}, {}])
    assert "rows.jsonl:2: --map failed" in ended(start(*build, "--ray", cluster.address), 1)


def test_a_refusal_on_a_node_is_the_local_one(cluster, tmp_path):
    data = write_jsonl(tmp_path / "rows.jsonl", [{"unknown": 1, "columns": 2}])
    local = start(data, "-o", tmp_path / "out")
    local.wait()
    on_ray = start(data, "-o", tmp_path / "out", "--ray", cluster.address)
    assert ended(on_ray, local.returncode) == ended(local, local.returncode) != ""


def test_a_folder_that_the_nodes_cannot_see_is_refused(cluster, corpus, tmp_path):
    build = command(corpus, "-o", tmp_path / "out", "--ray", cluster.address, constants={})
    unshared = on_a_small_disk(tmp_path, "1g", build)
    done = subprocess.run(unshared, env=os.environ | ENVIRONMENT, capture_output=True)
    assert done.returncode == 2
    assert b"a folder that all nodes share" in done.stderr


def test_a_node_with_other_code_is_refused(cluster, corpus, tmp_path):
    other = "import tokenizers; tokenizers.__version__ = 'another'\n"
    build = start(corpus, "-o", tmp_path / "out", "--ray", cluster.address, first=other)
    assert "Install the same versions on every node" in ended(build, 1)


def test_the_cluster_talks_to_loopback_alone(cluster):
    peers = set()
    for process in cluster.processes():
        with suppress(psutil.Error):
            peers |= {link.raddr.ip for link in process.net_connections() if link.raddr}
    assert {peer.removeprefix("::ffff:") for peer in peers} - {"::1"} == {"127.0.0.1"}


def test_an_address_with_no_cluster_is_a_clear_error(corpus, tmp_path):
    pytest.importorskip("ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        build = start(corpus, "-o", tmp_path / "out", "--ray", address)
        assert "cannot be reached" in ended(build, 1)
    assert "not the address" in ended(start(corpus, "-o", tmp_path / "out", "--ray", "local"), 2)
    assert list(tmp_path.iterdir()) == []


def test_near_copies_and_groups_are_those_of_a_local_build(cluster, tmp_path):
    texts = [" ".join(str(n * k % 9973) for k in range(1, 150)) for n in range(1, 3001)]
    rows = [chat(text, text[::-1] + end) for end in ("", " Thanks!") for text in texts]
    build = [write_jsonl(tmp_path / "a.jsonl", rows), *OPTIONS, "--validation-by", "prompt"]
    build += ["--near-dedupe", "--json", "--overwrite", "-o", tmp_path / "out"]
    assert json.loads(ended(start(*build)))["dropped"] == {"near_duplicate": 3000}
    local = files_of(tmp_path / "out")
    ended(start(*build, "--ray", cluster.address))
    assert files_of(tmp_path / "out") == local


def test_a_proxys_log_with_secrets_gives_the_local_bytes(cluster, tmp_path):
    key, _ = make_secret("github", Random(0))
    log = json.dumps(proxy_log(make_steps(Random(0), runs=40))).replace("Task", key)
    folder = save(scatter(json.loads(log), Random(1)), tmp_path / "logs")
    packed = folder / "000.jsonl"
    packed.with_suffix(".jsonl.gz").write_bytes(gzip.compress(packed.read_bytes()))
    packed.unlink()
    build = [folder, "--template", "chatml", "--json", "--overwrite", "-o", tmp_path / "out"]
    ended(start(*build))
    local = files_of(tmp_path / "out")
    report = json.loads(ended(start(*build, "--ray", cluster.address)))
    assert report["answers_merged"] and report["redacted"]
    assert files_of(tmp_path / "out") == local
