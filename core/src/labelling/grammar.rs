//! What Python's probes learnt of a template, and searches for its markers.

use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};

/// As in the Python class of this name.
pub struct Grammar {
    pub generation_prompt: String,
    pub header: String,
    pub last_closing: String,
    pub trailer: String,
    pub is_open_ended: bool,
    pub stop_after_answer: String,
    pub stop_after_call: String,
    pub stops: Tokens,
    pub history_stops: Tokens,
    pub possible_stops: Vec<String>,
    pub call_opener: String,
    pub reasoning_tail: String,
    pub reasoning_opening: String,
    pub reasoning_closing: String,
}

/// Some texts, found as a tokenizer finds added tokens: leftmost, then longest.
pub struct Tokens {
    searcher: AhoCorasick,
    pub longest: usize,
}

impl Tokens {
    pub fn new(mut texts: Vec<String>) -> Option<Self> {
        texts.retain(|text| !text.is_empty());
        let mut builder = AhoCorasick::builder();
        let searcher = builder.match_kind(MatchKind::LeftmostLongest).build(&texts);
        let longest = texts.iter().map(String::len).max().unwrap_or(0);
        searcher.ok().map(|searcher| Tokens { searcher, longest })
    }

    pub fn find_in(&self, text: &str, within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        // With nothing to find, the searcher would still read every byte.
        let end = if self.longest == 0 { 0 } else { within.end };
        let input = Input::new(text).span(within.start.min(end)..end);
        self.searcher.find_iter(input).map(|found| found.range())
    }

    pub fn ends(&self, text: &str) -> bool {
        let first = text.len().saturating_sub(self.longest);
        (first..text.len()).any(|at| {
            self.find_in(text, at..text.len())
                .any(|found| found.end == text.len())
        })
    }
}

/// How far back the marker or word around a position is looked for, in characters.
const LOOK_BACK: usize = 80;

/// A marker is an added token, or any text that looks like one: `<...>` or `[NAME]`.
pub struct Markers {
    /// The added tokens that do not look like markers, longest first.
    unusual: Vec<String>,
    begins_unusual: [bool; 256],
}

impl Markers {
    pub fn new(mut unusual: Vec<String>) -> Self {
        unusual.sort_by_key(|token| std::cmp::Reverse(token.len()));
        let mut begins_unusual = [false; 256];
        for first in unusual.iter().filter_map(|token| token.bytes().next()) {
            begins_unusual[first as usize] = true;
        }
        Markers {
            unusual,
            begins_unusual,
        }
    }

    /// The length of the start that two texts share, without splitting a marker or a word.
    pub fn shared(&self, left: &str, right: &str) -> usize {
        let mut length = left.floor_char_boundary(shared_bytes(left.as_bytes(), right.as_bytes()));
        if length == left.len() {
            return length;
        }
        for text in [left, right] {
            let back = text[..length].char_indices().rev().take(LOOK_BACK).last();
            let mut at = back.map_or(0, |(at, _)| at);
            while at < length {
                let rest = &text[at..];
                let word = || rest.bytes().take_while(u8::is_ascii_alphabetic).count();
                let unit = self.length_at(rest).unwrap_or_else(word);
                if at + unit > length {
                    length = at;
                }
                at = text.ceil_char_boundary(at + unit.max(1));
            }
        }
        length
    }

    /// The end of the first marker in a text.
    pub fn first_end(&self, text: &str) -> Option<usize> {
        text.char_indices()
            .find_map(|(at, _)| Some(at + self.length_at(&text[at..])?))
    }

    fn length_at(&self, text: &str) -> Option<usize> {
        let first = *text.as_bytes().first()?;
        if self.begins_unusual[first as usize]
            && let Some(token) = self.unusual.iter().find(|token| text.starts_with(*token))
        {
            return Some(token.len());
        }
        if first == b'<' {
            let ends_name = |c: char| matches!(c, '<' | '>' | ' ' | '\t'..='\r');
            let (end, last) = text
                .char_indices()
                .skip(1)
                .take(65)
                .find(|(_, c)| ends_name(*c))?;
            return (last == '>' && end > 1).then_some(end + 1);
        }
        let name = text.strip_prefix('[')?;
        let name = name.strip_prefix('/').unwrap_or(name);
        let letters = name
            .bytes()
            .take(33)
            .take_while(|b| b.is_ascii_uppercase() || *b == b'_');
        let letters = letters.count();
        let is_marker = (2..=32).contains(&letters) && name[letters..].starts_with(']');
        is_marker.then_some(text.len() - name.len() + letters + 1)
    }
}

pub fn shared_bytes(left: &[u8], right: &[u8]) -> usize {
    const STRIDE: usize = 64;
    let strides = left.chunks_exact(STRIDE).zip(right.chunks_exact(STRIDE));
    let same = STRIDE * strides.take_while(|(a, b)| a == b).count();
    same + left[same..]
        .iter()
        .zip(&right[same..])
        .take_while(|(a, b)| a == b)
        .count()
}

/// What Python's `str.strip` removes.
fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

pub fn trim_start(text: &str) -> &str {
    text.trim_start_matches(is_space)
}

pub fn trim_end(text: &str) -> &str {
    text.trim_end_matches(is_space)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_start_splits_no_marker_word_or_character() {
        let markers = Markers::new(vec!["### Answer".into()]);
        assert_eq!(markers.shared("a<|im_start|>", "a<|im_end|>"), 1);
        assert_eq!(markers.shared("1 [/INST]", "1 [/IN]"), 2);
        assert_eq!(markers.shared("to assistant", "to assume"), 3);
        assert_eq!(markers.shared("\n### Answer", "\n### Question"), 1);
        assert_eq!(markers.shared("-é", "-è"), 1);
        assert_eq!(markers.shared("<a>", "<a>b"), 3);
    }
}
