//! Values that differ among worlds: taking them apart, running an operation on each part, and joining
//! the results.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::ptr::from_ref;

use smallvec::{SmallVec, smallvec};

use super::{Machine, ladder};
use crate::values::context::Context;
use crate::values::{Outcome, Value};
use crate::worlds::Set;

/// Values for disjoint sets of worlds, none of them empty. No value is a `Split`.
pub(super) type Parts<'a> = SmallVec<[(Set<'a>, Value<'a>); 6]>;

/// So many parts are cheap to go through at every use.
pub(super) const FEW: usize = 4;

/// Adds the parts that `value` has in `worlds`. Ladders and views stay whole.
#[inline]
pub(super) fn spread<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    worlds: Set<'a>,
    into: &mut Parts<'a>,
) {
    match value {
        Value::Split(parts) => {
            cx.note(parts.len());
            for &(some, value) in parts {
                let some = some.and(worlds, cx.arena);
                if !some.is_empty() {
                    into.push((some, value));
                }
            }
        }
        _ if worlds.is_empty() => {}
        _ => into.push((worlds, value)),
    }
}

#[inline]
pub(super) fn parts<'a>(cx: &Context<'a>, value: Value<'a>, worlds: Set<'a>) -> Parts<'a> {
    let mut parts = Parts::new();
    spread(cx, value, worlds, &mut parts);
    parts
}

/// The parts as plain values, with ladders and views taken apart too.
pub(super) fn plain_parts<'a>(cx: &Context<'a>, value: Value<'a>, worlds: Set<'a>) -> Parts<'a> {
    let mut plain = Parts::new();
    for (worlds, value) in parts(cx, value, worlds) {
        match value {
            Value::Ladder(ladder) => {
                plain.extend(ladder.values(cx, worlds).map(|(some, x)| (some, Value::Int(x))))
            }
            Value::View(view) => plain.extend(view.values(cx, worlds)),
            _ => plain.push((worlds, value)),
        }
    }
    plain
}

/// Values with one identity cannot be told apart, not even by their origins.
#[inline]
pub(super) fn identity<'a>(value: &Value<'a>) -> (Discriminant<Value<'a>>, (usize, u64)) {
    let detail = match *value {
        Value::Undefined | Value::None => (0, 0),
        Value::Bool(flag) => (0, flag.into()),
        Value::Int(number) => (0, number as u64),
        Value::Float(number) => (0, number.to_bits()),
        Value::BigInt(digits) => (digits.as_ptr().addr(), 0),
        Value::Str(text) | Value::Markup(text) => (text.address(), 0),
        Value::Seq(kind, []) => (0, kind as u64),
        Value::Seq(kind, items) => (items.as_ptr().addr(), (items.len() as u64) << 8 | kind as u64),
        Value::Dict(pairs) => (pairs.as_ptr().addr(), pairs.len() as u64),
        Value::Function(function) => (0, function as u64),
        Value::Generator(object) => (from_ref(object).addr(), 0),
        Value::Method(object) => (from_ref(object).addr(), 0),
        Value::Macro(object) => (from_ref(object).addr(), 0),
        Value::Namespace(object) => (from_ref(object).addr(), 0),
        Value::Loop(object) => (from_ref(object).addr(), 0),
        Value::View(object) => (from_ref(object).addr(), 0),
        Value::Split(parts) => (parts.as_ptr().addr(), 0),
        Value::Ladder(ladder) => ladder.identity(),
    };
    (discriminant(value), detail)
}

/// One value for all the parts. Many integers become a ladder.
pub(super) fn join<'a>(cx: &Context<'a>, parts: &mut Parts<'a>) -> Value<'a> {
    let ladder = if parts.len() > FEW { ladder::of_parts(cx, parts) } else { None };
    ladder.unwrap_or_else(|| merge(cx, parts))
}

