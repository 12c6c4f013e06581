//! Words to ids, through a cache. Nearly every word of a dataset has been seen before.

use std::ops::Range;

use bitcannon::Span;
use foldhash::HashMap;

use crate::Declined;
use crate::bpe::{Bpe, Queue};

/// The table has this many slots of 32 bytes. A new word replaces the one in its slot.
const SLOT_BITS: u32 = 17;
/// The longest word whose bytes fit into a key, beside its length.
const SHORT: usize = 15;
/// The longest piece that is cached at all.
const LONG: usize = 256;
/// Past either of these sizes the cache is emptied, which bounds its memory.
const MOST_LONG_PIECES: usize = 1 << 15;
const MOST_SPILLED_IDS: usize = 1 << 20;

/// A key in four numbers, the count of ids, and three ids. A word with more ids than that has
/// their place in `spilled` instead.
type Slot = [u32; 8];

#[derive(Default)]
pub struct Cache {
    slots: Vec<Slot>,
    long_pieces: HashMap<Box<[u8]>, Range<usize>>,
    spilled: Vec<u32>,
    pub queue: Queue,
}

/// The bytes of a short word, and its length in the last byte.
#[derive(Clone, Copy)]
struct Key(u128);

impl Key {
    #[inline]
    fn new(text: &[u8], range: Range<usize>) -> Option<Self> {
        const MASKS: [u128; SHORT + 1] = {
            let mut masks = [0; SHORT + 1];
            let mut length = 0;
            while length <= SHORT {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        let length = range.end - range.start;
        let mask = MASKS.get(length)?;
        // Reading past the word and masking is faster than copying its bytes.
        let bytes = text[range.start..]
            .first_chunk()
            .copied()
            .unwrap_or_else(|| {
                let mut bytes = [0; 16];
                bytes[..length].copy_from_slice(&text[range]);
                bytes
            });
        Some(Self(
            u128::from_le_bytes(bytes) & mask | (length as u128) << 120,
        ))
    }

    /// With `ignore_merges`, the same bytes may have other ids as a piece than as a word.
    fn of_piece(self, bpe: &Bpe) -> Self {
        Self(self.0 | u128::from(bpe.ignores_merges()) << 127)
    }

    #[inline]
    fn place(self) -> usize {
        let (low, high) = (self.0 as u64, (self.0 >> 64) as u64);
        let mixed = (low ^ high.rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed >> (64 - SLOT_BITS)) as usize
    }

    #[inline]
    fn is_in(self, slot: &Slot) -> bool {
        self.0
            == slot[..4]
                .iter()
                .rfold(0, |key, &part| key << 32 | u128::from(part))
    }
}

impl Cache {
    /// Appends the ids of `words`, which are spans of `text`.
    pub fn encode(
        &mut self,
        bpe: &Bpe,
        text: &[u8],
        words: &[Span],
        ids: &mut Vec<u32>,
    ) -> Result<(), Declined> {
        if self.slots.is_empty() {
            self.slots = vec![[0; 8]; 1 << SLOT_BITS];
        }
        for word in words {
            let key = Key::new(text, word.range());
            if !key.is_some_and(|key| self.look_up(key, ids)) {
                self.new_word(bpe, text, word.range(), key, ids)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn look_up(&self, key: Key, ids: &mut Vec<u32>) -> bool {
        let slot = &self.slots[key.place()];
        if !key.is_in(slot) {
            return false;
        }
        let count = slot[4] as usize;
        if count <= 3 {
            // Copying all three saves a branch that the CPU could not predict.
            let length = ids.len();
            ids.extend_from_slice(&slot[5..]);
            ids.truncate(length + count);
        } else {
            ids.extend_from_slice(&self.spilled[slot[5] as usize..][..count]);
        }
        true
    }

    fn store(&mut self, key: Key, ids: &[u32]) {
        let mut slot: Slot = std::array::from_fn(|n| key.0.unbounded_shr(32 * n as u32) as u32);
        slot[4] = ids.len() as u32;
        match slot[5..].get_mut(..ids.len()) {
            Some(inline) => inline.copy_from_slice(ids),
            None => slot[5] = self.spill(ids).start as u32,
        }
        self.slots[key.place()] = slot;
    }

    fn spill(&mut self, ids: &[u32]) -> Range<usize> {
        if self.spilled.len() > MOST_SPILLED_IDS || self.long_pieces.len() > MOST_LONG_PIECES {
            self.slots.fill([0; 8]);
            self.long_pieces.clear();
            self.spilled.clear();
        }
        self.spilled.extend_from_slice(ids);
        self.spilled.len() - ids.len()..self.spilled.len()
    }

    #[inline(never)]
    fn new_word(
        &mut self,
        bpe: &Bpe,
        text: &[u8],
        word: Range<usize>,
        key: Option<Key>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Declined> {
        let first = ids.len();
        if let Some(id) = bpe.whole_word(&text[word.clone()]) {
            ids.push(id);
        } else {
            let mut start = word.start;
            for from in (word.start + 1..word.end).step_by(64) {
                let mut cuts = bpe.cuts.find(&text[..word.end], from);
                while cuts != 0 {
                    let end = from + cuts.trailing_zeros() as usize;
                    self.piece(bpe, text, start..end, ids)?;
                    (start, cuts) = (end, cuts & (cuts - 1));
                }
            }
            match key {
                Some(_) if start == word.start => bpe.encode(&text[word], &mut self.queue, ids)?,
                _ => self.piece(bpe, text, start..word.end, ids)?,
            }
        }
        if let Some(key) = key {
            self.store(key, &ids[first..]);
        }
        Ok(())
    }

    #[inline(always)]
    fn piece(
        &mut self,
        bpe: &Bpe,
        text: &[u8],
        piece: Range<usize>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Declined> {
        let key = Key::new(text, piece.clone()).map(|key| key.of_piece(bpe));
        match key {
            Some(key) if self.look_up(key, ids) => Ok(()),
            _ => self.new_piece(bpe, &text[piece], key, ids),
        }
    }

    #[inline(never)]
    fn new_piece(
        &mut self,
        bpe: &Bpe,
        piece: &[u8],
        key: Option<Key>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Declined> {
        let is_long = key.is_none() && piece.len() <= LONG;
        if is_long && let Some(known) = self.long_pieces.get(piece) {
            ids.extend_from_slice(&self.spilled[known.clone()]);
            return Ok(());
        }
        let first = ids.len();
        bpe.encode(piece, &mut self.queue, ids)?;
        if let Some(key) = key {
            self.store(key, &ids[first..]);
        } else if is_long {
            let place = self.spill(&ids[first..]);
            self.long_pieces.insert(piece.into(), place);
        }
        Ok(())
    }
}
