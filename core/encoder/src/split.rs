//! Divides text into words. No merge crosses from one word to the next.

use std::ops::Range;

use bitcannon::classify::{Atom, classify};
use bitcannon::{Span, regexes};
use onig::{MatchParam, Regex, Region, SearchOptions};
use serde::Deserialize;

use crate::rewrite::find_unusual;
use crate::{Declined, Unsupported};

const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN3_5: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// A grammar takes about this many bytes at a time, so that its buffers stay in the CPU's cache.
const CHUNK: usize = 16 << 10;

/// What becomes of the matches of a pattern. The names are those of tokenizer.json.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Behavior {
    Isolated,
    Removed,
    Contiguous,
    MergedWithPrevious,
    MergedWithNext,
}

/// The regular expressions that bitcannon has fast code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Grammar {
    Gpt2,
    Cl100k,
    Qwen2,
    Qwen3_5,
    O200k,
    Tekken,
    Kimi,
    DeepSeek,
}

const GRAMMARS: [(&str, Grammar); 7] = [
    (regexes::GPT2, Grammar::Gpt2),
    (regexes::CL100K, Grammar::Cl100k),
    (QWEN2, Grammar::Qwen2),
    (QWEN3_5, Grammar::Qwen3_5),
    (regexes::O200K, Grammar::O200k),
    (regexes::TEKKEN, Grammar::Tekken),
    (regexes::KIMI_K2, Grammar::Kimi),
];

enum Pattern {
    /// With the regular expressions that it stands for.
    Grammar(Grammar, Vec<Splitter>),
    Regex(Regex, String),
    Literal(String),
    Digit,
}

pub struct Splitter {
    pattern: Pattern,
    behavior: Behavior,
    invert: bool,
}

/// The buffers of one splitter.
#[derive(Default)]
pub struct Buffers {
    tags: Vec<u8>,
    bits: Vec<u64>,
    spans: Vec<Span>,
}

impl Buffers {
    pub fn is_oversized(&self) -> bool {
        self.spans.capacity() > 8 * CHUNK
    }
}

/// Takes a text and its words, which cover it.
pub type Emit<'a> = dyn FnMut(&str, &[Span]) -> Result<(), Declined> + 'a;

/// Runs the splitters in turn, each on the words of the one before.
pub fn split(
    splitters: &[Splitter],
    buffers: &mut [Buffers],
    text: &str,
    emit: &mut Emit,
) -> Result<(), Declined> {
    match (splitters, buffers) {
        ([last], [buffers, ..]) => last.split(text, buffers, emit),
        ([first, splitters @ ..], [own, buffers @ ..]) => {
            first.split(text, own, &mut |text, words| {
                let mut words = words.iter().map(|word| &text[word.range()]);
                words.try_for_each(|word| split(splitters, buffers, word, emit))
            })
        }
        _ => emit(text, &[Span::new(0, text.len() as u32)]),
    }
}

impl Splitter {
    fn new(pattern: Pattern, behavior: Behavior, invert: bool) -> Self {
        Self {
            pattern,
            behavior,
            invert,
        }
    }

    pub fn regex(regex: &str, behavior: Behavior, invert: bool) -> Result<Self, Unsupported> {
        // A grammar matches every character, so removing what it does not match removes nothing.
        let isolates = behavior == Behavior::Isolated || (behavior == Behavior::Removed && invert);
        let compiled = Self::compiled(regex, behavior, invert)?;
        Ok(
            match GRAMMARS
                .iter()
                .find(|(known, _)| isolates && *known == regex)
            {
                Some(&(_, grammar)) => Self::grammar(grammar, vec![compiled]),
                None => compiled,
            },
        )
    }

    fn grammar(grammar: Grammar, regexes: Vec<Splitter>) -> Self {
        Self::new(
            Pattern::Grammar(grammar, regexes),
            Behavior::Isolated,
            false,
        )
    }

    fn compiled(regex: &str, behavior: Behavior, invert: bool) -> Result<Self, Unsupported> {
        let compiled = Regex::new(regex).map_err(|error| Unsupported(error.to_string()))?;
        Ok(Self::new(
            Pattern::Regex(compiled, regex.into()),
            behavior,
            invert,
        ))
    }

    pub fn literal(text: &str, behavior: Behavior, invert: bool) -> Result<Self, Unsupported> {
        match text {
            "" => Unsupported::because("a split has an empty pattern"),
            _ => Ok(Self::new(Pattern::Literal(text.into()), behavior, invert)),
        }
    }

    pub fn digits(individual: bool) -> Self {
        let behavior = if individual {
            Behavior::Isolated
        } else {
            Behavior::Contiguous
        };
        Self::new(Pattern::Digit, behavior, false)
    }

    /// Replaces DeepSeek's three splits by the one grammar that does them all.
    pub fn fuse(splitters: &mut Vec<Splitter>) {
        let regexes = splitters.iter().map(|splitter| match &splitter.pattern {
            Pattern::Regex(_, regex) if splitter.behavior == Behavior::Isolated => {
                regex.replace('\r', r"\r").replace('\n', r"\n")
            }
            _ => String::new(),
        });
        if regexes.eq(regexes::DEEPSEEK.iter().copied()) {
            *splitters = vec![Self::grammar(Grammar::DeepSeek, std::mem::take(splitters))];
        }
    }