/// One value for all the parts, in which those with one identity are one part.
pub(super) fn merge<'a>(cx: &Context<'a>, parts: &mut Parts<'a>) -> Value<'a> {
    if parts.len() <= 4 * FEW {
        let mut kept = 0;
        for index in 0..parts.len() {
            let (worlds, value) = parts[index];
            match parts[..kept].iter_mut().find(|(_, other)| identity(other) == identity(&value)) {
                Some((others, _)) => *others = others.or(worlds, cx.arena),
                None => (parts[kept], kept) = ((worlds, value), kept + 1),
            }
        }
        parts.truncate(kept);
    } else {
        let mut groups = HashMap::with_capacity(parts.len());
        let mut grouped: Vec<_> = parts
            .iter()
            .enumerate()
            .map(|(index, part)| (*groups.entry(identity(&part.1)).or_insert(index), *part))
            .collect();
        grouped.sort_by_key(|&(group, _)| group);
        let merged = grouped.chunk_by(|a, b| a.0 == b.0).map(|same| match same {
            [(_, only)] => *only,
            _ => (Set::union_of(same.iter().map(|(_, part)| part.0), cx.arena), same[0].1.1),
        });
        *parts = merged.collect();
    }
    match parts[..] {
        [] => Value::Undefined,
        [(_, only)] => only,
        _ => Value::Split(cx.keep(parts)),
    }
}

/// `yes` in the worlds `some`, and `no` in the rest of `worlds`.
pub(super) fn either<'a>(
    cx: &Context<'a>,
    some: Set<'a>,
    yes: Value<'a>,
    no: Value<'a>,
    worlds: Set<'a>,
) -> Value<'a> {
    let rest = worlds.minus(some, cx.arena);
    if some.is_empty() || rest.is_empty() {
        return if some.is_empty() { no } else { yes };
    }
    let mut parts = parts(cx, yes, some);
    spread(cx, no, rest, &mut parts);
    merge(cx, &mut parts)
}

/// True in the worlds `some`, and false in the rest of `worlds`.
#[inline]
pub(super) fn flag<'a>(cx: &Context<'a>, some: Set<'a>, worlds: Set<'a>) -> Value<'a> {
    if some.is_empty() || some == worlds {
        return Value::Bool(!some.is_empty());
    }
    let rest = worlds.minus(some, cx.arena);
    Value::Split(cx.arena.alloc([(some, Value::Bool(true)), (rest, Value::Bool(false))]))
}

/// Those of `worlds` in which the value is true.
#[inline]
pub(super) fn truth<'a>(cx: &Context<'a>, value: Value<'a>, worlds: Set<'a>) -> Set<'a> {
    match value {
        _ if value.varies() => varying_truth(cx, value, worlds),
        _ if value.is_true() => worlds,
        _ => Set::EMPTY,
    }
}

fn varying_truth<'a>(cx: &Context<'a>, value: Value<'a>, worlds: Set<'a>) -> Set<'a> {
    let length = match value {
        Value::Split(parts) => {
            cx.note(parts.len());
            let sets =
                parts.iter().map(|&(some, value)| truth(cx, value, some.and(worlds, cx.arena)));
            return match parts.len() <= FEW {
                true => sets.fold(Set::EMPTY, |all, some| all.or(some, cx.arena)),
                false => Set::union_of(sets, cx.arena),
            };
        }
        Value::Ladder(ladder) => ladder,
        Value::View(view) if view.used.is_none() => view.length,
        _ => return worlds,
    };
    let zero = length.at_most(cx, 0, worlds).minus(length.at_most(cx, -1, worlds), cx.arena);
    worlds.minus(zero, cx.arena)
}

/// An operation on plain values.
type Plain<'f, 'a> = &'f dyn Fn(&Context<'a>, &[Value<'a>]) -> Outcome<Value<'a>>;

/// The same operation on ladders or views that are left whole, where it has a way to do that.
type Whole<'f, 'a> = &'f dyn Fn(&Context<'a>, Set<'a>, &[Value<'a>]) -> Option<Value<'a>>;

