//! Text to token ids, and spans of that text to tokens.
//!
//! It encodes byte-level and SentencePiece BPE, with the ids and offsets of Python's `tokenizers`
//! 0.23. A text takes the same steps as there:
//!
//! 1. `added` finds the added tokens, such as `<|im_end|>`.
//! 2. `rewrite` normalises the text between them.
//! 3. `split` divides that into words.
//! 4. `words` looks each word up in a cache, and `bpe` merges those that are new.
//!
//! The tables of step 4 are our own, because the complete tokenizer crates take from 0.7 to 5
//! seconds to load a large vocabulary, which is as long as a whole build.

mod added;
mod bpe;
mod cuts;
mod definition;
mod rewrite;
mod session;
mod split;
mod tables;
mod words;

use std::sync::Mutex;

use added::AddedTokens;
use bpe::Bpe;
use definition::{Definition, Steps};
pub use session::Session;
use session::Workspace;

/// A tokenizer that the core does not encode, and why.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl Unsupported {
    fn because<T>(reason: impl Into<String>) -> Result<T, Self> {
        Err(Self(reason.into()))
    }
}

/// A text that the core cannot be sure of. Python encodes it instead.
#[derive(Debug, PartialEq, Eq)]
pub struct Declined;

pub struct Encoder {
    /// The added tokens that are matched before the text is normalised.
    added: AddedTokens,
    steps: Steps,
    bpe: Bpe,
    /// The ids of the special tokens, in order.
    special: Vec<u32>,
    escapes: bool,
    /// Workspaces of finished sessions, kept for their caches.
    idle: Mutex<Vec<Workspace>>,
}

impl Encoder {
    pub fn from_json(tokenizer_json: &[u8]) -> Result<Encoder, Unsupported> {
        let definition = Definition::parse(tokenizer_json)?;
        let steps = definition.steps()?;
        let tokens = &definition.added_tokens;
        let raw = tokens.iter().filter(|token| !token.normalized);
        let mut special: Vec<u32> = tokens.iter().filter(|t| t.special).map(|t| t.id).collect();
        special.sort_unstable();
        Ok(Encoder {
            added: AddedTokens::new(raw.map(|token| (token.content.clone(), token)))?,
            bpe: Bpe::new(&definition.model, tokens, steps.alphabet)?,
            steps,
            special,
            escapes: true,
            idle: Mutex::default(),
        })
    }

    /// With `false`, it declines every text that has tokens to be encoded as ordinary text. That
    /// is for models that have their own rule for such text.
    pub fn with_escapes(self, escapes: bool) -> Self {
        Self { escapes, ..self }
    }

    /// A session encodes one text at a time. It is cheap to make, and each thread needs its own.
    pub fn session(&self) -> Session<'_> {
        // Never wait for the lock: after a fork, the thread that held it no longer exists.
        let idle = self.idle.try_lock().ok().and_then(|mut idle| idle.pop());
        Session::new(self, idle.unwrap_or_default())
    }

    fn keep(&self, workspace: Workspace) {
        if let Ok(mut idle) = self.idle.try_lock() {
            idle.push(workspace);
        }
    }
}
