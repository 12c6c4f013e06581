//! The vocabulary and the merges, and byte-pair encoding with them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use prefetch_index::prefetch_index;

use crate::cuts::Cuts;
use crate::definition::{AddedToken, Merge, Model};
use crate::rewrite::MARK;
use crate::tables::{KEY_BITS, PackedMap, Pages, VALUE_BITS};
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
/// Two ids must fit into one key.
const ID_BITS: u32 = KEY_BITS / 2;
/// Up to this many tokens, searching them all for the next merge is faster than a heap.
const SHORT: usize = 48;
/// The ids below this have their pairs in `Bpe::grid`.
const GRID: usize = 1024;

pub struct Bpe {
    is_byte_level: bool,
    /// By byte: its token. In a vocabulary of characters, the fallback token such as `<0x0A>`.
    byte_ids: [u32; 256],
    /// By code point: its token. In a byte-level vocabulary these are the characters of several
    /// bytes from which merging may start, as `add_whole_characters` explains.
    character_ids: Vec<u32>,
    /// By pair of ids: the rank of their merge.
    ranks: PackedMap,
    /// A bit for the hash of each of those pairs. It is small enough to stay in the CPU's cache.
    filter: Vec<u64>,
    /// The same ranks, plus one, for the pairs of the lowest ids, which are the commonest.
    grid: Pages,
    /// By rank: the token that the merge makes.
    products: Vec<u32>,
    /// By id: how many bytes of text the token stands for.
    pub lengths: Vec<u16>,
    /// With `ignore_merges`, a word that is in the vocabulary is one token whatever the merges say.
    whole_words: Option<WholeWords>,
    pub cuts: Cuts,
    /// The odd number by which pairs are hashed. It is random, so no file can make them collide.
    multiplier: u64,
}

/// Ids by the hash of their token. It keeps no text, which makes loading twice as fast, so it is
/// certain only of the tokens that were put in: it may take a stranger for one of them.
struct Hashes {
    ids: PackedMap,
    hasher: RandomState,
}

impl Hashes {
    fn new(capacity: usize) -> Result<Self, Unsupported> {
        Ok(Self {
            ids: packed_map(capacity)?,
            hasher: RandomState::default(),
        })
    }

    /// The bucket comes from the hash's high bits, and the key from its low ones.
    #[inline]
    fn hash_and_key(&self, token: &[u8]) -> (u64, u64) {
        let hash = self.hasher.hash_one(token);
        (hash, hash & ((1 << KEY_BITS) - 2))
    }

    /// Two different tokens look the same in under one load in a million. Python then encodes.
    fn insert(&mut self, token: &[u8], id: u32) -> Result<(), Unsupported> {
        let (hash, key) = self.hash_and_key(token);
        match self.ids.insert(hash, key, id) {
            true => Ok(()),
            false => Unsupported::because("a token is in the vocabulary twice"),
        }
    }

    #[inline]
    fn get(&self, token: &[u8]) -> Option<u32> {
        let (hash, key) = self.hash_and_key(token);
        self.ids.get(hash, key)
    }
}

fn packed_map(capacity: usize) -> Result<PackedMap, Unsupported> {
    PackedMap::new(capacity).ok_or_else(no_memory)
}

fn no_memory() -> Unsupported {
    Unsupported("there is not enough memory".into())
}

struct WholeWords {
    ids: Hashes,
    /// The bytes of all the tokens, end to end, and by id where each starts.
    text: Vec<u8>,
    starts: Vec<usize>,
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
        let id_count = model
            .vocab
            .iter()
            .map(|(_, id)| *id as usize + 1)
            .max()
            .unwrap_or(0);
        if id_count >> ID_BITS > 0 || model.merges.len() >> VALUE_BITS > 0 {
            return Unsupported::because("the vocabulary is too large");
        }
        let mut ids = Hashes::new(model.vocab.len())?;
        for (token, id) in &model.vocab {
            ids.insert(token.as_bytes(), *id)?;
        }
        check_added_ids(added, &ids, model.vocab.len())?;

