//! An integer that differs among worlds, such as the number of messages.
//!
//! Its values are sorted, so that `i < length` is a binary search, and it has an offset, so that
//! `length - 1` costs nothing. Two ladders on the same rungs differ by a constant: in a loop over
//! `messages[::-1]`, `messages|length - 1 - loop.index0` is the same in all worlds.

use super::varying::{Parts, flag};
use crate::syntax::{Comparison, Operator};
use crate::values::Value;
use crate::values::context::Context;
use crate::worlds::Set;

/// Values and offsets stay below this, so that their sums cannot overflow.
const LIMIT: u64 = 1 << 40;

pub(super) fn fits(number: i64) -> bool {
    number.unsigned_abs() < LIMIT
}

#[derive(Clone, Copy)]
pub(crate) struct Ladder<'a> {
    /// At least two, by rising value. The thin pointer keeps `Value` small.
    rungs: &'a &'a [Rung<'a>],
    offset: i64,
}

#[derive(Clone, Copy)]
struct Rung<'a> {
    value: i64,
    worlds: Set<'a>,
    /// The worlds of this rung and all lower ones.
    up_to: Set<'a>,
}

impl<'a> Ladder<'a> {
    /// The values must rise, and fit. If there is only one, the result is a plain integer.
    pub(super) fn of_sorted(
        cx: &Context<'a>,
        parts: impl Iterator<Item = (Set<'a>, i64)>,
    ) -> Value<'a> {
        let mut up_to = Set::EMPTY;
        let mut rungs = bumpalo::collections::Vec::new_in(cx.arena);
        for (worlds, value) in parts.filter(|(worlds, _)| !worlds.is_empty()) {
            up_to = up_to.or(worlds, cx.arena);
            rungs.push(Rung { value, worlds, up_to });
        }
        cx.note(rungs.len());
        match rungs.into_bump_slice() {
            [] => Value::Int(0),
            [only] => Value::Int(only.value),
            rungs => Value::Ladder(Ladder { rungs: cx.arena.alloc(rungs), offset: 0 }),
        }
    }

    pub(super) fn identity(self) -> (usize, u64) {
        (std::ptr::from_ref(self.rungs).addr(), self.offset as u64)
    }

    pub(super) fn plus(self, more: i64) -> Option<Self> {
        let offset = self.offset.checked_add(more).filter(|&offset| fits(offset))?;
        Some(Ladder { offset, ..self })
    }

    /// Those of `worlds` in which it is at most `limit`.
    #[inline]
    pub(super) fn at_most(self, cx: &Context<'a>, limit: i64, worlds: Set<'a>) -> Set<'a> {
        match self.rungs.partition_point(|rung| rung.value + self.offset <= limit) {
            0 => Set::EMPTY,
            count => worlds.and(self.rungs[count - 1].up_to, cx.arena),
        }
    }

    pub(super) fn highest(self, worlds: Set<'a>) -> i64 {
        let index = self.rungs.partition_point(|rung| !worlds.within(rung.up_to));
        self.rungs[index.min(self.rungs.len() - 1)].value + self.offset
    }

    /// Its values in these worlds, rising.
    pub(super) fn values<'c>(
        self,
        cx: &'c Context<'a>,
        worlds: Set<'a>,
    ) -> impl Iterator<Item = (Set<'a>, i64)> + 'c {
        let start = self.rungs.partition_point(|rung| !worlds.meets(rung.up_to));
        let highest = self.highest(worlds);
        let rungs =
            self.rungs[start..].iter().take_while(move |rung| rung.value + self.offset <= highest);
        let parts =
            rungs.map(move |rung| (rung.worlds.and(worlds, cx.arena), rung.value + self.offset));
        parts.inspect(|_| cx.note(1)).filter(|(worlds, _)| !worlds.is_empty())
    }

    /// `self - other`, if that is the same in all worlds.
    fn above(self, other: Self) -> Option<i64> {
        std::ptr::eq(self.rungs, other.rungs).then_some(self.offset - other.offset)
    }
}

/// The parts as one ladder, if all are integers.
pub(super) fn of_parts<'a>(cx: &Context<'a>, parts: &Parts<'a>) -> Option<Value<'a>> {
    let mut numbers = Vec::with_capacity(parts.len());
    for &(worlds, value) in parts {
        match value {
            Value::Int(number) => numbers.push((worlds, number)),
            Value::Ladder(ladder) => numbers.extend(ladder.values(cx, worlds)),
            _ => return None,
        }
    }
    numbers.sort_by_key(|&(_, number)| number);
    let rungs = numbers.chunk_by(|a, b| a.1 == b.1).map(|same| match same {
        [only] => *only,
        _ => (Set::union_of(same.iter().map(|part| part.0), cx.arena), same[0].1),
    });
    numbers.iter().all(|&(_, number)| fits(number)).then(|| Ladder::of_sorted(cx, rungs))
}

pub(super) fn arithmetic<'a>(operator: Operator, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    match (operator, a, b) {
        (Operator::Add, Value::Ladder(x), Value::Int(y))
        | (Operator::Add, Value::Int(y), Value::Ladder(x)) => x.plus(y).map(Value::Ladder),
        (Operator::Subtract, Value::Ladder(x), Value::Int(y)) => {
            x.plus(y.checked_neg()?).map(Value::Ladder)
        }
        (Operator::Subtract, Value::Ladder(x), Value::Ladder(y)) => x.above(y).map(Value::Int),
        _ => None,
    }
}

pub(super) fn compare<'a>(
    cx: &Context<'a>,
    worlds: Set<'a>,
    how: Comparison,
    a: Value<'a>,
    b: Value<'a>,
) -> Option<Value<'a>> {
    // Whether it holds where a < b, where a == b, and where a > b.
    let mut holds = match how {
        Comparison::Equal => [false, true, false],
        Comparison::NotEqual => [true, false, true],
        Comparison::Less => [true, false, false],
        Comparison::LessOrEqual => [true, true, false],
        Comparison::Greater => [false, false, true],
        Comparison::GreaterOrEqual => [false, true, true],
        Comparison::In | Comparison::NotIn => return None,
    };
    let (ladder, number) = match (a, b) {
        (Value::Ladder(x), Value::Ladder(y)) => {
            return Some(Value::Bool(holds[(x.above(y)?.signum() + 1) as usize]));
        }
        (Value::Ladder(x), Value::Int(y)) => (x, y),
        (Value::Int(y), Value::Ladder(x)) => {
            holds.reverse();
            (x, y)
        }
        _ => return None,
    };
    let up_to = |limit| ladder.at_most(cx, limit, worlds);
    let low = match holds {
        [less, equal, _] if less == equal => up_to(number),
        [_, equal, greater] if equal == greater => up_to(number.saturating_sub(1)),
        _ => worlds.minus(up_to(number).minus(up_to(number.saturating_sub(1)), cx.arena), cx.arena),
    };
    Some(flag(cx, if holds[0] { low } else { worlds.minus(low, cx.arena) }, worlds))
}
