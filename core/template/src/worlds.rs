//! Sets of worlds.
//!
//! Up to 64 worlds are the bits of one word. More are held as the edges of ranges: `[2, 5, 9, 10]` is
//! worlds 2, 3, 4 and 9. "The worlds that hold message 700" is then two ranges, however long the chat.

use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use smallvec::SmallVec;

/// A set of indices into `Request::worlds`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worlds(Owned);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Owned {
    Bits(u64),
    Edges(Arc<[u32]>),
}

impl Worlds {
    /// In rising order. No two of them touch.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u32>> {
        self.set().ranges()
    }

    pub fn contains(&self, index: u32) -> bool {
        match &self.0 {
            Owned::Bits(bits) => index < 64 && bits >> index & 1 == 1,
            Owned::Edges(edges) => edges.partition_point(|&edge| edge <= index) % 2 == 1,
        }
    }

    pub(crate) fn set(&self) -> Set<'_> {
        match &self.0 {
            Owned::Bits(bits) => Set::Bits(*bits),
            Owned::Edges(edges) => Set::Edges(edges),
        }
    }
}

impl From<Set<'_>> for Worlds {
    fn from(set: Set<'_>) -> Self {
        Worlds(match set {
            Set::Bits(bits) => Owned::Bits(bits),
            Set::Edges(edges) => Owned::Edges(edges.into()),
        })
    }
}

/// A set during a rendering. One rendering keeps to one form, but the empty set is always `EMPTY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Set<'a> {
    Bits(u64),
    Edges(&'a [u32]),
}

impl<'a> Set<'a> {
    pub const EMPTY: Self = Set::Bits(0);

    /// The set of `members`, which rise, among `count` worlds.
    pub fn of(members: impl Iterator<Item = u32>, count: usize, arena: &'a Bump) -> Self {
        match count <= 64 {
            true => Set::Bits(members.fold(0, |bits, index| bits | 1 << index)),
            false => Self::of_ranges(members.map(|index| index..index + 1), arena),
        }
    }

    pub fn union_of(sets: impl Iterator<Item = Self>, arena: &'a Bump) -> Self {
        let (mut bits, mut ranges) = (0, Vec::new());
        for set in sets {
            match set {
                Set::Bits(more) => bits |= more,
                Set::Edges(_) => ranges.extend(set.ranges()),
            }
        }
        if ranges.is_empty() {
            return Set::Bits(bits);
        }
        ranges.sort_by_key(|range| range.start);
        Self::of_ranges(ranges.into_iter(), arena)
    }

