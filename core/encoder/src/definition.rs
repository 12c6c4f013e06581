//! Reads a tokenizer.json, and turns its normalisers and pre-tokenizers into our steps.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::Unsupported;
use crate::added::AddedTokens;
use crate::bpe::Alphabet;
use crate::rewrite::{MARK, NormalForm, Prepend, Rewrite};
use crate::split::{Behavior, Splitter};

/// A field that we do not know may change the ids, so each type here refuses those. The fields
/// whose names begin with an underscore are known to change nothing that we do.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition<'a> {
    version: Option<String>,
    #[serde(default, rename = "truncation")]
    _truncation: IgnoredAny,
    #[serde(default, rename = "padding")]
    _padding: IgnoredAny,
    #[serde(default, rename = "post_processor")]
    _post_processor: IgnoredAny,
    #[serde(default, rename = "decoder")]
    _decoder: IgnoredAny,
    #[serde(borrow)]
    pub model: Model<'a>,
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    normalizer: Option<Normalizer>,
    pre_tokenizer: Option<PreTokenizer>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model<'a> {
    #[serde(default, rename = "unk_token")]
    _unk_token: IgnoredAny,
    #[serde(default, rename = "fuse_unk")]
    _fuse_unk: IgnoredAny,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(borrow, deserialize_with = "vocabulary")]
    pub vocab: Vec<(Cow<'a, str>, u32)>,
    #[serde(borrow)]
    pub merges: Vec<Merge<'a>>,
    dropout: Option<f64>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    pub byte_fallback: Option<bool>,
    pub ignore_merges: Option<bool>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    pub special: bool,
    pub normalized: bool,
    pub lstrip: bool,
    pub rstrip: bool,
    pub single_word: bool,
}

#[derive(Deserialize)]
enum Pattern {
    String(String),
    Regex(String),
}

#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum Normalizer {
    Sequence {
        normalizers: Vec<Normalizer>,
    },
    #[serde(rename = "NFC")]
    Nfc {},
    #[serde(rename = "NFKC")]
    Nfkc {},
    Prepend {
        prepend: String,
    },
    Replace {
        pattern: Pattern,
        content: char,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum PreTokenizer {
    Sequence {
        pretokenizers: Vec<PreTokenizer>,
    },
    ByteLevel {
        add_prefix_space: bool,
        use_regex: Option<bool>,
        #[serde(default, rename = "trim_offsets")]
        _trim_offsets: IgnoredAny,
    },
    Metaspace {
        replacement: char,
        add_prefix_space: Option<bool>,
        prepend_scheme: Option<String>,
        split: Option<bool>,
        #[serde(default, rename = "str_rep")]
        _str_rep: IgnoredAny,
    },
    Split {
        pattern: Pattern,
        behavior: Behavior,
        invert: bool,
    },
    Digits {
        individual_digits: bool,
    },
}

/// What happens to the text between two added tokens, before its words are merged.
pub struct Steps {
    pub preparation: Vec<Step>,
    pub splitters: Vec<Splitter>,
    pub alphabet: Alphabet,
}

pub enum Step {
    Rewrite(Rewrite),
    /// Finds the added tokens that are matched in normalised text.
    Added(AddedTokens),
}

impl<'a> Definition<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, Unsupported> {
        // Checking the UTF-8 once is faster than checking each string.
        let json = str::from_utf8(json).map_err(|error| Unsupported(error.to_string()))?;
        let definition: Self =
            serde_json::from_str(json).map_err(|error| Unsupported(error.to_string()))?;
        let model = &definition.model;
        let affixes = [&model.continuing_subword_prefix, &model.end_of_word_suffix];
        if definition
            .version
            .as_ref()
            .is_some_and(|version| version != "1.0")
        {
            Unsupported::because("the file is of another version")
        } else if model.kind.as_ref().is_some_and(|kind| kind != "BPE") {
            Unsupported::because("the model is not BPE")
        } else if model.dropout.is_some_and(|dropout| dropout != 0.0) {
            Unsupported::because("the model has dropout")
        } else if affixes.into_iter().flatten().any(|affix| !affix.is_empty()) {
            Unsupported::because("the model marks the starts or ends of words")
        } else {
            Ok(definition)
        }
    }

    pub fn steps(&self) -> Result<Steps, Unsupported> {
        let mut steps = Steps {
            preparation: Vec::new(),
            splitters: Vec::new(),
            alphabet: Alphabet::Characters,
        };
        if let Some(normalizer) = &self.normalizer {
            steps.add_normalizer(normalizer)?;
        }
        let mut normalized = Vec::new();
        for token in self.added_tokens.iter().filter(|token| token.normalized) {
            normalized.push((steps.normalize(token)?, token));
        }
        if !normalized.is_empty() {
            let added = AddedTokens::new(normalized.into_iter())?;
            steps.preparation.push(Step::Added(added));
        }
        if let Some(pre_tokenizer) = &self.pre_tokenizer {
            steps.add_pre_tokenizer(pre_tokenizer)?;
        }
        Splitter::fuse(&mut steps.splitters);
        Ok(steps)
    }
}

