//! Finds added tokens in a text.

use std::ops::Range;

use aho_corasick::{AhoCorasick, Anchored, Input, MatchKind, StartKind};

use crate::definition::AddedToken;
use crate::{Declined, Unsupported};

pub struct AddedTokens {
    tokens: Vec<AddedToken>,
    trie: AhoCorasick,
    first_bytes: FirstBytes,
}

/// The bytes that the tokens start with. Most models have only `<`.
enum FirstBytes {
    One(u8),
    Many(Box<[bool; 256]>),
}

pub struct Match<'a> {
    pub token: &'a AddedToken,
    pub range: Range<usize>,
}

impl AddedTokens {
    /// Takes each token with the text that it matches.
    pub fn new<'a>(
        tokens: impl Iterator<Item = (String, &'a AddedToken)>,
    ) -> Result<Self, Unsupported> {
        let (patterns, tokens): (Vec<_>, Vec<_>) = tokens.map(|(p, t)| (p, t.clone())).unzip();
        let distinct: foldhash::HashSet<&String> = patterns.iter().collect();
        if distinct.len() < patterns.len() || patterns.iter().any(String::is_empty) {
            return Unsupported::because("an added token is empty or repeated");
        }
        let trie = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .start_kind(StartKind::Anchored)
            .prefilter(false)
            .build(&patterns)
            .map_err(|error| Unsupported(error.to_string()))?;
        let mut firsts: Vec<u8> = patterns.iter().filter_map(|p| p.bytes().next()).collect();
        firsts.sort_unstable();
        firsts.dedup();
        let first_bytes = match firsts[..] {
            [only] => FirstBytes::One(only),
            _ => FirstBytes::Many(Box::new(std::array::from_fn(|b| {
                firsts.contains(&(b as u8))
            }))),
        };
        Ok(Self {
            tokens,
            trie,
            first_bytes,
        })
    }

    /// The leftmost match that starts at or after `from`, and the longest of those.
    pub fn find(&self, text: &str, mut from: usize) -> Option<Match<'_>> {
        loop {
            let rest = text.as_bytes().get(from..)?;
            from += match &self.first_bytes {
                FirstBytes::One(byte) => memchr::memchr(*byte, rest)?,
                FirstBytes::Many(is_first) => {
                    rest.iter().position(|&b| is_first[usize::from(b)])?
                }
            };
            let here = Input::new(text).range(from..).anchored(Anchored::Yes);
            if let Some(found) = self.trie.find(here) {
                return Some(Match {
                    token: &self.tokens[found.pattern()],
                    range: found.range(),
                });
            }
            from += 1;
        }
    }

    /// How many bytes of a text decide that `found` is a token, and that it takes `taken`.
    pub fn deciding_length(&self, found: &Match, taken: &Range<usize>) -> usize {
        let longest = self.trie.max_pattern_len();
        if found.token.rstrip || found.token.single_word {
            // The next character matters too, and has at most four bytes.
            taken.end + longest.max(4)
        } else {
            found.range.start + longest
        }
    }
}

impl Match<'_> {
    /// The text that the token takes, with any spaces that it strips, or `None` if it does not
    /// count here. The text before `done` is already taken.
    pub fn taken(&self, text: &str, done: usize) -> Result<Option<Range<usize>>, Declined> {
        let Range { mut start, mut end } = self.range;
        let (before, after) = (text.get(done..start).ok_or(Declined)?, &text[end..]);
        if self.token.single_word {
            let neighbours = [text[..start].chars().next_back(), after.chars().next()];
            for neighbour in neighbours.into_iter().flatten() {
                if neighbour.is_ascii_alphanumeric() || neighbour == '_' {
                    return Ok(None);
                }
                // Which other characters are part of a word depends on the version of Unicode.
                if !neighbour.is_ascii() {
                    return Err(Declined);
                }
            }
        }
        if self.token.lstrip {
            start = done + before.trim_end().len();
        }
        if self.token.rstrip {
            end = text.len() - after.trim_start().len();
        }
        Ok(Some(start..end))
    }
}
