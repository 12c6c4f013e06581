//! Changes to the text before it is split, and the way back to offsets in the original.

use std::iter::once;
use std::ops::Range;

use unicode_normalization_alignments::char::canonical_combining_class;
use unicode_normalization_alignments::{
    IsNormalized, UnicodeNormalization, is_nfc_quick, is_nfkc_quick,
};

use crate::Declined;
use crate::session::Offsets;

/// SentencePiece's mark for a space.
pub const MARK: char = '▁';

pub enum Rewrite {
    Normalize(NormalForm),
    Prepend(char, Prepend),
    MarksToSpaces,
}

#[derive(Clone, Copy)]
pub enum Prepend {
    Always,
    /// Unless the text starts with the character already.
    IfMissing,
    /// Likewise, and not after an added token.
    IfMissingAtStart,
}

impl Rewrite {
    /// `None` if the text stays as it is. `at_start` says that no token comes before it.
    pub fn apply(&self, text: &str, at_start: bool) -> Result<Option<Rewritten>, Declined> {
        let mut out = Rewritten::default();
        match self {
            Self::Normalize(form) => form.normalize(text, &mut out)?,
            Self::Prepend(prefix, when) => {
                let is_wanted = match when {
                    Prepend::Always => true,
                    Prepend::IfMissing => !text.starts_with(*prefix),
                    Prepend::IfMissingAtStart => at_start && !text.starts_with(*prefix),
                };
                // The prefix counts as a part of the first character.
                if let Some(first) = text.chars().next().filter(|_| is_wanted) {
                    out.push(*prefix, 0..first.len_utf8(), 0);
                }
            }
            Self::MarksToSpaces => {
                for start in memchr::memchr_iter(0xE2, text.as_bytes()) {
                    if text[start..].starts_with(MARK) {
                        let end = start + MARK.len_utf8();
                        out.copy(text, start);
                        out.push(' ', start..end, end);
                    }
                }
            }
        }
        if out.edits.is_empty() {
            return Ok(None);
        }
        out.copy(text, text.len());
        // Offsets have 32 bits.
        if out.text.len() > 1 << 31 {
            return Err(Declined);
        }
        Ok(Some(out))
    }
}

#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    edits: Vec<Edit>,
    /// How much of the original has been dealt with.
    done: usize,
}

/// One character that was not simply copied.
struct Edit {
    new: Range<usize>,
    /// The character of the original that it counts as.
    old: Range<usize>,
    /// Where the original goes on after it.
    resume: usize,
}

impl Rewritten {
    fn copy(&mut self, original: &str, end: usize) {
        self.text.push_str(&original[self.done..end]);
        self.done = end;
    }

    fn push(&mut self, character: char, old: Range<usize>, resume: usize) {
        let start = self.text.len();
        self.text.push(character);
        let new = start..self.text.len();
        self.edits.push(Edit { new, old, resume });
        self.done = resume;
    }

    /// Turns offsets in the new text into offsets in the original, which starts at `base`.
    pub fn restore(&self, offsets: &mut [Offsets], base: usize) {
        let original = |byte: usize| {
            let following = self.edits.partition_point(|edit| edit.new.start <= byte);
            match self.edits[..following].last() {
                None => byte..byte + 1,
                Some(edit) if byte < edit.new.end => edit.old.clone(),
                Some(edit) => {
                    let byte = byte - edit.new.end + edit.resume;
                    byte..byte + 1
                }
            }
        };
        for token in offsets {
            token.start = (base + original(token.start as usize).start) as u32;
            token.end = (base + original(token.end as usize - 1).end) as u32;
        }
    }
}

/// NFC or NFKC. Only the few stretches that can change go through the normaliser.
pub struct NormalForm {
    is_compatibility: bool,
    /// `is_stable` for each character below U+10000.
    stable: Vec<bool>,
}

impl NormalForm {
    pub fn new(is_compatibility: bool) -> Self {
        let mut form = Self {
            is_compatibility,
            stable: Vec::new(),
        };
        let characters = (0..0x10000).map(char::from_u32);
        form.stable = characters
            .map(|c| c.is_some_and(|c| form.is_stable(c)))
            .collect();
        form
    }

