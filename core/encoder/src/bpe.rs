//! The vocabulary and the merges, and byte-pair encoding with them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashMapExt};
use hashbrown::HashTable;

use crate::cuts::Cuts;
use crate::definition::{AddedToken, Merge, Model};
use crate::rewrite::MARK;
use crate::{Declined, Unsupported};

/// How a vocabulary spells text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alphabet {
    /// One letter for each byte, as in GPT-2.
    Bytes,
    Characters,
    /// Characters, with "▁" for a space, as in SentencePiece.
    MarkedSpaces,
}

/// No id, or no rank.
const NONE: u32 = u32::MAX;
/// A merge is packed into 64 bits: two ids and a rank.
const ID_BITS: u32 = 21;
const RANK_BITS: u32 = 22;
/// Up to this many tokens, searching them all for the next merge is faster than a heap.
const SHORT: usize = 48;

pub struct Bpe {
    is_byte_level: bool,
    /// By byte: its token. In a vocabulary of characters, the fallback token such as `<0x0A>`.
    byte_ids: [u32; 256],
    /// By code point: its token.
    character_ids: Vec<u32>,
    merges: HashTable<u64>,
    /// By rank: the token that the merge makes.
    products: Vec<u32>,
    /// By id: how many bytes of text the token stands for.
    pub lengths: Vec<u16>,
    /// With `ignore_merges`, a word that is in the vocabulary is one token whatever the merges say.
    whole_words: Option<WholeWords>,
    pub cuts: Cuts,
    hasher: RandomState,
}

struct WholeWords {
    /// The bytes of all the tokens, end to end.
    text: Vec<u8>,
    /// The start, end and id of each.
    table: HashTable<[u32; 3]>,
}

/// The buffers of `merge_long`.
#[derive(Default)]
pub struct Queue {
    symbols: Vec<Symbol>,
    heap: BinaryHeap<Reverse<u64>>,
}

impl Queue {
    pub fn is_oversized(&self) -> bool {
        self.symbols.capacity() > 1 << 16
    }
}

#[derive(Clone, Copy)]
struct Symbol {
    id: u32,
    /// The rank of its merge with the next symbol.
    rank: u32,
    previous: u32,
    next: u32,
}

impl Bpe {
    pub fn new(
        model: &Model,
        added: &[AddedToken],
        alphabet: Alphabet,
    ) -> Result<Self, Unsupported> {
        let mut ids = HashMap::with_capacity(model.vocab.len());
        ids.extend(
            model
                .vocab
                .iter()
                .map(|(token, id)| (token.as_bytes(), *id)),
        );
        let id_count = ids.values().max().map_or(0, |&id| id as usize + 1);
        if id_count >> ID_BITS > 0 || model.merges.len() >> RANK_BITS > 0 {
            return Unsupported::because("the vocabulary is too large");
        }
        if ids.len() < model.vocab.len() {
            return Unsupported::because("a token is in the vocabulary twice");
        }
        check_added_ids(added, &ids)?;

        let mut bpe = Self {
            is_byte_level: alphabet == Alphabet::Bytes,
            byte_ids: [NONE; 256],
            character_ids: Vec::new(),
            merges: HashTable::with_capacity(model.merges.len()),
            products: Vec::with_capacity(model.merges.len()),
            lengths: vec![0; id_count],
            whole_words: None,
            cuts: Cuts::new(),
            hasher: RandomState::default(),
        };
        bpe.add_tokens(model, alphabet)?;
        if alphabet == Alphabet::MarkedSpaces && !ids.contains_key(MARK.to_string().as_bytes()) {
            return Unsupported::because("the vocabulary has no token for a space");
        }
        let mut is_fallback = vec![false; id_count];
        if !bpe.is_byte_level && model.byte_fallback == Some(true) {
            for (byte, place) in bpe.byte_ids.iter_mut().enumerate() {
                if let Some(&id) = ids.get(format!("<0x{byte:02X}>").as_bytes()) {
                    *place = id;
                    bpe.lengths[id as usize] = 1;
                    is_fallback[id as usize] = true;
                }
            }
        }
        bpe.add_merges(&model.merges, &ids, &is_fallback)?;
        Ok(bpe)
    }

