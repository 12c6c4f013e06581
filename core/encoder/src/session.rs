//! Encodes one text after another, and reuses the tokens of the start that they share.

use std::mem::take;
use std::ops::Range;

use crate::added::AddedTokens;
use crate::definition::{AddedToken, Step};
use crate::split::{Buffers, split};
use crate::words::Cache;
use crate::{Declined, Encoder};

/// Offsets have 32 bits, and normalising can make a text longer.
const LONGEST_TEXT: usize = 1 << 30;

/// The bytes of the text that a token stands for.
#[derive(Clone, Copy)]
pub struct Offsets {
    pub start: u32,
    pub end: u32,
}

/// The end of an added token, from which encoding can start again.
struct Checkpoint {
    byte: usize,
    tokens: usize,
    /// It holds for any text that shares this many bytes with ours.
    needs_shared: usize,
}

/// The memory that a session works in.
#[derive(Default)]
pub struct Workspace {
    cache: Cache,
    buffers: Vec<Buffers>,
    ids: Vec<u32>,
    offsets: Vec<Offsets>,
    checkpoints: Vec<Checkpoint>,
}

pub struct Session<'a> {
    encoder: &'a Encoder,
    work: Workspace,
}

impl<'a> Session<'a> {
    pub(crate) fn new(encoder: &'a Encoder, mut work: Workspace) -> Self {
        work.buffers
            .resize_with(encoder.steps.splitters.len(), Buffers::default);
        Self { encoder, work }
    }

    /// The ids of `text`.
    ///
    /// `as_text` has the byte ranges, in order, that spell an added token and must be encoded as
    /// ordinary text. The first `shared` bytes, and `as_text` within them, must be as in this
    /// session's previous text. Pass 0 if that is unknown.
    pub fn encode(
        &mut self,
        text: &str,
        shared: usize,
        as_text: &[Range<usize>],
    ) -> Result<&[u32], Declined> {
        let work = &mut self.work;
        let from = work.rewind(shared.min(text.len()));
        let mut pass = Pass {
            encoder: self.encoder,
            work,
            as_text,
            escaped: Vec::new(),
            loose: Vec::new(),
        };
        let result = pass.encode(text, from);
        if result.is_err() {
            // Part of the text is encoded, but not the part that the next one may claim to share.
            work.rewind(0);
        }
        result.map(|()| &work.ids[..])
    }

    /// The ids of the last text.
    pub fn ids(&self) -> &[u32] {
        &self.work.ids
    }

    /// The tokens of the last text that have any part in this byte range.
    pub fn tokens_of(&self, bytes: Range<usize>) -> Range<usize> {
        let offsets = &self.work.offsets;
        let first = offsets.partition_point(|token| token.end as usize <= bytes.start);
        if bytes.is_empty() {
            return first..first;
        }
        first..first + offsets[first..].partition_point(|token| (token.start as usize) < bytes.end)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let mut work = take(&mut self.work);
        work.rewind(0);
        // Give back the memory that one huge text took.
        work.ids.shrink_to(1 << 18);
        work.offsets.shrink_to(1 << 18);
        work.checkpoints.shrink_to(1 << 14);
        work.buffers.retain(|buffers| !buffers.is_oversized());
        if work.cache.queue.is_oversized() {
            take(&mut work.cache.queue);
        }
        if !std::thread::panicking() {
            self.encoder.keep(work);
        }
    }
}

impl Workspace {
    /// Keeps the tokens up to the last checkpoint that still holds, and returns its byte offset.
    fn rewind(&mut self, shared: usize) -> usize {
        let last = self
            .checkpoints
            .iter()
            .rposition(|point| point.needs_shared <= shared);
        self.checkpoints.truncate(last.map_or(0, |last| last + 1));
        let (byte, tokens) = self
            .checkpoints
            .last()
            .map_or((0, 0), |p| (p.byte, p.tokens));
        self.ids.truncate(tokens);
        self.offsets.truncate(tokens);
        byte
    }
}

/// A part of the text, on its way through the steps.
#[derive(Clone, Copy)]
struct Part<'t> {
    text: &'t str,
    /// Where it starts in the whole text, or in the rewritten text that it is a part of.
    base: usize,
    is_rewritten: bool,
}

impl Part<'_> {
    fn slice(self, range: Range<usize>) -> Self {
        Self {
            base: self.base + range.start,
            text: &self.text[range],
            ..self
        }
    }
}

/// The encoding of one text.
struct Pass<'p> {
    encoder: &'p Encoder,
    work: &'p mut Workspace,
    as_text: &'p [Range<usize>],
    /// The ids of the tokens that have stayed text so far.
    escaped: Vec<u32>,
    /// The added tokens that may have taken spaces around them, each with its place in `ids`.
    loose: Vec<(usize, &'p AddedToken)>,
}