    fn split(&self, text: &str, buffers: &mut Buffers, emit: &mut Emit) -> Result<(), Declined> {
        if let Pattern::Grammar(grammar, regexes) = &self.pattern {
            return chunks(text).try_for_each(|chunk| {
                match find_unusual(chunk, |c| grammar.may_differ_on(c)) {
                    None => emit(chunk, grammar.split(chunk, buffers)),
                    Some(_) => split(regexes, &mut <[Buffers; 3]>::default(), chunk, emit),
                }
            });
        }
        buffers.spans.clear();
        let mut words = Words {
            spans: &mut buffers.spans,
            splitter: self,
            end: 0,
            last_matched: false,
        };
        match &self.pattern {
            Pattern::Grammar(..) => {}
            Pattern::Regex(regex, _) => {
                let mut region = Region::new();
                while let Some(found) = search(regex, text, words.end, &mut region)? {
                    words.add_match(found)?;
                }
            }
            Pattern::Literal(literal) => {
                for start in memchr::memmem::find_iter(text.as_bytes(), literal) {
                    words.add_match(start..start + literal.len())?;
                }
            }
            Pattern::Digit => {
                for (start, digit) in text.match_indices(char::is_numeric) {
                    words.add_match(start..start + digit.len())?;
                }
            }
        }
        words.add(text.len(), false)?;
        emit(text, &buffers.spans)
    }
}

fn search(
    regex: &Regex,
    text: &str,
    from: usize,
    region: &mut Region,
) -> Result<Option<Range<usize>>, Declined> {
    if from == text.len() {
        return Ok(None);
    }
    let (options, limits) = (SearchOptions::SEARCH_OPTION_NONE, MatchParam::default());
    match regex.search_with_param(text, from, text.len(), options, Some(region), limits) {
        Ok(None) => Ok(None),
        Ok(Some(_)) => match region.pos(0) {
            Some((start, end)) if from <= start && start < end => Ok(Some(start..end)),
            _ => Err(Declined),
        },
        Err(_) => Err(Declined),
    }
}

/// Makes words out of a pattern's matches and the gaps between them.
struct Words<'a> {
    spans: &'a mut Vec<Span>,
    splitter: &'a Splitter,
    end: usize,
    last_matched: bool,
}

impl Words<'_> {
    fn add_match(&mut self, found: Range<usize>) -> Result<(), Declined> {
        self.add(found.start, false)?;
        self.add(found.end, true)
    }

    fn add(&mut self, end: usize, matched: bool) -> Result<(), Declined> {
        if end == self.end {
            return Ok(());
        }
        let matched = matched != self.splitter.invert;
        let joins = match self.splitter.behavior {
            // Offsets are sums of token lengths, so no text may be left out.
            Behavior::Removed if matched => return Err(Declined),
            Behavior::Isolated | Behavior::Removed => false,
            Behavior::Contiguous => matched == self.last_matched,
            Behavior::MergedWithPrevious => matched && !self.last_matched,
            Behavior::MergedWithNext => !matched && self.last_matched,
        };
        match self.spans.last_mut() {
            Some(last) if joins => last.end = end as u32,
            _ => self.spans.push(Span::new(self.end as u32, end as u32)),
        }
        (self.end, self.last_matched) = (end, matched);
        Ok(())
    }
}

/// Cuts a long text between a letter and a space, where every grammar starts a new word.
fn chunks(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut pairs = text.as_bytes().get(CHUNK..).unwrap_or_default().windows(2);
        let cut = pairs.position(|pair| pair[0].is_ascii_alphabetic() && pair[1] == b' ');
        let chunk;
        (chunk, text) = text.split_at(cut.map_or(text.len(), |cut| CHUNK + cut + 1));
        Some(chunk).filter(|chunk| !chunk.is_empty())
    })
}

impl Grammar {
    /// Whether bitcannon may treat a character otherwise than Oniguruma does. The tests check that
    /// this misses none.
    fn may_differ_on(self, character: char) -> bool {
        match character as u32 {
            // The long s, which matches "s" when case is ignored.
            0x17F => true,
            // New in Unicode 17. Oniguruma has Unicode 16.
            0x88F | 0xC5C | 0xCDC | 0x1ACF..=0x1AEB | 0x20C1 | 0x2B96 | 0xA7CE..=0xA7F1 => true,
            0xFBC3..=0xFDCE | 0x10000..0x1F000 | 0x20000.. => true,
            0x1F6D8..0x20000 => self == Self::DeepSeek,
            // Han characters that are not letters.
            0x2E80..=0x2FD5 | 0x3007 | 0x3021..=0x303A => self == Self::Kimi,
            _ => false,
        }
    }