    fn add_tokens(&mut self, model: &Model, alphabet: Alphabet) -> Result<(), Unsupported> {
        let byte_of = bytes_of_letters();
        let mut is_used = vec![false; self.lengths.len()];
        let (mut text, mut entries) = (Vec::new(), Vec::with_capacity(model.vocab.len()));
        for (token, id) in &model.vocab {
            if std::mem::replace(&mut is_used[*id as usize], true) {
                return Unsupported::because("two tokens have the same id");
            }
            let start = text.len();
            if spell(token, alphabet, &byte_of, &mut text).is_none() {
                text.truncate(start);
                continue;
            }
            let bytes = &text[start..];
            let (Ok(length), Ok(end)) = (u16::try_from(bytes.len()), u32::try_from(text.len()))
            else {
                return Unsupported::because("a token is too long");
            };
            self.lengths[*id as usize] = length;
            self.cuts.forbid_within(bytes);
            entries.push([start as u32, end, *id]);
            if let Ok(letter) = token.parse::<char>() {
                self.add_letter(letter, bytes, *id, alphabet);
            }
        }
        if model.ignore_merges == Some(true) {
            let hash = |&[start, end, _]: &[u32; 3]| {
                self.hasher.hash_one(&text[start as usize..end as usize])
            };
            let mut table = HashTable::with_capacity(entries.len());
            for entry in entries {
                table.insert_unique(hash(&entry), entry, hash);
            }
            self.whole_words = Some(WholeWords { text, table });
        }
        Ok(())
    }

    fn add_letter(&mut self, letter: char, bytes: &[u8], id: u32, alphabet: Alphabet) {
        let code = match (alphabet, bytes) {
            (Alphabet::Bytes, [byte]) => return self.byte_ids[usize::from(*byte)] = id,
            (_, b" ") => usize::from(b' '),
            _ => letter as usize,
        };
        if self.character_ids.len() <= code {
            self.character_ids.resize(code + 1, NONE);
        }
        self.character_ids[code] = id;
    }

    fn add_merges(
        &mut self,
        merges: &[Merge],
        ids: &HashMap<&[u8], u32>,
        is_fallback: &[bool],
    ) -> Result<(), Unsupported> {
        let id_of = |token: &[u8]| match ids.get(token) {
            Some(&id) if !is_fallback[id as usize] => Ok(id),
            Some(_) => Unsupported::because("a merge involves a fallback byte"),
            None => Unsupported::because("a merge involves a token that is not in the vocabulary"),
        };
        let mut joined = Vec::new();
        for (rank, Merge(left, right)) in merges.iter().enumerate() {
            joined.clear();
            joined.extend_from_slice(left.as_bytes());
            joined.extend_from_slice(right.as_bytes());
            self.products.push(id_of(&joined)?);
            let pair = pair(id_of(left.as_bytes())?, id_of(right.as_bytes())?);
            let hash = |merge: &u64| self.hasher.hash_one(merge >> RANK_BITS);
            let merge = pair << RANK_BITS | rank as u64;
            // If a pair is listed twice, its last rank counts.
            let entry = self
                .merges
                .entry(hash(&merge), |m| m >> RANK_BITS == pair, hash);
            entry.insert(merge);
        }
        Ok(())
    }

    pub fn ignores_merges(&self) -> bool {
        self.whole_words.is_some()
    }

    /// The token for a word that is not to be merged.
    pub fn whole_word(&self, word: &[u8]) -> Option<u32> {
        let WholeWords { text, table } = self.whole_words.as_ref()?;
        let is_word = |&[start, end, _]: &[u32; 3]| text[start as usize..end as usize] == *word;
        table
            .find(self.hasher.hash_one(word), is_word)
            .map(|entry| entry[2])
    }

    #[inline]
    fn rank(&self, left: u32, right: u32) -> u32 {
        let pair = pair(left, right);
        let found = self
            .merges
            .find(self.hasher.hash_one(pair), |m| m >> RANK_BITS == pair);
        found.map_or(NONE, |&merge| merge as u32 & ((1 << RANK_BITS) - 1))
    }

    /// Appends the tokens of `text`. It declines text that the vocabulary cannot spell.
    pub fn encode(
        &self,
        text: &[u8],
        queue: &mut Queue,
        ids: &mut Vec<u32>,
    ) -> Result<(), Declined> {
        let start = ids.len();
        let byte_id = |&byte: &u8| self.byte_ids[usize::from(byte)];
        if self.is_byte_level {
            ids.extend(text.iter().map(byte_id));
        } else {
            for (at, character) in str::from_utf8(text).map_err(|_| Declined)?.char_indices() {
                match self.character_ids.get(character as usize) {
                    Some(&id) if id != NONE => ids.push(id),
                    _ => ids.extend(text[at..at + character.len_utf8()].iter().map(byte_id)),
                }
            }
        }
        let letters = &mut ids[start..];
        if letters.contains(&NONE) {
            return Err(Declined);
        }
        let count = match letters.len() {
            count @ ..=1 => count,
            ..=SHORT => self.merge_short(letters),
            _ => self.merge_long(letters, queue),
        };
        ids.truncate(start + count);
        Ok(())
    }

