//! Words to ids, through a cache. Nearly every word of a dataset has been seen before.

use std::mem::take;
use std::ops::Range;

use bitcannon::Span;
use foldhash::HashMap;
use prefetch_index::prefetch_index;

use crate::Declined;
use crate::bpe::{Bpe, Queue};
use crate::tables::Pages;

/// The table has 2 to this power of buckets, which is 8 MB.
const BUCKET_BITS: u32 = 17;
/// The longest word whose bytes fit into a key, beside its length.
const SHORT: usize = 15;
/// The longest piece that is cached at all.
const LONG: usize = 256;
/// Past either of these sizes the cache is emptied, which bounds its memory.
const MOST_LONG_PIECES: usize = 1 << 15;
const MOST_SPILLED_IDS: usize = 1 << 20;
/// How many words are fetched from memory together.
const BATCH: usize = 256;
/// Room for the ids of a batch. Each word writes four numbers, and keeps at most three.
const FOUND: usize = 4 * BATCH + 4;

/// A key in four numbers, three ids, and the count of ids. A word with more ids than that has
/// their place in `spilled` instead.
type Slot = [u32; 8];
const IDS: usize = 4;
const COUNT: usize = 7;
/// One cache line. A new word takes the second slot, and moves to the first when it is seen again,
/// so that rare words do not push out common ones.
type Bucket = [Slot; 2];

#[derive(Default)]
pub struct Cache {
    pages: Option<Pages>,
    long_pieces: HashMap<Box<[u8]>, Range<usize>>,
    spilled: Vec<u32>,
    pub queue: Queue,
    found: Vec<u32>,
    /// The keys of a batch of words, and those of the pieces of one.
    keys: [Vec<Key>; 2],
    pieces: Vec<Span>,
}

/// The bytes of a word, and its length in the last byte. A word that is too long for that gets a
/// key that is never stored.
#[derive(Clone, Copy)]
struct Key(u128);

/// By length: the bits of a key that hold the word. The last is for words that are too long.
const MASKS: [u128; SHORT + 2] = {
    let (mut masks, mut length) = ([0; SHORT + 2], 0);
    while length <= SHORT {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

impl Key {
    /// `is_apart` gives the same bytes another key.
    #[inline(always)]
    fn new(text: &[u8], span: Span, is_apart: bool) -> Self {
        let length = ((span.end - span.start) as usize).min(SHORT + 1);
        // Reading past the word and masking is faster than copying its bytes.
        let rest = &text[span.start as usize..];
        let bytes = rest
            .first_chunk()
            .map_or_else(|| padded(rest), |&b| u128::from_le_bytes(b));
        let last = length as u128 | u128::from(is_apart) << 7;
        Self(bytes & MASKS[length] | last << 120)
    }

    #[inline(always)]
    fn place(self) -> usize {
        let (low, high) = (self.0 as u64, (self.0 >> 64) as u64);
        let mixed = (low ^ high.rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed >> (64 - BUCKET_BITS)) as usize
    }

    #[inline(always)]
    fn is_in(self, slot: &Slot) -> bool {
        self.0 == bytemuck::cast::<_, [u128; 2]>(*slot)[0]
    }
}

#[cold]
fn padded(short: &[u8]) -> u128 {
    short
        .iter()
        .rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte))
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
        if self.pages.is_none() {
            self.pages = Pages::new(size_of::<Bucket>() << BUCKET_BITS);
        }
        let buckets = self.pages.as_mut().ok_or(Declined)?.view_mut();
        self.found.resize(FOUND, 0);
        let mut lookup = Lookup {
            found: (&mut self.found[..]).try_into().map_err(|_| Declined)?,
            keys: &mut self.keys,
            pieces: &mut self.pieces,
            bpe,
            text,
            buckets: buckets.try_into().map_err(|_| Declined)?,
            long_pieces: &mut self.long_pieces,
            spilled: &mut self.spilled,
            queue: &mut self.queue,
            ids,
        };
        words
            .chunks(BATCH)
            .try_for_each(|words| lookup.batch(words, true))
    }
}

/// The cache at work on one text.
struct Lookup<'a> {
    bpe: &'a Bpe,
    text: &'a [u8],
    buckets: &'a mut [Bucket; 1 << BUCKET_BITS],
    long_pieces: &'a mut HashMap<Box<[u8]>, Range<usize>>,
    spilled: &'a mut Vec<u32>,
    queue: &'a mut Queue,
    found: &'a mut [u32; FOUND],
    keys: &'a mut [Vec<Key>; 2],
    pieces: &'a mut Vec<Span>,
    ids: &'a mut Vec<u32>,
}