        let mut bpe = Self {
            is_byte_level: alphabet == Alphabet::Bytes,
            byte_ids: [NONE; 256],
            character_ids: Vec::new(),
            ranks: packed_map(model.merges.len())?,
            filter: vec![0; (model.merges.len() / 12 + 1).next_power_of_two()],
            grid: Pages::new(GRID * GRID * size_of::<u32>()).ok_or_else(no_memory)?,
            products: Vec::with_capacity(model.merges.len()),
            lengths: vec![0; id_count],
            whole_words: None,
            cuts: Cuts::new(),
            multiplier: ids.hasher.hash_one(0) | 1,
        };
        let characters = bpe.add_tokens(model, alphabet)?;
        if alphabet == Alphabet::MarkedSpaces && ids.get(MARK.to_string().as_bytes()).is_none() {
            return Unsupported::because("the vocabulary has no token for a space");
        }
        let mut is_fallback = vec![false; id_count];
        if !bpe.is_byte_level && model.byte_fallback == Some(true) {
            for (byte, place) in bpe.byte_ids.iter_mut().enumerate() {
                if let Some(id) = ids.get(format!("<0x{byte:02X}>").as_bytes()) {
                    *place = id;
                    bpe.lengths[id as usize] = 1;
                    is_fallback[id as usize] = true;
                }
            }
        }
        let first_uses = bpe.add_merges(&model.merges, &ids, &is_fallback)?;
        bpe.add_whole_characters(&characters, &first_uses);
        Ok(bpe)
    }

    /// Returns the byte-level tokens that are one character of several bytes.
    fn add_tokens(
        &mut self,
        model: &Model,
        alphabet: Alphabet,
    ) -> Result<Vec<(char, u32)>, Unsupported> {
        let mut characters = Vec::new();
        let byte_of = bytes_of_letters();
        let mut is_used = vec![false; self.lengths.len()];
        let (mut text, mut starts) = (Vec::new(), vec![0; self.lengths.len()]);
        let mut whole_words = match model.ignore_merges {
            Some(true) => Some(Hashes::new(model.vocab.len())?),
            _ => None,
        };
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
            let Ok(length) = u16::try_from(bytes.len()) else {
                return Unsupported::because("a token is too long");
            };
            self.lengths[*id as usize] = length;
            self.cuts.forbid_within(bytes);
            if let Some(whole_words) = &mut whole_words {
                whole_words.insert(bytes, *id)?;
                starts[*id as usize] = start;
            }
            if let Ok(letter) = token.parse::<char>() {
                self.add_letter(letter, bytes, *id, alphabet);
            } else if self.is_byte_level
                && bytes.len() == bytes.first().map_or(1, |b| b.leading_ones() as usize)
            {
                let character = str::from_utf8(bytes)
                    .ok()
                    .and_then(|text| text.parse::<char>().ok());
                characters.extend(character.map(|character| (character, *id)));
            }
        }
        self.whole_words = whole_words.map(|ids| WholeWords { ids, text, starts });
        Ok(characters)
    }

    fn add_letter(&mut self, letter: char, bytes: &[u8], id: u32, alphabet: Alphabet) {
        let code = match (alphabet, bytes) {
            (Alphabet::Bytes, [byte]) => return self.byte_ids[usize::from(*byte)] = id,
            (_, b" ") => usize::from(b' '),
            _ => letter as usize,
        };
        self.add_character(code, id);
    }

    /// Lets merging start from whole characters, which saves most of the merges in Chinese.
    ///
    /// That gives the same tokens if a character's bytes merge into it before any merge that uses
    /// it is due, and if no token could join some of them to a neighbour. `encode` checks the last.
    fn add_whole_characters(&mut self, characters: &[(char, u32)], first_uses: &[u32]) {
        for &(character, id) in characters {
            let mut ids = [NONE; 4];
            let ids = &mut ids[..character.len_utf8()];
            for (place, byte) in ids
                .iter_mut()
                .zip(character.encode_utf8(&mut [0; 4]).bytes())
            {
                *place = self.byte_ids[usize::from(byte)];
            }
            if ids.contains(&NONE) {
                continue;
            }
            let (count, last_rank) = self.merge_short(ids);
            if ids[..count] == [id] && last_rank < first_uses[id as usize] {
                self.add_character(character as usize, id);
            }
        }
    }

    fn add_character(&mut self, code: usize, id: u32) {
        if self.character_ids.len() <= code {
            self.character_ids.resize(code + 1, NONE);
        }
        self.character_ids[code] = id;
    }

    /// Returns, by id, the lowest rank of a merge that joins the token to another.
    fn add_merges(
        &mut self,
        merges: &[Merge],
        ids: &Hashes,
        is_fallback: &[bool],
    ) -> Result<Vec<u32>, Unsupported> {
        let id_of = |token: &[u8]| match ids.get(token) {
            Some(id) if !is_fallback[id as usize] => Ok(id),
            Some(_) => Unsupported::because("a merge involves a fallback byte"),
            None => Unsupported::because("a merge involves a token that is not in the vocabulary"),
        };
        let mut joined = Vec::new();
        let mut pairs = Vec::with_capacity(merges.len());
        for Merge(left, right) in merges {
            joined.clear();
            joined.extend_from_slice(left.as_bytes());
            joined.extend_from_slice(right.as_bytes());
            self.products.push(id_of(&joined)?);
            pairs.push((id_of(left.as_bytes())?, id_of(right.as_bytes())?));
        }
        // If a pair is listed twice, its last rank counts.
        let mut first_uses = vec![NONE; self.lengths.len()];
        for ((left, right), rank) in pairs.into_iter().zip(0..) {
            for id in [left, right] {
                first_uses[id as usize] = rank.min(first_uses[id as usize]);
            }
            if let Some(cell) = cell(left, right) {
                self.grid.view_mut()[cell] = rank + 1;
                continue;
            }
            let pair = pair(left, right);
            let hash = self.hash(pair);
            let (word, bits) = self.filter_place(hash);
            self.filter[word] |= bits;
            self.ranks.insert(hash, pair, rank);
        }
        Ok(first_uses)
    }

    pub fn ignores_merges(&self) -> bool {
        self.whole_words.is_some()
    }

    /// The token for a word that is not to be merged.
    pub fn whole_word(&self, word: &[u8]) -> Option<u32> {
        let WholeWords { ids, text, starts } = self.whole_words.as_ref()?;
        let spelling = |id: usize| &text[starts[id]..][..self.lengths[id].into()];
        ids.get(word).filter(|&id| spelling(id as usize) == word)
    }

    #[inline]
    fn hash(&self, pair: u64) -> u64 {
        let product = pair.wrapping_mul(self.multiplier);
        (product ^ product >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    #[inline(always)]
    fn rank(&self, left: u32, right: u32) -> u32 {
        if let Some(cell) = cell(left, right) {
            return self.grid.view::<u32>()[cell].wrapping_sub(1);
        }
        let pair = pair(left, right);
        let hash = self.hash(pair);
        let (word, bits) = self.filter_place(hash);
        // A pair that has no merge is sought in the first bucket, which is always in the cache.
        let hash = std::hint::select_unpredictable(self.filter[word] & bits == bits, hash, 0);
        self.ranks.get(hash, pair).unwrap_or(NONE)
    }

    #[inline(always)]
    fn filter_place(&self, hash: u64) -> (usize, u64) {
        let word = (hash >> 32) as usize & (self.filter.len() - 1);
        (word, 1 << (hash >> 26 & 63) | 1 << (hash >> 20 & 63))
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
        if self.is_byte_level && text.is_ascii() {
            ids.extend(text.iter().map(byte_id));
        } else {
            let mut starts_clean = true;
            for (at, character) in str::from_utf8(text).map_err(|_| Declined)?.char_indices() {
                let end = at + character.len_utf8();
                let ends_clean = end == text.len() || !self.cuts.is_in_a_fragment(text, end);
                let is_clean = std::mem::replace(&mut starts_clean, ends_clean) && ends_clean;
                match self.character_ids.get(character as usize) {
                    Some(&id) if id != NONE && is_clean => ids.push(id),
                    _ => ids.extend(text[at..end].iter().map(byte_id)),
                }
            }
        }
        let letters = &mut ids[start..];
        if letters.contains(&NONE) {
            return Err(Declined);
        }
        let count = match letters.len() {
            count @ ..=1 => count,
            ..=SHORT => self.merge_short(letters).0,
            _ => self.merge_long(letters, queue),
        };
        ids.truncate(start + count);
        Ok(())
    }

    /// Applies the merge of lowest rank, leftmost first, until none applies. Returns how many
    /// tokens remain at the start of `ids`, and the highest rank that was applied.
    fn merge_short(&self, ids: &mut [u32]) -> (usize, u32) {
        // A pair's key is its rank and then its place, so the least key is the next merge. A token
        // stays in the place of its first letter, and `alive` has a bit for each such place.
        let key = |ids: &[u32], left: usize, right: usize| {
            let rank = self.rank(ids[left], ids[right]);
            prefetch_index(&self.products, rank as usize % (1 << VALUE_BITS));
            rank << 6 | left as u32
        };
        let mut keys = [NONE; SHORT];
        let keys = &mut keys[..ids.len()];
        for (place, right) in keys.iter_mut().zip(1..ids.len()) {
            *place = key(ids, right - 1, right);
        }
        let (mut alive, mut highest) = ((1u64 << ids.len()) - 1, 0);
        loop {
            let least = keys.iter().fold(NONE, |least, &key| least.min(key));
            let Some(&product) = self.products.get(least as usize >> 6) else {
                break;
            };
            highest = highest.max(least >> 6);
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
        (count, highest)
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

fn cell(left: u32, right: u32) -> Option<usize> {
    (((left | right) as usize) < GRID).then_some(left as usize * GRID + right as usize)
}

fn pair(left: u32, right: u32) -> u64 {
    u64::from(left) << ID_BITS | u64::from(right)
}

/// `tokenizers` ignores the ids that a file gives its added tokens, and numbers them itself.
fn check_added_ids(added: &[AddedToken], ids: &Hashes, count: usize) -> Result<(), Unsupported> {
    let mut free = count as u32..;
    for token in added {
        let known = ids.get(token.content.as_bytes());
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