    /// Whether a character is already normal, and never combines with the one before it.
    fn is_stable(&self, character: char) -> bool {
        self.stable
            .get(character as usize)
            .copied()
            .unwrap_or_else(|| {
                let check = if self.is_compatibility {
                    is_nfkc_quick
                } else {
                    is_nfc_quick
                };
                canonical_combining_class(character) == 0
                    && check(once(character)) == IsNormalized::Yes
            })
    }

    fn normalize(&self, text: &str, out: &mut Rewritten) -> Result<(), Declined> {
        let mut from = 0;
        while let Some(at) = find_unusual(&text[from..], |c| !self.is_stable(c)) {
            let unstable = from + at;
            // The stretch includes the character before, which an accent may combine with.
            let before = text[from..unstable].chars().next_back();
            let start = unstable - before.map_or(0, char::len_utf8);
            let length = text[unstable..].find(|c| self.is_stable(c));
            from = length.map_or(text.len(), |length| unstable + length);
            let stretch = &text[start..from];
            let normal: Vec<_> = match self.is_compatibility {
                true => stretch.nfkc().collect(),
                false => stretch.nfc().collect(),
            };
            if !normal.iter().copied().eq(stretch.chars().map(|c| (c, 0))) {
                out.copy(text, start);
                align(&normal, stretch, out)?;
            }
        }
        Ok(())
    }
}

/// `str::find` for a test that no character passes which is ASCII or from U+4000 to U+9FFF, where
/// most of Chinese is. It is many times as fast.
pub fn find_unusual(text: &str, test: impl Fn(char) -> bool) -> Option<usize> {
    const HIGH: u64 = u64::from_ne_bytes([0x80; 8]);
    let passes = |at: &usize| text[*at..].chars().next().is_some_and(&test);
    let (blocks, _) = text.as_bytes().as_chunks::<64>();
    for (start, block) in (0..).step_by(64).zip(blocks) {
        if block.is_ascii() {
            continue;
        }
        for (start, word) in (start..).step_by(8).zip(block.as_chunks().0) {
            let word = u64::from_le_bytes(*word);
            // The high bit of each byte says whether its other seven bits are at least `least`.
            let reaches = |least: u64| (word & !HIGH) + (HIGH - least * (HIGH >> 7));
            let mut firsts = word & word << 1 & !(reaches(0x64) & !reaches(0x6A)) & HIGH;
            while firsts != 0 {
                let at = start + firsts.trailing_zeros() as usize / 8;
                if passes(&at) {
                    return Some(at);
                }
                firsts &= firsts - 1;
            }
        }
    }
    let tail = 64 * blocks.len()..text.len();
    let mut firsts = tail.filter(|&at| matches!(text.as_bytes()[at], 0xC0..0xE4 | 0xEA..));
    match text.as_bytes()[64 * blocks.len()..].is_ascii() {
        true => None,
        false => firsts.find(passes),
    }
}

/// Writes a normalised stretch, aligned as `tokenizers` aligns it. A character with the change 0
/// replaces one of the original, with -n it replaces n + 1, and with 1 it is an insertion.
fn align(normal: &[(char, isize)], stretch: &str, out: &mut Rewritten) -> Result<(), Declined> {
    let base = out.done;
    let mut originals = stretch
        .char_indices()
        .map(|(at, c)| base + at..base + at + c.len_utf8());
    let mut last_replaced = None;
    for &(character, change) in normal {
        let old = if change > 0 {
            last_replaced.clone()
        } else {
            originals.next()
        };
        let old: Range<usize> = old.ok_or(Declined)?;
        let removed = originals.by_ref().take(change.min(0).unsigned_abs());
        let last = removed.last().unwrap_or(old.clone());
        out.push(character, old, last.end);
        last_replaced = Some(last);
    }
    match out.done == base + stretch.len() {
        true => Ok(()),
        false => Err(Declined),
    }
}
