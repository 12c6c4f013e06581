//! Places inside a word that no token can span.
//!
//! SentencePiece takes a whole paragraph as one word, and Chinese has long words in any model. But
//! if no token has "o" followed by a space, then "hello world" merges just as "hello" and " world"
//! do apart. Such pieces are short enough to be cached, and quick to merge.

/// What to do between two bytes, the second of which starts a character.
const JOIN: u8 = 0;
const CUT: u8 = 1;
/// The bytes alone do not decide it, so look at the whole characters.
const LOOK: u8 = 2;

const FILTER_BITS: u32 = 21;
const FRAGMENT_BITS: u32 = 17;

pub struct Cuts {
    /// By pair of bytes.
    verdicts: Box<[u8; 1 << 16]>,
    /// A bit for the hash of each pair of characters that is in some token. A collision only
    /// costs a cut.
    filter: Box<[u64; 1 << (FILTER_BITS - 6)]>,
    /// The same for the few tokens that join a character to a part of another. Only byte-level
    /// vocabularies have such fragments.
    fragments: Option<Box<[u64; 1 << (FRAGMENT_BITS - 6)]>>,
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

fn place(left: u8, right: u8) -> usize {
    usize::from(left) << 8 | usize::from(right)
}

fn packed(bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .fold(0, |packed, &byte| packed << 8 | u32::from(byte))
}

/// The last character of `bytes`, packed, unless its start is missing.
fn last_character(bytes: &[u8]) -> Option<u32> {
    let start = bytes.iter().rposition(|&byte| !is_continuation(byte))?;
    Some(packed(&bytes[start..]))
}

/// The first character of `bytes`, packed, unless its end is missing.
fn first_character(bytes: &[u8]) -> Option<u32> {
    let length = bytes.first()?.leading_ones().max(1);
    bytes.get(..length as usize).map(packed)
}

#[inline(always)]
fn characters_around(text: &[u8], at: usize) -> Option<(u32, u32)> {
    // Nearly every pair in Chinese or Japanese is two characters of three bytes.
    if let Some(&[a @ 0xE0..=0xEF, b, c, d @ 0xE0..=0xEF, e, f]) =
        text.get(at.wrapping_sub(3)..at + 3)
    {
        return Some((packed(&[a, b, c]), packed(&[d, e, f])));
    }
    last_character(&text[..at]).zip(first_character(&text[at..]))
}

fn bit(left: u32, right: u32, bits: u32) -> (usize, u64) {
    let pair = u64::from(left) << 32 | u64::from(right);
    let hash = (pair ^ pair >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits);
    ((hash >> 6) as usize, 1 << (hash & 63))
}

impl Cuts {
    pub fn new() -> Self {
        let verdict = |place: usize| {
            if is_continuation(place as u8) {
                JOIN
            } else {
                CUT
            }
        };
        Self {
            verdicts: Box::new(std::array::from_fn(verdict)),
            filter: Box::new([0; _]),
            fragments: None,
        }
    }

    pub fn forbid_within(&mut self, token: &[u8]) {
        for at in 1..token.len() {
            let (left, right) = (token[at - 1], token[at]);
            let verdict = &mut self.verdicts[place(left, right)];
            if (left | right).is_ascii() {
                *verdict = JOIN;
            }
            if *verdict == JOIN {
                continue;
            }
            // A part of a character is recorded as its one byte nearest to the cut.
            let (before, after) = (last_character(&token[..at]), first_character(&token[at..]));
            *verdict = if before.is_none() && after.is_none() {
                JOIN
            } else {
                LOOK
            };
            let (filter, bits) = match before.and(after) {
                Some(_) => (&mut self.filter[..], FILTER_BITS),
                None => (
                    &mut self.fragments.get_or_insert_with(|| Box::new([0; _]))[..],
                    FRAGMENT_BITS,
                ),
            };
            let (word, mask) = bit(
                before.unwrap_or(left.into()),
                after.unwrap_or(right.into()),
                bits,
            );
            filter[word] |= mask;
        }
    }

    #[inline(always)]
    fn is_in_a_token(&self, text: &[u8], at: usize) -> bool {
        let Some((before, after)) = characters_around(text, at) else {
            return true;
        };
        let (word, mask) = bit(before, after, FILTER_BITS);
        // With no branch on a look-up, the CPU waits for those of many places together.
        (self.filter[word] & mask != 0) | self.has_fragment(text, at, before, after)
    }

    #[inline(always)]
    fn has_fragment(&self, text: &[u8], at: usize, before: u32, after: u32) -> bool {
        self.fragments.as_ref().is_some_and(|fragments| {
            let has = |left, right| {
                let (word, mask) = bit(left, right, FRAGMENT_BITS);
                fragments[word] & mask != 0
            };
            has(text[at - 1].into(), after) | has(before, text[at].into())
        })
    }

    /// Whether a token that holds only part of a character might span the start of this one.
    #[inline(always)]
    pub fn is_in_a_fragment(&self, text: &[u8], at: usize) -> bool {
        let (left, right) = (text[at - 1], text[at]);
        self.fragments.is_some()
            && !(left | right).is_ascii()
            && (self.verdicts[place(left, right)] == JOIN
                || characters_around(text, at)
                    .is_none_or(|(before, after)| self.has_fragment(text, at, before, after)))
    }

    /// Finds the cuts in `text` from `from`, which is at least 1, for up to 64 bytes. Bit n of the
    /// result says that a piece ends at `from + n`.
    #[inline]
    pub fn find(&self, text: &[u8], from: usize) -> u64 {
        let window = &text[from - 1..text.len().min(from + 64)];
        let (mut cuts, mut looks) = (0u64, 0u64);
        for pair in window.windows(2).rev() {
            let verdict = self.verdicts[place(pair[0], pair[1])];
            cuts = cuts << 1 | u64::from(verdict & CUT);
            looks = looks << 1 | u64::from(verdict >> 1);
        }
        while looks != 0 {
            let offset = looks.trailing_zeros();
            cuts |= u64::from(!self.is_in_a_token(text, from + offset as usize)) << offset;
            looks &= looks - 1;
        }
        cuts
    }
}
