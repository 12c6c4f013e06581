//! tokenmill's hot path: a block of chats to token ids and labels.
//!
//! The template runs once for each chat (`tokenmill_template`), the rules of
//! `docs/concepts/labels.md` are applied to what it wrote (`labelling`), and each sample is encoded
//! (`tokenmill_encoder`). `_native.pyi` describes what Python sees.

mod labelling;
mod python;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    python::template::register(module)?;
    python::encoder::register(module)?;
    module.add_function(wrap_pyfunction!(python::minhash::minhashes, module)?)?;
    module.add_class::<python::search::Search>()?;
    module.add_class::<python::labeller::PyLabeller>()
}
