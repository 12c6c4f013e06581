//! The large tables. They are read at random, so their speed depends on how few cache lines and
//! memory pages a lookup touches.

use bytemuck::Pod;
use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory that is aligned to cache lines, and is in huge pages where Linux grants them.
pub struct Pages {
    map: MmapMut,
    range: std::ops::Range<usize>,
}

impl Pages {
    pub fn new(bytes: usize) -> Option<Self> {
        let is_large = bytes >= HUGE_PAGE / 2;
        let spare = if is_large { 2 * HUGE_PAGE } else { 0 };
        let map = MmapMut::map_anon(bytes + spare).ok()?;
        let mut start = 0;
        if is_large {
            start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
            #[cfg(target_os = "linux")]
            map.advise(memmap2::Advice::HugePage).ok();
        }
        Some(Self {
            map,
            range: start..start + bytes,
        })
    }

    #[inline]
    pub fn view<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[self.range.clone()])
    }

    #[inline]
    pub fn view_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[self.range.clone()])
    }
}

pub const KEY_BITS: u32 = 42;
pub const VALUE_BITS: u32 = 22;

/// One cache line of entries, filled from the start. An entry is a key and a value with all their
/// bits flipped, so that zero means empty.
type Bucket = [u64; 8];

/// A hash table from keys of `KEY_BITS`, not all ones, to values of `VALUE_BITS`. The caller hashes.
pub struct PackedMap(Pages);

impl PackedMap {
    /// It must be given no more than `capacity` keys.
    pub fn new(capacity: usize) -> Option<Self> {
        // With buckets a third full, few overflow into the next.
        Pages::new((capacity / 3 + 1) * size_of::<Bucket>()).map(Self)
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, key: u64) -> Option<u32> {
        let buckets: &[Bucket] = self.0.view();
        let (mut place, wanted) = (home(hash, buckets.len()), !(key << VALUE_BITS));
        loop {
            // The entry with this key, if there is one, gives its value. Any other gives more.
            let bucket = &buckets[place];
            let least = bucket
                .iter()
                .fold(u64::MAX, |least, entry| least.min(entry ^ wanted));
            let is_found = least >> VALUE_BITS == 0;
            if bucket[7] == 0 || is_found {
                return is_found.then_some(least as u32);
            }
            place = (place + 1) % buckets.len();
        }
    }

    /// Returns whether the key is new. If it is not, its value is replaced.
    #[inline]
    pub fn insert(&mut self, hash: u64, key: u64, value: u32) -> bool {
        let buckets: &mut [Bucket] = self.0.view_mut();
        let (mut place, new) = (
            home(hash, buckets.len()),
            !(key << VALUE_BITS | u64::from(value)),
        );
        loop {
            // Counting, unlike searching, has no branch that must wait for the memory.
            let bucket = &mut buckets[place];
            let used = bucket.iter().filter(|&&entry| entry != 0).count();
            let same = bucket
                .iter()
                .position(|entry| (entry ^ new) >> VALUE_BITS == 0);
            if let Some(entry) = bucket.get_mut(same.unwrap_or(used)) {
                *entry = new;
                return same.is_none();
            }
            place = (place + 1) % buckets.len();
        }
    }
}

#[inline]
fn home(hash: u64, buckets: usize) -> usize {
    (((hash >> 32) * buckets as u64) >> 32) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_all_hash_alike_overflow_and_wrap_around() {
        let mut map = PackedMap::new(100).unwrap();
        assert!((0..100).all(|key| map.insert(u64::MAX, key, key as u32)));
        assert!(!map.insert(u64::MAX, 50, 7));
        let expected = (0..101).map(|key| (key < 100).then_some(if key == 50 { 7 } else { key }));
        assert!((0..101).map(|key| map.get(u64::MAX, key)).eq(expected));
    }
}
