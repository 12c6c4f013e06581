//! Strings that keep their origins. Joining two copies nothing, and nor does cutting one.

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;

use super::Outcome;
use super::context::Context;
use crate::data::{Origin, Run, Text};

#[derive(Clone, Copy)]
pub(crate) enum Str<'a> {
    /// A text of the request or the template.
    Whole(&'a Text),
    Flat(&'a Flat<'a>),
    Joined(&'a Joined<'a>),
}

/// Text in one piece of memory. The runs start `skip` bytes before it, and may go on after it.
#[derive(Clone, Copy)]
pub(crate) struct Flat<'a> {
    pub text: &'a str,
    runs: &'a [Run],
    skip: usize,
}

/// Two strings, neither of them empty. Most are only ever written out, and need not be put together.
pub(crate) struct Joined<'a> {
    pub left: Str<'a>,
    pub right: Str<'a>,
    len: usize,
    flat: Cell<Option<&'a Flat<'a>>>,
}

impl<'a> Str<'a> {
    pub const EMPTY: Self = Str::Flat(&Flat::literal(""));

    /// In bytes.
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Str::Whole(whole) => whole.text.len(),
            Str::Flat(flat) => flat.text.len(),
            Str::Joined(joined) => joined.len,
        }
    }

    /// Strings with one address have the same text and origins.
    pub fn address(self) -> usize {
        match self {
            _ if self.len() == 0 => 0,
            Str::Whole(whole) => std::ptr::from_ref(whole).addr(),
            Str::Flat(flat) => std::ptr::from_ref(flat).addr(),
            Str::Joined(joined) => std::ptr::from_ref(joined).addr(),
        }
    }

    #[inline]
    fn as_flat(self) -> Result<Flat<'a>, &'a Joined<'a>> {
        match self {
            Str::Whole(whole) => Ok(Flat { text: &whole.text, runs: &whole.runs, skip: 0 }),
            Str::Flat(flat) => Ok(*flat),
            Str::Joined(joined) => joined.flat.get().copied().ok_or(joined),
        }
    }

    /// Visits the flat parts in order. Joins can nest a million deep, so this does not recurse.
    #[inline]
    pub fn each_flat(self, mut visit: impl FnMut(Flat<'a>)) {
        let mut waiting = SmallVec::<[Str; 16]>::new();
        let mut next = Some(self);
        while let Some(part) = next {
            match part.as_flat() {
                Ok(flat) => {
                    visit(flat);
                    next = waiting.pop();
                }
                Err(joined) => {
                    waiting.push(joined.right);
                    next = Some(joined.left);
                }
            }
        }
    }
}

impl<'a> Flat<'a> {
    pub const fn literal(text: &'a str) -> Self {
        Flat { text, runs: &[], skip: 0 }
    }

    pub fn slice(self, bytes: Range<usize>) -> Self {
        let (mut runs, mut skip) = (self.runs, self.skip + bytes.start);
        while let [first, rest @ ..] = runs
            && first.len as usize <= skip
        {
            (runs, skip) = (rest, skip - first.len as usize);
        }
        Flat { text: &self.text[bytes], runs, skip }
    }

    /// Cuts off the first bytes and returns them. Going through a text in this way takes linear time.
    pub fn take(&mut self, bytes: usize) -> Self {
        let taken = Flat { text: &self.text[..bytes], ..*self };
        *self = self.slice(bytes..self.text.len());
        taken
    }

    /// The text, in stretches of one origin.
    #[inline]
    pub fn stretches(self) -> impl Iterator<Item = (&'a str, Origin)> {
        let (mut text, mut runs, mut skip) = (self.text, self.runs.iter(), self.skip);
        std::iter::from_fn(move || {
            while !text.is_empty() {
                let (len, origin) = match runs.next() {
                    Some(run) => ((run.len as usize).saturating_sub(skip), run.origin),
                    None => (text.len(), 0),
                };
                let (stretch, rest) = text.split_at_checked(len).unwrap_or((text, ""));
                (text, skip) = (rest, 0);
                if !stretch.is_empty() {
                    return Some((stretch, origin));
                }
            }
            None
        })
    }

    pub fn chars(self) -> impl Iterator<Item = (char, Origin)> {
        self.stretches().flat_map(|(text, origin)| text.chars().map(move |c| (c, origin)))
    }
}

impl Text {
    pub(crate) fn push_flat(&mut self, flat: Flat) {
        flat.stretches().for_each(|(text, origin)| self.push(text, origin));
    }

    pub(crate) fn push_string(&mut self, string: Str) {
        string.each_flat(|flat| self.push_flat(flat));
    }

    pub(crate) fn push_char(&mut self, c: char, origin: Origin) {
        self.push(c.encode_utf8(&mut [0; 4]), origin);
    }
}

impl<'a> Context<'a> {
    /// Whoever asks for this is taken to read it all, and is charged for that.
    #[inline]
    pub fn flat(&self, string: Str<'a>) -> Flat<'a> {
        let flat = string.as_flat().unwrap_or_else(|joined| self.flatten(joined));
        self.note(flat.text.len() / 32);
        flat
    }

    #[inline]
    pub fn text(&self, string: Str<'a>) -> &'a str {
        self.flat(string).text
    }

    #[inline(never)]
    fn flatten(&self, joined: &'a Joined<'a>) -> Flat<'a> {
        let mut text = Text { text: String::with_capacity(joined.len), runs: Vec::new() };
        Str::Joined(joined).each_flat(|flat| {
            self.note(1);
            text.push_flat(flat);
        });
        let flat = self.keep_text(&text);
        joined.flat.set(Some(flat));
        *flat
    }

    fn keep_text(&self, text: &Text) -> &'a Flat<'a> {
        self.note(text.text.len() / 32);
        let (text, runs) = (self.arena.alloc_str(&text.text), self.keep(&text.runs));
        self.arena.alloc(Flat { text, runs, skip: 0 })
    }

    pub fn string(&self, text: &Text) -> Outcome<Str<'a>> {
        self.checked(Str::Flat(self.keep_text(text)))
    }

    /// Text that the template made up, such as a number.
    pub fn literal(&self, text: &str) -> Str<'a> {
        self.part(Flat::literal(self.arena.alloc_str(text)))
    }

    pub fn part(&self, flat: Flat<'a>) -> Str<'a> {
        Str::Flat(self.arena.alloc(flat))
    }

    #[inline]
    pub fn concat(&self, left: Str<'a>, right: Str<'a>) -> Outcome<Str<'a>> {
        match (left.len(), right.len()) {
            (0, _) => Ok(right),
            (_, 0) => Ok(left),
            (a, b) => {
                let joined = Joined { left, right, len: a + b, flat: Cell::new(None) };
                self.checked(Str::Joined(self.arena.alloc(joined)))
            }
        }
    }

    #[inline]
    fn checked(&self, string: Str<'a>) -> Outcome<Str<'a>> {
        // No budget is smaller than this.
        if string.len() > 5_000_000 {
            self.allow_bytes(string.len())?;
            if string.len() > self.largest {
                self.allow(self.text(string).chars().count())?;
            }
        }
        Ok(string)
    }
}
