//! The encoder, for Python code that has texts and their trained spans.

use std::ops::Range;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyString};
use tokenmill_encoder::{Declined, Encoder, Session};

#[pyclass(frozen, name = "Encoder", module = "tokenmill._base._native")]
pub struct PyEncoder {
    pub encoder: Arc<Encoder>,
}

#[pymethods]
impl PyEncoder {
    /// Raises `ValueError`, with the reason, for a tokenizer that the core does not encode.
    /// Without `escapes`, it declines every text that has tokens to be encoded as ordinary text.
    #[new]
    #[pyo3(signature = (tokenizer_json, escapes = true))]
    fn new(py: Python<'_>, tokenizer_json: &[u8], escapes: bool) -> PyResult<Self> {
        match py.detach(|| Encoder::from_json(tokenizer_json)) {
            Ok(encoder) => Ok(Self {
                encoder: Arc::new(encoder.with_escapes(escapes)),
            }),
            Err(unsupported) => Err(PyValueError::new_err(unsupported.0)),
        }
    }

    /// `spans` and `as_text` are arrays of int64, with a line (text number, start, end) for each
    /// span, in characters and in order. Returns the ids, which of them are trained, the offsets
    /// between the texts, and the numbers of the texts that it declined, which get no ids.
    fn encode<'py>(
        &self,
        py: Python<'py>,
        texts: Vec<Bound<'py, PyString>>,
        spans: &[u8],
        as_text: &[u8],
    ) -> PyResult<(Buffer<'py>, Buffer<'py>, Buffer<'py>, Vec<usize>)> {
        // A string with a lone surrogate has no UTF-8.
        let texts: Vec<_> = texts.iter().map(|text| text.to_str().ok()).collect();
        let batch = py.detach(|| encode_batch(&self.encoder, &texts, spans, as_text));
        Ok((
            to_buffer(py, &batch.ids)?,
            to_buffer(py, &batch.trained)?,
            to_buffer(py, &batch.offsets)?,
            batch.declined,
        ))
    }
}

pub type Buffer<'py> = Bound<'py, PyByteArray>;

#[derive(Default)]
struct Batch {
    ids: Vec<u32>,
    trained: Vec<bool>,
    offsets: Vec<i64>,
    declined: Vec<usize>,
}

fn encode_batch(encoder: &Encoder, texts: &[Option<&str>], spans: &[u8], as_text: &[u8]) -> Batch {
    let (mut spans, mut as_text) = (SpanTable::new(spans), SpanTable::new(as_text));
    let mut session = encoder.session();
    let mut batch = Batch::default();
    // A token has about four bytes, so this mostly saves growing the buffers.
    let tokens = texts.iter().flatten().map(|text| text.len()).sum::<usize>() / 3;
    batch.ids.reserve(tokens);
    batch.trained.reserve(tokens);
    batch.offsets.push(0);
    let mut previous = ("", Vec::new());
    for (number, text) in texts.iter().enumerate() {
        let result = text.ok_or(Declined).and_then(|text| {
            let current = (text, as_text.take(number, text));
            let shared = shared_length(&previous, &current);
            previous = current;
            batch.ids.extend(session.encode(text, shared, &previous.1)?);
            batch.mark(&session, spans.take(number, text));
            Ok(())
        });
        if result.is_err() {
            batch.declined.push(number);
        }
        batch.offsets.push(batch.ids.len() as i64);
    }
    batch
}

impl Batch {
    /// Adds the flags of the text that the session has just encoded.
    fn mark(&mut self, session: &Session, spans: Vec<Range<usize>>) {
        let first = self.trained.len();
        self.trained.resize(self.ids.len(), false);
        for span in spans {
            self.trained[first..][session.tokens_of(span)].fill(true);
        }
    }
}

/// A text, and its ranges that are to be encoded as ordinary text.
type Escaped<'a> = (&'a str, Vec<Range<usize>>);

/// A length, in bytes, over which two texts agree. It may be a little short of the longest.
fn shared_length((left, left_ranges): &Escaped, (right, right_ranges): &Escaped) -> usize {
    let (left, right) = (
        left.as_bytes().as_chunks::<16>().0,
        right.as_bytes().as_chunks().0,
    );
    let bytes = 16 * left.iter().zip(right).take_while(|(a, b)| a == b).count();
    let same = left_ranges
        .iter()
        .zip(right_ranges)
        .take_while(|(a, b)| a == b)
        .count();
    let differing = left_ranges
        .get(same)
        .into_iter()
        .chain(right_ranges.get(same));
    differing.fold(bytes, |shared, range| shared.min(range.start))
}

/// The lines of a table of spans that are still to be read.
struct SpanTable<'a>(&'a [[[u8; 8]; 3]]);

impl<'a> SpanTable<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.as_chunks().0.as_chunks().0)
    }

    /// The spans of one text, in bytes. The lines of earlier texts are passed over.
    fn take(&mut self, number: usize, text: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        // The last position that was converted, in characters and in bytes.
        let (mut character, mut byte) = (0, 0);
        let mut byte_of = |position: usize| {
            if position < character {
                (character, byte) = (0, 0);
            }
            let mut rest = text[byte..].chars();
            if let Some(steps) = (position - character).checked_sub(1) {
                rest.nth(steps);
            }
            (character, byte) = (position, text.len() - rest.as_str().len());
            byte
        };
        while let [line, rest @ ..] = self.0 {
            let [owner, start, end] = line.map(|bytes| i64::from_ne_bytes(bytes).max(0) as usize);
            if owner > number {
                break;
            }
            if owner == number {
                spans.push(byte_of(start)..byte_of(end));
            }
            self.0 = rest;
        }
        spans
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

impl Element<1> for u8 {
    fn bytes(self) -> [u8; 1] {
        [self]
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
) -> PyResult<Buffer<'py>> {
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
