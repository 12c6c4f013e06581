//! A search of many texts for one pattern, which runs at the speed of a state machine.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use regex::bytes::{Regex, RegexBuilder};

/// The states are built as they are needed. With room for all that real text visits, none is
/// built twice.
const MOST_BYTES_OF_STATES: usize = 8 << 20;

#[pyclass(frozen)]
pub struct Search(Regex);

#[pymethods]
impl Search {
    #[new]
    fn new(pattern: &str) -> PyResult<Self> {
        RegexBuilder::new(pattern)
            .unicode(false)
            .dfa_size_limit(MOST_BYTES_OF_STATES)
            .build()
            .map(Self)
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn starts(&self, py: Python<'_>, texts: Vec<PyBackedBytes>) -> Vec<Vec<usize>> {
        let starts_in = |text: &PyBackedBytes| self.0.find_iter(text).map(|m| m.start()).collect();
        py.detach(|| texts.iter().map(starts_in).collect())
    }
}