    fn split<'a>(self, text: &str, buffers: &'a mut Buffers) -> &'a [Span] {
        let text = text.as_bytes();
        let blocks = text.len().div_ceil(64) + 1;
        if buffers.spans.len() <= text.len() {
            buffers.tags.resize(text.len(), 0);
            buffers.bits.resize(4 * blocks, 0);
            buffers.spans.resize(text.len() + 1, Span::default());
        }
        let (tags, out) = (&mut buffers.tags[..text.len()], &mut buffers.spans[..]);
        let (starts, rest) = buffers.bits.split_at_mut(blocks);
        let (flags, later) = rest.split_at_mut(blocks);
        classify(text, tags);
        if self == Self::Qwen3_5 {
            // It differs from Qwen2 only in that combining marks count as letters.
            for tag in tags.iter_mut() {
                *tag = if *tag == Atom::Mark as u8 {
                    Atom::Letter as u8
                } else {
                    *tag
                };
            }
        }
        let count = match self {
            Self::Gpt2 => bitcannon::bitcannon_byte_level(text, tags, starts, flags, out),
            Self::Cl100k => bitcannon::bitcannon_cl100k(text, tags, starts, flags, out),
            Self::Qwen2 | Self::Qwen3_5 => {
                bitcannon::bitcannon_qwen(text, tags, starts, flags, out)
            }
            Self::O200k => bitcannon::bitcannon_o200k(text, tags, starts, flags, later, out),
            Self::Tekken => bitcannon::bitcannon_tekken(text, tags, starts, flags, later, out),
            Self::Kimi => bitcannon::bitcannon_kimi(text, tags, starts, flags, later, out),
            Self::DeepSeek => bitcannon::bitcannon_deepseek(text, tags, starts, out),
        };
        &out[..count]
    }
}

#[cfg(test)]
mod tests {
    //! Each grammar against its regular expression, run by Oniguruma as in `tokenizers` 0.23.

    use super::*;

    fn grammars() -> Vec<Splitter> {
        let splitter = |regex: &&str| Splitter::regex(regex, Behavior::Isolated, false).unwrap();
        let mut all: Vec<_> = regexes::DEEPSEEK.iter().map(splitter).collect();
        Splitter::fuse(&mut all);
        all.extend(GRAMMARS.iter().map(|(regex, _)| splitter(regex)));
        all
    }

    fn parts(splitter: &Splitter) -> (Grammar, &[Splitter]) {
        match &splitter.pattern {
            Pattern::Grammar(grammar, regexes) => (*grammar, regexes),
            _ => panic!("it was not recognised"),
        }
    }

    fn words(splitters: &[Splitter], text: &str) -> Vec<String> {
        let mut words = Vec::new();
        let mut buffers: [Buffers; 3] = Default::default();
        split(splitters, &mut buffers, text, &mut |text, spans| {
            words.extend(spans.iter().map(|span| text[span.range()].to_owned()));
            Ok(())
        })
        .unwrap();
        words
    }

    fn compare(splitter: &Splitter, text: &str) {
        let (grammar, regexes) = parts(splitter);
        let (ours, theirs) = (
            words(std::slice::from_ref(splitter), text),
            words(regexes, text),
        );
        assert_eq!(ours.concat(), text);
        let difference = ours.iter().zip(&theirs).find(|(a, b)| a != b);
        assert_eq!(difference, None, "{grammar:?}");
    }

    #[test]
    fn grammars_class_every_character_as_the_regexes_do() {
        for splitter in grammars() {
            let trusted = ('\0'..=char::MAX).filter(|&c| !parts(&splitter).0.may_differ_on(c));
            let text = trusted.map(|c| format!("a{c}a.{c}1{c}A'{c}x "));
            compare(&splitter, &text.collect::<String>());
        }
    }

    #[test]
    fn grammars_split_random_text_as_the_regexes_do() {
        let letters = "aAsStTlLdmve'''  \n\n\r\t/.-$_019²Ⅷé\u{301}ǅʰ你好のー々〇⺀\u{a0}\u{3000}\u{85}\0\u{200d}Ⓐ😀ſ\u{88f}";
        let mut pieces: Vec<String> = letters.chars().map(String::from).collect();
        pieces.extend(["'re", "'LL", "'ve", "'s", "a "].map(String::from));
        let mut state = 1u64;
        let mut below = |limit: usize| {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (state >> 33) as usize % limit
        };
        for splitter in grammars() {
            for round in 0..20_000 {
                // A few pieces at a time, so that runs of one class cross the 64-byte blocks.
                let some: Vec<_> = (0..1 + below(6))
                    .map(|_| &pieces[below(pieces.len())])
                    .collect();
                let is_long = round % 2000 == 0;
                let length = if is_long { 3 * CHUNK } else { below(150) };
                let mut text = String::new();
                while text.len() < length {
                    let times = if below(20) == 0 { below(140) } else { 1 };
                    text += &some[below(some.len())].repeat(times);
                    text += if is_long && below(9) == 0 { "a " } else { "" };
                }
                compare(&splitter, &text);
            }
        }
    }
}
