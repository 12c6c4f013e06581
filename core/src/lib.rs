//! The Python extension. `_native.pyi` describes what it exports.

mod python;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    python::template::register(module)?;
    python::encoder::register(module)
}