impl Steps {
    fn rewrite(&mut self, rewrite: Rewrite) {
        self.preparation.push(Step::Rewrite(rewrite));
    }

    fn marks_spaces(&self) -> bool {
        self.alphabet == Alphabet::MarkedSpaces
    }

    /// SentencePiece writes each space as the mark "▁". We do the opposite, since marks are
    /// rare in text: a mark becomes a space, both in the text and in the vocabulary.
    fn mark_spaces(&mut self) {
        self.alphabet = Alphabet::MarkedSpaces;
        self.rewrite(Rewrite::MarksToSpaces);
    }

    fn add_normalizer(&mut self, normalizer: &Normalizer) -> Result<(), Unsupported> {
        match normalizer {
            Normalizer::Sequence { normalizers } => {
                return normalizers.iter().try_for_each(|n| self.add_normalizer(n));
            }
            _ if self.marks_spaces() => {
                return Unsupported::because("a normaliser follows the one that marks spaces");
            }
            // Each step is a level of recursion in encoding.
            _ if self.preparation.len() > 16 => {
                return Unsupported::because("too many normalisers");
            }
            Normalizer::Nfc {} => self.rewrite(Rewrite::Normalize(NormalForm::new(false))),
            Normalizer::Nfkc {} => self.rewrite(Rewrite::Normalize(NormalForm::new(true))),
            Normalizer::Prepend { prepend } => match prepend.parse() {
                Ok(prefix) => self.rewrite(Rewrite::Prepend(prefix, Prepend::Always)),
                Err(_) => return Unsupported::because("a normaliser prepends several characters"),
            },
            Normalizer::Replace { pattern, content } => match pattern {
                Pattern::String(old) if old == " " && *content == MARK => self.mark_spaces(),
                _ => return Unsupported::because("a normaliser replaces more than spaces"),
            },
        }
        Ok(())
    }

    /// The text that an added token matches, once it has been through the normalisers.
    fn normalize(&self, token: &AddedToken) -> Result<String, Unsupported> {
        let mut text = token.content.clone();
        for step in &self.preparation {
            let Step::Rewrite(rewrite) = step else {
                continue;
            };
            match rewrite.apply(&text, true) {
                Ok(Some(rewritten)) => text = rewritten.text,
                Ok(None) => {}
                Err(_) => return Unsupported::because("an added token cannot be normalised"),
            }
        }
        // A mark is not white space, so these tokens would wrongly take the spaces that stand for it.
        if self.marks_spaces() && (token.lstrip || token.rstrip) {
            return Unsupported::because("a normalised added token strips spaces");
        }
        Ok(text)
    }

