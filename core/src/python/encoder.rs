use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tokenmill_encoder::Encoder;

#[pyclass(frozen, name = "Encoder", module = "tokenmill._base._native")]
pub struct PyEncoder {
    pub encoder: Arc<Encoder>,
}

#[pymethods]
impl PyEncoder {
    /// Raises `ValueError`, with the reason, for a tokenizer that the core does not encode.
    #[new]
    fn new(py: Python<'_>, tokenizer_json: &[u8]) -> PyResult<Self> {
        match py.detach(|| Encoder::from_json(tokenizer_json)) {
            Ok(encoder) => Ok(Self {
                encoder: Arc::new(encoder),
            }),
            Err(unsupported) => Err(PyValueError::new_err(unsupported.0)),
        }
    }
}

/// A number that NumPy stores in `N` bytes.
pub trait Element<const N: usize>: Copy {
    fn bytes(self) -> [u8; N];
}

impl Element<1> for bool {
    fn bytes(self) -> [u8; 1] {
        [self.into()]
    }
}

impl Element<4> for u32 {
    fn bytes(self) -> [u8; 4] {
        self.to_ne_bytes()
    }
}

impl Element<8> for i64 {
    fn bytes(self) -> [u8; 8] {
        self.to_ne_bytes()
    }
}

/// Copies `values` into a `bytearray`, which `numpy.frombuffer` views with no further copy.
pub fn to_buffer<'py, T: Element<N>, const N: usize>(
    py: Python<'py>,
    values: &[T],
) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, values.len() * N, |buffer| {
        for (place, value) in buffer.as_chunks_mut().0.iter_mut().zip(values) {
            *place = value.bytes();
        }
        Ok(())
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyEncoder>()
}
