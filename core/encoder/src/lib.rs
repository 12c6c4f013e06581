//! Text to token ids, and spans of that text to tokens.

use std::ops::Range;

/// A tokenizer that the core does not encode, and why.
#[derive(Debug)]
pub struct Unsupported(pub String);

/// A text that the core cannot be sure of. Python encodes it instead.
#[derive(Debug, PartialEq, Eq)]
pub struct Declined;

pub struct Encoder;

impl Encoder {
    pub fn from_json(_tokenizer_json: &[u8]) -> Result<Encoder, Unsupported> {
        Err(Unsupported("the core has no encoder yet".into()))
    }

    pub fn session(&self) -> Session<'_> {
        Session { _encoder: self }
    }
}

pub struct Session<'a> {
    _encoder: &'a Encoder,
}

impl Session<'_> {
    pub fn encode(
        &mut self,
        _text: &str,
        _shared: usize,
        _as_text: &[Range<usize>],
    ) -> Result<&[u32], Declined> {
        Err(Declined)
    }

    pub fn tokens_of(&self, _bytes: Range<usize>) -> Range<usize> {
        0..0
    }
}
