//! What to render, and what comes of it.

use std::ops::Range;

use crate::data::{Data, Origin, Text};
use crate::worlds::Worlds;

/// One rendering of a chat: `messages[:messages]`, with `add_generation_prompt` set to `prompt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct World {
    pub messages: u32,
    pub prompt: bool,
}

pub struct Request<'a> {
    /// Later ones win. `messages` and `add_generation_prompt` always come from the world.
    pub variables: &'a [(&'a str, &'a Data)],
    pub messages: &'a [Data],
    /// Any order is right. Sorted by `(prompt, messages)`, a long chat takes linear time.
    pub worlds: &'a [World],
    /// What `strftime_now` gives for a format, or `None` if the caller cannot tell.
    pub strftime: &'a dyn Fn(&str) -> Option<String>,
    /// Asked now and then. If it says yes, all worlds fail with `Failure::Interrupted`.
    pub interrupted: &'a dyn Fn() -> bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The template called `raise_exception` with this message.
    Raised(String),
    /// Python would raise some other exception. Run Jinja to have it worded.
    Error,
    /// It "loops without end", "grows without end" or "calls itself without end".
    Runaway(&'static str),
    /// Only Jinja can tell what this construct gives here.
    Unsupported(String),
    Interrupted,
}

/// A stretch of output that has one origin and is written in the same worlds.
#[derive(Clone, Debug)]
pub struct Piece {
    /// Where it lies in `Rendering::text`. It is never empty.
    pub bytes: Range<usize>,
    pub origin: Origin,
    pub worlds: Worlds,
}

#[derive(Clone, Debug, Default)]
pub struct Rendering {
    /// All the pieces, end to end.
    pub text: String,
    /// In output order. A world that failed may still have pieces, which mean nothing.
    pub pieces: Vec<Piece>,
    /// No world comes twice.
    pub failures: Vec<(Worlds, Failure)>,
}

impl Rendering {
    /// What the world with this index in `Request::worlds` came to.
    pub fn world(&self, index: u32) -> Result<Text, &Failure> {
        if let Some((_, failure)) = self.failures.iter().find(|(of, _)| of.contains(index)) {
            return Err(failure);
        }
        let mut text = Text::default();
        for piece in self.pieces.iter().filter(|p| p.worlds.contains(index)) {
            text.push(&self.text[piece.bytes.clone()], piece.origin);
        }
        Ok(text)
    }
}
