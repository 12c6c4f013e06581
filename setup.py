"""Builds the Rust core. The rest of the package is described in pyproject.toml."""

import os

from setuptools import setup
from setuptools_rust import RustExtension

core = RustExtension(
    "tokenmill._base._native",
    path="core/Cargo.toml",
    # Only speed depends on the core, so by default the install goes on if it cannot be built.
    optional=not os.environ.get("TOKENMILL_REQUIRE_CORE"),
    # An editable install would otherwise get a debug build.
    debug=False,
)

setup(rust_extensions=[core], options={"bdist_wheel": {"py_limited_api": "cp311"}})