    fn add_pre_tokenizer(&mut self, pre_tokenizer: &PreTokenizer) -> Result<(), Unsupported> {
        let is_first = self.splitters.is_empty();
        match pre_tokenizer {
            PreTokenizer::Sequence { pretokenizers } => {
                return pretokenizers
                    .iter()
                    .try_for_each(|p| self.add_pre_tokenizer(p));
            }
            _ if self.alphabet == Alphabet::Bytes => {
                return Unsupported::because("a pre-tokenizer follows ByteLevel");
            }
            _ if self.splitters.len() > 16 => return Unsupported::because("too many splits"),
            PreTokenizer::Digits { individual_digits } => {
                self.splitters.push(Splitter::digits(*individual_digits));
            }
            // Gemma splits at spaces, when none are left.
            PreTokenizer::Split {
                pattern: Pattern::String(pattern),
                invert: false,
                ..
            } if self.marks_spaces() && pattern == " " => {}
            _ if self.marks_spaces() => {
                return Unsupported::because("a pre-tokenizer follows the step that marks spaces");
            }
            PreTokenizer::Split {
                pattern,
                behavior,
                invert,
            } => self.splitters.push(match pattern {
                Pattern::String(text) => Splitter::literal(text, *behavior, *invert)?,
                Pattern::Regex(regex) => Splitter::regex(regex, *behavior, *invert)?,
            }),
            PreTokenizer::ByteLevel {
                add_prefix_space,
                use_regex,
                ..
            } => {
                if *add_prefix_space && !is_first {
                    return Unsupported::because("ByteLevel adds a space to every word");
                }
                if *add_prefix_space {
                    self.rewrite(Rewrite::Prepend(' ', Prepend::IfMissing));
                }
                if use_regex.unwrap_or(true) {
                    let gpt2 = bitcannon::regexes::GPT2;
                    self.splitters
                        .push(Splitter::regex(gpt2, Behavior::Isolated, false)?);
                }
                self.alphabet = Alphabet::Bytes;
            }
            PreTokenizer::Metaspace {
                replacement,
                add_prefix_space,
                prepend_scheme,
                split,
                ..
            } => {
                let prepend = match (prepend_scheme.as_deref(), add_prefix_space) {
                    (Some("never"), _) => None,
                    (Some("always") | None, Some(true) | None) => Some(Prepend::IfMissing),
                    (Some("first"), Some(true) | None) => Some(Prepend::IfMissingAtStart),
                    _ => return Unsupported::because("Metaspace has settings that disagree"),
                };
                if !is_first || *replacement != MARK {
                    return Unsupported::because("Metaspace follows a split, or has an odd mark");
                }
                self.mark_spaces();
                if let Some(prepend) = prepend {
                    self.rewrite(Rewrite::Prepend(' ', prepend));
                }
                if split.unwrap_or(true) {
                    self.splitters
                        .push(Splitter::literal(" ", Behavior::MergedWithNext, false)?);
                }
            }
        }
        Ok(())
    }
}

/// A string that is borrowed from the JSON, unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type Entries<'a> = Vec<(Cow<'a, str>, u32)>;

fn vocabulary<'de: 'a, 'a, D: Deserializer<'de>>(json: D) -> Result<Entries<'a>, D::Error> {
    struct Vocabulary;

    impl<'de> Visitor<'de> for Vocabulary {
        type Value = Entries<'de>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("the vocabulary of a BPE model")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut entries = Vec::new();
            while let Some((Text(token), id)) = map.next_entry()? {
                entries.push((token, id));
            }
            Ok(entries)
        }
    }

    json.deserialize_map(Vocabulary)
}

/// Two tokens that merge. Files write them as `["a", "b"]` or as `"a b"`.
pub struct Merge<'a>(pub Cow<'a, str>, pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Merge<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(MergeVisitor)
    }
}

struct MergeVisitor;

fn halves<E: de::Error>(merge: &str) -> Result<(&str, &str), E> {
    merge
        .split_once(' ')
        .filter(|(_, right)| !right.contains(' ') && !merge.starts_with("#version"))
        .ok_or_else(|| E::custom("a merge is not two tokens"))
}

impl<'de> Visitor<'de> for MergeVisitor {
    type Value = Merge<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a merge of two tokens")
    }

    fn visit_borrowed_str<E: de::Error>(self, merge: &'de str) -> Result<Self::Value, E> {
        halves(merge).map(|(left, right)| Merge(left.into(), right.into()))
    }

    fn visit_str<E: de::Error>(self, merge: &str) -> Result<Self::Value, E> {
        halves(merge).map(|(left, right)| Merge(left.to_owned().into(), right.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<Self::Value, A::Error> {
        match (pair.next_element()?, pair.next_element()?) {
            (Some(Text(left)), Some(Text(right))) => Ok(Merge(left, right)),
            _ => Err(de::Error::custom("a merge is not two tokens")),
        }
    }
}