impl<'p> Pass<'p> {
    fn encode(&mut self, text: &str, from: usize) -> Result<(), Declined> {
        let is_allowed = self.encoder.escapes || self.as_text.is_empty();
        if !is_allowed || text.len() > LONGEST_TEXT || !text.is_char_boundary(from) {
            return Err(Declined);
        }
        let whole = Part {
            text,
            base: 0,
            is_rewritten: false,
        };
        let encoder = self.encoder;
        self.around_tokens(
            &encoder.added,
            &encoder.steps.preparation,
            whole,
            Some(from),
        )?;
        // A header that takes the answer's first spaces is still no part of the answer.
        for (place, token) in &self.loose {
            let offsets = &mut self.work.offsets[*place];
            let taken = text.get(offsets.start as usize..offsets.end as usize);
            if let Some(at) = taken.and_then(|taken| taken.find(&token.content)) {
                offsets.start += at as u32;
                offsets.end = offsets.start + token.content.len() as u32;
            }
        }
        Ok(())
    }

    /// Encodes the added tokens in `part`, and passes the text between them on to `steps`. For the
    /// whole text, `resume` says where to start, and each token becomes a checkpoint.
    fn around_tokens(
        &mut self,
        added: &'p AddedTokens,
        steps: &'p [Step],
        part: Part,
        resume: Option<usize>,
    ) -> Result<(), Declined> {
        let mut done = resume.unwrap_or(0);
        let mut from = done;
        while let Some(found) = added.find(part.text, from) {
            let token = found.token;
            from = found.range.end;
            if self.stays_text(part.slice(found.range.clone()))? {
                if !self.escaped.contains(&token.id) {
                    self.escaped.push(token.id);
                }
                continue;
            }
            let Some(taken) = found.taken(part.text, done)? else {
                continue;
            };
            self.between_tokens(steps, part.slice(done..taken.start))?;
            if token.lstrip || token.rstrip || token.normalized {
                self.loose.push((self.work.ids.len(), token));
            }
            self.work.ids.push(token.id);
            self.work.offsets.push(Offsets {
                start: (part.base + taken.start) as u32,
                end: (part.base + taken.end) as u32,
            });
            done = taken.end;
            if resume.is_some() {
                self.work.checkpoints.push(Checkpoint {
                    byte: done,
                    tokens: self.work.ids.len(),
                    needs_shared: added.deciding_length(&found, &taken),
                });
            }
        }
        self.between_tokens(steps, part.slice(done..part.text.len()))
    }

    fn stays_text(&self, token: Part) -> Result<bool, Declined> {
        if token.is_rewritten && !self.as_text.is_empty() {
            return Err(Declined);
        }
        let end = token.base + token.text.len();
        let found = self
            .as_text
            .binary_search_by_key(&(token.base, end), |r| (r.start, r.end));
        Ok(found.is_ok())
    }

    fn between_tokens(&mut self, steps: &'p [Step], part: Part) -> Result<(), Declined> {
        let first = self.work.ids.len();
        match steps {
            _ if part.text.is_empty() => Ok(()),
            [] => self.words(part),
            [Step::Added(added), rest @ ..] => self.around_tokens(added, rest, part, None),
            [Step::Rewrite(rewrite), rest @ ..] => {
                let Some(rewritten) = rewrite.apply(part.text, first == 0)? else {
                    return self.between_tokens(rest, part);
                };
                let new = Part {
                    text: &rewritten.text,
                    base: 0,
                    is_rewritten: true,
                };
                self.between_tokens(rest, new)?;
                rewritten.restore(&mut self.work.offsets[first..], part.base);
                Ok(())
            }
        }
    }

    fn words(&mut self, part: Part) -> Result<(), Declined> {
        let Encoder {
            bpe,
            steps,
            special,
            ..
        } = self.encoder;
        let Workspace {
            cache,
            buffers,
            ids,
            offsets,
            ..
        } = self.work;
        let first = ids.len();
        split(&steps.splitters, buffers, part.text, &mut |text, words| {
            cache.encode(bpe, text.as_bytes(), words, ids)
        })?;
        let ids = &ids[first..];
        let mut end = part.base as u32;
        offsets.extend(ids.iter().map(|&id| {
            let start = end;
            end += u32::from(bpe.lengths[id as usize]);
            Offsets { start, end }
        }));
        // Some vocabularies merge an added token's text into that same token.
        let is_barred = |id| special.binary_search(id).is_ok() || self.escaped.contains(id);
        let is_stuck = !self.as_text.is_empty() && ids.iter().any(is_barred);
        if is_stuck || end as usize != part.base + part.text.len() {
            return Err(Declined);
        }
        Ok(())
    }
}