impl Lookup<'_> {
    /// Encodes up to `BATCH` spans, which are either whole words or the pieces of one.
    fn batch(&mut self, spans: &[Span], are_words: bool) -> Result<(), Declined> {
        // With `ignore_merges`, the same bytes may have other ids as a piece than as a word.
        let is_apart = !are_words && self.bpe.ignores_merges();
        let text = self.text;
        // Ask for all the buckets first. The CPU then waits for them together, and not in turn.
        let (mut keys, buckets) = (
            take(&mut self.keys[usize::from(are_words)]),
            &self.buckets[..],
        );
        keys.clear();
        keys.extend(spans.iter().map(|&span| {
            let key = Key::new(text, span, is_apart);
            prefetch_index(buckets, key.place());
            key
        }));
        let mut rest = keys.iter().zip(spans);
        loop {
            let (mut count, mut missed) = (0, None);
            let (buckets, found) = (&*self.buckets, &mut *self.found);
            for (key, span) in &mut rest {
                let slot = &buckets[key.place()][0];
                if !key.is_in(slot) || slot[COUNT] > 3 {
                    missed = Some((*key, span));
                    break;
                }
                // Copying all four numbers saves a branch that the CPU could not predict.
                found[count % (4 * BATCH)..][..4].copy_from_slice(&slot[IDS..]);
                count += slot[COUNT] as usize;
            }
            self.ids.extend_from_slice(&found[..count]);
            match missed {
                Some((key, span)) => self.miss(span.range(), key, are_words)?,
                None => break,
            }
        }
        self.keys[usize::from(are_words)] = keys;
        Ok(())
    }

    #[inline(never)]
    fn miss(&mut self, range: Range<usize>, key: Key, is_word: bool) -> Result<(), Declined> {
        let bucket = &mut self.buckets[key.place()];
        if key.is_in(&bucket[1]) {
            bucket.swap(0, 1);
        }
        if key.is_in(&bucket[0]) {
            let (slot, count) = (&bucket[0], bucket[0][COUNT] as usize);
            let spilled = || &self.spilled[slot[IDS] as usize..][..count];
            let inline = slot[IDS..COUNT].get(..count);
            self.ids.extend_from_slice(inline.unwrap_or_else(spilled));
            return Ok(());
        }
        let (first, bytes) = (self.ids.len(), &self.text[range.clone()]);
        // A word that can be cut is not a token, so only the others are sought in the vocabulary.
        if !(is_word && self.in_pieces(range)?) {
            match is_word.then(|| self.bpe.whole_word(bytes)).flatten() {
                Some(id) => self.ids.push(id),
                None => self.merge(bytes)?,
            }
        }
        if bytes.len() <= SHORT {
            self.store(key, first);
        }
        Ok(())
    }

    /// Encodes a word piece by piece. If it cannot be cut, this does nothing and returns false.
    fn in_pieces(&mut self, word: Range<usize>) -> Result<bool, Declined> {
        let (mut pieces, mut start) = (take(self.pieces), word.start as u32);
        pieces.clear();
        for from in (word.start + 1..word.end).step_by(64) {
            let mut cuts = self.bpe.cuts.find(&self.text[..word.end], from);
            while cuts != 0 {
                let end = from as u32 + cuts.trailing_zeros();
                pieces.push(Span::new(start, end));
                (start, cuts) = (end, cuts & (cuts - 1));
                if pieces.len() == BATCH {
                    self.batch(&pieces, false)?;
                    pieces.clear();
                }
            }
        }
        let is_cut = start as usize > word.start;
        if is_cut {
            pieces.push(Span::new(start, word.end as u32));
            self.batch(&pieces, false)?;
        }
        *self.pieces = pieces;
        Ok(is_cut)
    }

    /// Merges a piece. One that is too long for a key is cached in `long_pieces`.
    fn merge(&mut self, piece: &[u8]) -> Result<(), Declined> {
        if !(SHORT + 1..=LONG).contains(&piece.len()) {
            return self.bpe.encode(piece, self.queue, self.ids);
        }
        if let Some(known) = self.long_pieces.get(piece) {
            self.ids.extend_from_slice(&self.spilled[known.clone()]);
            return Ok(());
        }
        let first = self.ids.len();
        self.bpe.encode(piece, self.queue, self.ids)?;
        let place = self.spill(first);
        self.long_pieces.insert(piece.into(), place);
        Ok(())
    }

    /// Remembers the ids from `first` on as those of `key`.
    fn store(&mut self, key: Key, first: usize) {
        let mut slot: Slot = bytemuck::cast([key.0, 0]);
        let ids = &self.ids[first..];
        slot[COUNT] = ids.len() as u32;
        match slot[IDS..COUNT].get_mut(..ids.len()) {
            Some(inline) => inline.copy_from_slice(ids),
            None => slot[IDS] = self.spill(first).start as u32,
        }
        let bucket = &mut self.buckets[key.place()];
        let is_first_taken = bucket[0][COUNT] > 0;
        bucket[usize::from(is_first_taken)] = slot;
    }

    fn spill(&mut self, first: usize) -> Range<usize> {
        if self.spilled.len() > MOST_SPILLED_IDS || self.long_pieces.len() > MOST_LONG_PIECES {
            self.buckets.fill([[0; 8]; 2]);
            self.long_pieces.clear();
            self.spilled.clear();
        }
        let start = self.spilled.len();
        self.spilled.extend_from_slice(&self.ids[first..]);
        start..self.spilled.len()
    }
}