    fn of_ranges(sorted: impl Iterator<Item = Range<u32>>, arena: &'a Bump) -> Self {
        let mut edges = SmallVec::<[u32; 8]>::new();
        for range in sorted {
            match edges.last_mut() {
                Some(end) if *end >= range.start => *end = range.end.max(*end),
                _ => edges.extend([range.start, range.end]),
            }
        }
        match edges.is_empty() {
            true => Self::EMPTY,
            false => Set::Edges(arena.alloc_slice_copy(&edges)),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        matches!(self, Set::Bits(0))
    }

    #[inline]
    pub fn and(self, other: Self, arena: &'a Bump) -> Self {
        match (self, other) {
            (Set::Bits(a), Set::Bits(b)) => Set::Bits(a & b),
            (Set::Edges(a), Set::Edges(b)) if std::ptr::eq(a, b) => self,
            (Set::Edges(a), Set::Edges(b)) => combine(a, b, arena, |a, b| a && b),
            _ => Self::EMPTY,
        }
    }

    #[inline]
    pub fn or(self, other: Self, arena: &'a Bump) -> Self {
        match (self, other) {
            (Set::Bits(a), Set::Bits(b)) => Set::Bits(a | b),
            (Set::Edges(a), Set::Edges(b)) => combine(a, b, arena, |a, b| a || b),
            (Set::Bits(_), _) => other,
            _ => self,
        }
    }

    #[inline]
    pub fn minus(self, other: Self, arena: &'a Bump) -> Self {
        match (self, other) {
            (Set::Bits(a), Set::Bits(b)) => Set::Bits(a & !b),
            (Set::Edges(a), Set::Edges(b)) if std::ptr::eq(a, b) => Self::EMPTY,
            (Set::Edges(a), Set::Edges(b)) => combine(a, b, arena, |a, b| a && !b),
            _ => self,
        }
    }

    /// Whether all of these worlds are in `other`.
    #[inline]
    pub fn within(self, other: Self) -> bool {
        match (self, other) {
            (Set::Bits(a), Set::Bits(b)) => a & !b == 0,
            (Set::Edges(a), Set::Edges(b)) => sweep(a, b, |a, b| a && !b).next().is_none(),
            _ => self.is_empty(),
        }
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        match (self, other) {
            (Set::Bits(a), Set::Bits(b)) => a & b != 0,
            (Set::Edges(a), Set::Edges(b)) => sweep(a, b, |a, b| a && b).next().is_some(),
            _ => false,
        }
    }

    pub fn ranges(self) -> impl Iterator<Item = Range<u32>> {
        let mut rest = self;
        std::iter::from_fn(move || match rest {
            Set::Bits(0) | Set::Edges([] | [_]) => None,
            Set::Bits(bits) => {
                let start = bits.trailing_zeros();
                let end = start + (bits >> start).trailing_ones();
                rest = Set::Bits(bits & u64::MAX.checked_shl(end).unwrap_or(0));
                Some(start..end)
            }
            Set::Edges([start, end, others @ ..]) => {
                rest = Set::Edges(others);
                Some(*start..*end)
            }
        })
    }
}

/// The edges of the set of worlds for which `keep(is in a, is in b)` holds.
fn sweep(a: &[u32], b: &[u32], keep: impl Fn(bool, bool) -> bool) -> impl Iterator<Item = u32> {
    let (mut i, mut j, mut inside) = (0, 0, false);
    std::iter::from_fn(move || {
        while i < a.len() || j < b.len() {
            let x = a.get(i).copied().unwrap_or(u32::MAX);
            let y = b.get(j).copied().unwrap_or(u32::MAX);
            i += usize::from(x <= y);
            j += usize::from(y <= x);
            if keep(i % 2 == 1, j % 2 == 1) != inside {
                inside = !inside;
                return Some(x.min(y));
            }
        }
        None
    })
}

#[inline(never)]
fn combine<'a>(
    a: &'a [u32],
    b: &'a [u32],
    arena: &'a Bump,
    keep: impl Fn(bool, bool) -> bool,
) -> Set<'a> {
    let mut room = [0; 16];
    let large: Vec<u32>;
    let edges = if a.len() + b.len() <= room.len() {
        let count = sweep(a, b, keep).zip(&mut room).map(|(edge, place)| *place = edge).count();
        &room[..count]
    } else {
        large = sweep(a, b, keep).collect();
        &large
    };
    // Most results are one of the operands, and need no memory.
    let is = |other: &[u32]| edges.len() == other.len() && edges.iter().eq(other);
    match edges {
        [] => Set::EMPTY,
        _ if is(a) => Set::Edges(a),
        _ if is(b) => Set::Edges(b),
        _ => Set::Edges(arena.alloc_slice_copy(edges)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_agree_with_arithmetic_on_bits() {
        let arena = Bump::new();
        let bits_of = |set: Set| set.ranges().flatten().fold(0u64, |bits, i| bits | 1 << i);
        let words = (0..32).flat_map(|word: u64| [word, word.reverse_bits(), !word]);
        for count in [64, 65] {
            let set = |word: u64| Set::of((0..64).filter(|i| word >> i & 1 == 1), count, &arena);
            for (a, b) in words.clone().flat_map(|a| words.clone().map(move |b| (a, b))) {
                assert_eq!(bits_of(set(a)), a);
                assert_eq!(set(a).and(set(b), &arena), set(a & b));
                assert_eq!(set(a).or(set(b), &arena), set(a | b));
                assert_eq!(set(a).minus(set(b), &arena), set(a & !b));
                assert_eq!(Set::union_of([set(a), set(b)].into_iter(), &arena), set(a | b));
                assert_eq!(set(a).within(set(b)), a & !b == 0);
                assert_eq!(set(a).meets(set(b)), a & b != 0);
                assert_eq!(Worlds::from(set(a)).contains(3), a & 8 != 0);
            }
        }
    }
}