    /// Applies the merge of lowest rank, leftmost first, until none applies. Returns how many
    /// tokens remain at the start of `ids`.
    fn merge_short(&self, ids: &mut [u32]) -> usize {
        // A pair's key is its rank and then its place, so the least key is the next merge. A token
        // stays in the place of its first letter, and `alive` has a bit for each such place.
        let key = |ids: &[u32], left: usize, right: usize| {
            self.rank(ids[left], ids[right]) << 6 | left as u32
        };
        let mut keys = [NONE; SHORT];
        let keys = &mut keys[..ids.len()];
        for left in 0..ids.len() - 1 {
            keys[left] = key(ids, left, left + 1);
        }
        let mut alive = (1u64 << ids.len()) - 1;
        loop {
            let least = keys.iter().fold(NONE, |least, &key| least.min(key));
            let Some(&product) = self.products.get(least as usize >> 6) else {
                break;
            };
            let left = least as usize & 63;
            let right = left + 1 + (alive >> (left + 1)).trailing_zeros() as usize;
            alive ^= 1 << right;
            (ids[left], keys[right]) = (product, NONE);
            keys[left] = match alive >> right {
                0 => NONE,
                after => key(ids, left, right + after.trailing_zeros() as usize),
            };
            if let Some(previous) = (alive & ((1 << left) - 1)).checked_ilog2() {
                keys[previous as usize] = key(ids, previous as usize, left);
            }
        }
        let mut count = 0;
        while alive != 0 {
            ids[count] = ids[alive.trailing_zeros() as usize];
            (alive, count) = (alive & (alive - 1), count + 1);
        }
        count
    }

    /// As `merge_short`, with a linked list of tokens and a heap of their merges.
    fn merge_long(&self, ids: &mut [u32], Queue { symbols, heap }: &mut Queue) -> usize {
        symbols.clear();
        symbols.extend(ids.iter().zip(0u32..).map(|(&id, at)| Symbol {
            id,
            rank: NONE,
            previous: at.wrapping_sub(1),
            next: at + 1,
        }));
        let enqueue = |symbols: &mut [Symbol], heap: &mut BinaryHeap<_>, at: u32| {
            let Some(&Symbol { id, next, .. }) = symbols.get(at as usize) else {
                return;
            };
            let rank = symbols
                .get(next as usize)
                .map_or(NONE, |next| self.rank(id, next.id));
            symbols[at as usize].rank = rank;
            if rank != NONE {
                heap.push(Reverse(u64::from(rank) << 32 | u64::from(at)));
            }
        };
        for at in 0..ids.len() as u32 {
            enqueue(symbols, heap, at);
        }
        while let Some(Reverse(key)) = heap.pop() {
            let (rank, at) = ((key >> 32) as u32, key as u32);
            let left = symbols[at as usize];
            // One of the pair may have merged with something else since it was queued.
            if left.rank != rank {
                continue;
            }
            let right = &mut symbols[left.next as usize];
            right.rank = NONE;
            let next = right.next;
            symbols[at as usize].id = self.products[rank as usize];
            symbols[at as usize].next = next;
            if let Some(following) = symbols.get_mut(next as usize) {
                following.previous = at;
            }
            enqueue(symbols, heap, left.previous);
            enqueue(symbols, heap, at);
        }
        let (mut at, mut count) = (0, 0);
        while let Some(symbol) = symbols.get(at) {
            ids[count] = symbol.id;
            (at, count) = (symbol.next as usize, count + 1);
        }
        count
    }
}

fn pair(left: u32, right: u32) -> u64 {
    u64::from(left) << ID_BITS | u64::from(right)
}

/// `tokenizers` ignores the ids that a file gives its added tokens, and numbers them itself.
fn check_added_ids(added: &[AddedToken], ids: &HashMap<&[u8], u32>) -> Result<(), Unsupported> {
    let mut free = ids.len() as u32..;
    for token in added {
        let known = ids.get(token.content.as_bytes()).copied();
        if known.or_else(|| free.next()) != Some(token.id) {
            return Unsupported::because("the ids of the added tokens are not in sequence");
        }
    }
    Ok(())
}

/// By code point: the byte that a letter of a byte-level vocabulary stands for. Bytes that can be
/// printed stand for themselves, and the others take the letters from U+0100, in order.
fn bytes_of_letters() -> Vec<Option<u8>> {
    let is_printed = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..=0xFF);
    let printed = (0..=255).map(|byte| Some(byte).filter(is_printed));
    printed
        .chain((0..=255).filter(|byte| !is_printed(byte)).map(Some))
        .collect()
}

/// Appends the text that a token stands for, or returns `None` if no text gives this token.
fn spell(token: &str, alphabet: Alphabet, byte_of: &[Option<u8>], out: &mut Vec<u8>) -> Option<()> {
    for letter in token.chars() {
        match (alphabet, letter) {
            (Alphabet::Bytes, _) => out.push((*byte_of.get(letter as usize)?)?),
            (Alphabet::MarkedSpaces, ' ') => return None,
            (Alphabet::MarkedSpaces, MARK) => out.push(b' '),
            _ if letter.is_ascii() => out.push(letter as u8),
            _ => out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Some(())
}