impl<'a> Machine<'a> {
    /// Runs `plain` once for each combination of the operands' values that some world has.
    #[inline]
    pub(super) fn lift(
        &mut self,
        worlds: Set<'a>,
        operands: &[Value<'a>],
        plain: impl Fn(&Context<'a>, &[Value<'a>]) -> Outcome<Value<'a>>,
    ) -> Value<'a> {
        self.lift_whole(worlds, operands, |_, _, _| None, plain)
    }

    #[inline]
    pub(super) fn lift_whole(
        &mut self,
        worlds: Set<'a>,
        operands: &[Value<'a>],
        whole: impl Fn(&Context<'a>, Set<'a>, &[Value<'a>]) -> Option<Value<'a>>,
        plain: impl Fn(&Context<'a>, &[Value<'a>]) -> Outcome<Value<'a>>,
    ) -> Value<'a> {
        if operands.iter().any(Value::varies) {
            return self.lift_varying(worlds, operands, &whole, &plain);
        }
        self.cx.worlds.set(worlds);
        let outcome = plain(&self.cx, operands);
        self.settle(worlds, outcome)
    }

    #[inline(never)]
    fn lift_varying(
        &mut self,
        worlds: Set<'a>,
        operands: &[Value<'a>],
        whole: Whole<'_, 'a>,
        plain: Plain<'_, 'a>,
    ) -> Value<'a> {
        let is_split = |value: &Value| matches!(value, Value::Split(_));
        let worlds = self.alive(worlds);
        if worlds.is_empty() {
            return Value::Undefined;
        }
        if !operands.iter().any(is_split)
            && let Some(value) = whole(&self.cx, worlds, operands)
        {
            return value;
        }
        // Each row is some worlds and their operands, which lie end to end in `cells`.
        let mut rows: SmallVec<[Set; 8]> = smallvec![worlds];
        let mut cells = SmallVec::<[Value; 16]>::from_slice(operands);
        let (mut row, mut results) = (SmallVec::<[Value; 4]>::new(), Parts::new());
        let mut may_stay_whole = false;
        while let Some(worlds) = rows.pop() {
            row.clear();
            row.extend_from_slice(&cells[cells.len() - operands.len()..]);
            cells.truncate(cells.len() - operands.len());
            let cx = &self.cx;
            if let Err(fault) = cx.spend(row.len()) {
                return self.fault(worlds, fault);
            }
            let (at, values) = if let Some(at) = row.iter().position(is_split) {
                may_stay_whole = true;
                (at, parts(cx, row[at], worlds))
            } else if let Some(at) = row.iter().position(Value::varies) {
                if may_stay_whole && let Some(value) = whole(cx, worlds, &row) {
                    spread(cx, value, worlds, &mut results);
                    continue;
                }
                (at, plain_parts(cx, row[at], worlds))
            } else {
                cx.worlds.set(worlds);
                let outcome = plain(cx, &row);
                if let Some(value) = self.check(worlds, outcome) {
                    results.push((worlds, value));
                }
                continue;
            };
            if let Err(fault) = cx.afford(values.len() * row.len()) {
                return self.fault(worlds, fault);
            }
            for &(worlds, value) in values.iter().rev() {
                row[at] = value;
                rows.push(worlds);
                cells.extend_from_slice(&row);
            }
        }
        join(&self.cx, &mut results)
    }

    /// Runs `each` on each part of the value, and joins what it gives.
    #[inline]
    pub(super) fn for_parts(
        &mut self,
        value: Value<'a>,
        worlds: Set<'a>,
        mut each: impl FnMut(&mut Self, Value<'a>, Set<'a>) -> Value<'a>,
    ) -> Value<'a> {
        match value {
            Value::Split(_) => {
                self.for_each(&mut parts(&self.cx, value, self.alive(worlds)), &mut each)
            }
            _ => each(self, value, worlds),
        }
    }

    #[inline(never)]
    pub(super) fn for_each(
        &mut self,
        parts: &mut Parts<'a>,
        each: &mut dyn FnMut(&mut Self, Value<'a>, Set<'a>) -> Value<'a>,
    ) -> Value<'a> {
        for (worlds, value) in std::mem::take(parts) {
            let result = each(self, value, worlds);
            spread(&self.cx, result, self.alive(worlds), parts);
        }
        join(&self.cx, parts)
    }
}
