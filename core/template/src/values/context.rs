//! What every operation needs: the arena, and the budget that stops a runaway template.

use std::cell::Cell;

use bumpalo::Bump;

use super::{Fault, Kind, Outcome, Value};
use crate::worlds::Set;

/// A unit of work is about one node of the tree, one item, or 32 bytes of text.
const WORK_BETWEEN_CHECKS: u64 = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// It went past the budget, in these words. The worlds may have done so only together.
    Runaway(&'static str),
    /// It takes more work or memory here than it may in Jinja, which frees what it no longer needs.
    TooCostly,
    Interrupted,
}

pub(crate) const LOOPS: &str = "loops without end";
pub(crate) const GROWS: &str = "grows without end";

pub(crate) struct Context<'a> {
    pub arena: &'a Bump,
    /// The worlds for which the present operation runs.
    pub worlds: Cell<Set<'a>>,
    pub halt: Cell<Option<Halt>>,
    /// The most characters or items that a value may have.
    pub largest: usize,
    steps_left: Cell<u64>,
    work: Cell<u64>,
    next_check: Cell<u64>,
    most_work: u64,
    most_memory: usize,
    interrupted: &'a dyn Fn() -> bool,
    /// The numbers from 0 up, and the same from the top down. Most ranges are slices of these.
    numbers: Cell<[&'a [Value<'a>]; 2]>,
}

impl<'a> Context<'a> {
    /// It has no limits until `set_budget` is called.
    pub fn new(arena: &'a Bump, interrupted: &'a dyn Fn() -> bool) -> Self {
        Context {
            arena,
            worlds: Cell::new(Set::EMPTY),
            halt: Cell::new(None),
            largest: usize::MAX,
            steps_left: Cell::new(u64::MAX),
            work: Cell::new(0),
            next_check: Cell::new(WORK_BETWEEN_CHECKS),
            most_work: u64::MAX,
            most_memory: usize::MAX,
            interrupted,
            numbers: Cell::new([&[], &[]]),
        }
    }

    /// Counting work, not time, gives the same answer on any machine.
    pub fn set_budget(&mut self, messages: usize, size: usize) {
        // Some real templates look back over all messages at each message.
        let pairs = (messages as u64).saturating_pow(2);
        let steps = pairs.saturating_mul(20).saturating_add(300_000 + 10 * size as u64);
        self.steps_left.set(steps);
        self.largest = 5_000_000 + 2_000 * messages + 20 * size;
        self.most_work = steps.saturating_mul(200);
        self.most_memory = (512 << 20) + 50 * size;
    }

    pub fn stop(&self, why: Halt) -> Fault {
        self.halt.set(self.halt.get().or(Some(why)));
        self.next_check.set(0);
        Fault::Halt
    }

    /// Counts one turn of a loop or one call of a macro.
    #[inline]
    pub fn step(&self) -> Outcome<()> {
        let left = self.steps_left.get().checked_sub(1);
        self.steps_left.set(left.ok_or_else(|| self.stop(Halt::Runaway(LOOPS)))?);
        self.spend(1)
    }

    /// Counts work, for the next `spend` to check.
    #[inline]
    pub fn note(&self, work: usize) {
        self.work.set(self.work.get() + work as u64);
    }

    #[inline]
    pub fn spend(&self, work: usize) -> Outcome<()> {
        self.note(work);
        match self.work.get() < self.next_check.get() {
            true => Ok(()),
            false => self.check(),
        }
    }

    #[cold]
    fn check(&self) -> Outcome<()> {
        if self.halt.get().is_some() {
            Err(Fault::Halt)
        } else if (self.interrupted)() {
            Err(self.stop(Halt::Interrupted))
        } else if self.work.get() > self.most_work
            || self.arena.allocated_bytes() > self.most_memory
        {
            Err(self.stop(Halt::TooCostly))
        } else {
            self.next_check.set(self.work.get() + WORK_BETWEEN_CHECKS);
            Ok(())
        }
    }

    /// Call this before making a value of so many characters or items.
    pub fn allow(&self, size: usize) -> Outcome<()> {
        match size {
            _ if size > self.largest => Err(Fault::TooLarge),
            _ if size > 1 << 28 => Err(self.stop(Halt::TooCostly)),
            _ => Ok(()),
        }
    }

    /// The same for text whose characters are not counted yet. Each has at most four bytes.
    pub fn allow_bytes(&self, bytes: usize) -> Outcome<()> {
        self.allow(bytes / 4)?;
        self.spend(1)
    }

    /// The same for items, which take far more room than characters.
    pub fn allow_items(&self, count: usize) -> Outcome<()> {
        self.allow(count)?;
        self.afford(count)
    }

    /// Call this before holding so many values for the lockstep's own needs.
    pub fn afford(&self, count: usize) -> Outcome<()> {
        match count.saturating_mul(size_of::<Value>()) > self.most_memory {
            true => Err(self.stop(Halt::TooCostly)),
            false => self.spend(count),
        }
    }

    pub fn keep<T: Copy>(&self, items: &[T]) -> &'a [T] {
        self.note(items.len());
        self.arena.alloc_slice_copy(items)
    }

    pub fn list(&self, items: &[Value<'a>]) -> Value<'a> {
        Value::Seq(Kind::List, self.keep(items))
    }

    pub fn tuple(&self, items: &[Value<'a>]) -> Value<'a> {
        Value::Seq(Kind::Tuple, self.keep(items))
    }

    /// The items of Python's `range`, which the sandbox limits to 100,000.
    pub fn range(&self, start: i64, stop: i64, step: i64) -> Outcome<&'a [Value<'a>]> {
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let count = (span.max(0) as u128).div_ceil(step.unsigned_abs().max(1).into());
        if step == 0 || count > 100_000 {
            return Err(Fault::Error);
        }
        let count = count as usize;
        let (low, high) = if step > 0 {
            (start, stop)
        } else {
            (stop.saturating_add(1), start.saturating_add(1))
        };
        if count == 0 || step.unsigned_abs() != 1 || low < 0 || high > 100_000 {
            self.spend(count)?;
            let at = |index: usize| Value::Int(start.wrapping_add(step.wrapping_mul(index as i64)));
            return Ok(self.arena.alloc_slice_fill_with(count, at));
        }
        if self.numbers.get()[0].len() < high as usize {
            let size = (high as usize).next_power_of_two();
            let up = self.arena.alloc_slice_fill_with(size, |i| Value::Int(i as i64));
            self.numbers.set([up, self.arena.alloc_slice_fill_iter(up.iter().rev().copied())]);
        }
        let [up, down] = self.numbers.get();
        Ok(match step {
            1 => &up[low as usize..][..count],
            _ => &down[down.len() - high as usize..][..count],
        })
    }
}
