"""The tree stays small enough to take in at a glance."""

import os

from docs.code_blocks import PAGES

from support.generated_docs import ROOT

MOST_ENTRIES = 16


def is_ours(name):
    """Not a cache, or something that a build left."""
    is_built = name in ("__pycache__", "target") or name.endswith((".so", ".pyd", ".egg-info"))
    return not is_built and not name.startswith(".")


def test_no_folder_of_code_has_more_than_16_entries():
    sizes = {}
    for top in ("src", "tests", "core"):
        for folder, folders, files in os.walk(ROOT / top):
            folders[:] = filter(is_ours, folders)
            sizes[folder] = len(folders) + sum(map(is_ours, files))
    assert len(sizes) > 50
    assert {folder: size for folder, size in sizes.items() if size > MOST_ENTRIES} == {}


def test_each_top_folder_of_tests_mirrors_a_package():
    package = ROOT / "src" / "tokenmill"
    sources = {
        tuple(part.lstrip("_") for part in file.parent.relative_to(package).parts)
        for file in package.rglob("__init__.py")
    }
    # These test the Rust core, the documentation and the promise to keep programs working.
    others = {"core", "docs", "compatibility"}
    tests = {
        file.parent.relative_to(ROOT / "tests").parts for file in ROOT.glob("tests/*/**/test_*.py")
    }
    assert {parts[:1] for parts in tests if parts[0] not in others} <= sources


def test_the_manual_stays_short():
    assert len(PAGES) > 20
    manual = [page for page in PAGES if page.name not in ("CHANGELOG.md", "CONTRIBUTING.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in manual) <= 20_000
