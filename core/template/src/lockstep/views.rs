//! A sequence of which each world holds a prefix, as with `messages` or `range(messages|length)`.
//!
//! The functions here give `None` where they have no way to keep it whole. The operation then runs
//! once for each length.

use std::cell::Cell;

use super::ladder::{self, Ladder};
use super::varying::either;
use crate::values::context::Context;
use crate::values::sequences::{self, Itemwise};
use crate::values::{Arguments, Generator, Kind, Value};
use crate::worlds::Set;

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    kind: Kind,
    /// A world holds `items[..length]`, or that backwards.
    pub(super) items: &'a [Value<'a>],
    pub(super) length: Ladder<'a>,
    pub(super) reversed: bool,
    /// If it is a generator, the worlds that have read it.
    pub(super) used: Option<&'a Cell<Set<'a>>>,
}

/// `length` is a ladder or an integer.
pub(super) fn prefixes<'a>(
    cx: &Context<'a>,
    kind: Kind,
    items: &'a [Value<'a>],
    length: Value<'a>,
    reversed: bool,
) -> Value<'a> {
    match length {
        Value::Ladder(length) => View { kind, items, length, reversed, used: None }.keep(cx),
        _ => Value::Seq(kind, prefix(cx, items, length.as_int().unwrap_or(0), reversed)),
    }
}

fn prefix<'a>(
    cx: &Context<'a>,
    items: &'a [Value<'a>],
    length: i64,
    reversed: bool,
) -> &'a [Value<'a>] {
    let items = &items[..items.len().min(length.max(0) as usize)];
    if reversed { sequences::reversed(cx, items) } else { items }
}

impl<'a> View<'a> {
    fn keep(self, cx: &Context<'a>) -> Value<'a> {
        Value::View(cx.arena.alloc(self))
    }

    pub(super) fn values<'c>(
        &'c self,
        cx: &'c Context<'a>,
        worlds: Set<'a>,
    ) -> impl Iterator<Item = (Set<'a>, Value<'a>)> + 'c {
        // After a halt, nothing more is copied.
        let lengths = self.length.values(cx, worlds).take_while(|_| cx.spend(1).is_ok());
        lengths.map(|(worlds, length)| {
            (worlds, self.holding(cx, prefix(cx, self.items, length, self.reversed)))
        })
    }

    /// A plain value of the same type.
    pub(super) fn holding(&self, cx: &Context<'a>, items: &'a [Value<'a>]) -> Value<'a> {
        match self.used {
            Some(used) => Value::Generator(cx.arena.alloc(Generator {
                items: Ok(items),
                fails_at_once: false,
                used,
            })),
            None => Value::Seq(self.kind, items),
        }
    }

    /// Without `front` of its `items` and `back` items at the other end.
    fn trimmed(
        &self,
        cx: &Context<'a>,
        worlds: Set<'a>,
        front: i64,
        back: i64,
    ) -> Option<Value<'a>> {
        let length = self.length.plus(front.checked_add(back)?.checked_neg()?)?;
        let items = self.items.get(front as usize..).unwrap_or(&[]);
        let view = View { items, length, ..*self }.keep(cx);
        Some(either(cx, length.at_most(cx, -1, worlds), Value::Seq(self.kind, &[]), view, worlds))
    }
}

pub(super) fn item<'a>(
    cx: &Context<'a>,
    worlds: Set<'a>,
    object: Value<'a>,
    key: Value<'a>,
) -> Option<Value<'a>> {
    let (Value::View(view @ View { used: None, .. }), Value::Int(index)) = (object, key) else {
        return None;
    };
    let position = if view.reversed { !index } else { index };
    let found =
        view.items.get(usize::try_from(position).ok()?).copied().unwrap_or(Value::Undefined);
    Some(either(cx, view.length.at_most(cx, position, worlds), Value::Undefined, found, worlds))
}

pub(super) fn slice<'a>(
    cx: &Context<'a>,
    worlds: Set<'a>,
    operands: &[Value<'a>],
) -> Option<Value<'a>> {
    use Value::{Int, None as Open};
    let [Value::View(view @ View { used: None, .. }), start, stop, step] = *operands else {
        return None;
    };
    let start = match (start, stop, step) {
        (Open, Open, Int(-1)) => return Some(View { reversed: !view.reversed, ..*view }.keep(cx)),
        (Open, _, Open | Int(1)) => 0,
        (Int(start @ 0..), _, Open | Int(1)) => start,
        _ => return None,
    };
    let dropped = match stop {
        Open => 0,
        Int(stop @ ..0) => stop.checked_neg()?,
        Int(stop) if !view.reversed => {
            let items = prefix(cx, view.items, stop, false).get(start as usize..).unwrap_or(&[]);
            let short = view.length.at_most(cx, stop - 1, worlds);
            return Some(either(
                cx,
                short,
                view.trimmed(cx, short, start, 0)?,
                Value::Seq(view.kind, items),
                worlds,
            ));
        }
        _ => return None,
    };
    if view.reversed {
        view.trimmed(cx, worlds, dropped, start)
    } else {
        view.trimmed(cx, worlds, start, dropped)
    }
}

/// `range(start, length)`, or `range(length, stop, -1)`.
pub(super) fn range<'a>(
    cx: &Context<'a>,
    worlds: Set<'a>,
    arguments: &[Value<'a>],
) -> Option<Value<'a>> {
    use Value::Int;
    let (low, end, reversed) = match *arguments {
        [Value::Ladder(stop)] => (0, stop, false),
        [Int(start), Value::Ladder(stop)] | [Int(start), Value::Ladder(stop), Int(1)] => {
            (start, stop, false)
        }
        [Value::Ladder(start), Int(stop), Int(-1)] => (stop.checked_add(1)?, start.plus(1)?, true),
        _ => return None,
    };
    let length = end.plus(-Some(low).filter(|&low| ladder::fits(low))?)?;
    let items = cx.range(low, end.highest(worlds), 1).ok()?;
    View { kind: Kind::Range, items, length, reversed, used: None }.trimmed(cx, worlds, 0, 0)
}

pub(super) fn filter<'a>(
    cx: &Context<'a>,
    worlds: Set<'a>,
    name: &str,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Option<Value<'a>> {
    let Value::View(view) = value else { return None };
    let unused = || Some(&*cx.arena.alloc(Cell::new(Set::EMPTY)));
    let bare = arguments.positional.is_empty() && arguments.named.is_empty();
    let result = match name {
        "length" | "count" if bare && view.used.is_none() => Value::Ladder(view.length),
        "list" if bare => View { kind: Kind::List, used: None, ..*view }.keep(cx),
        "reverse" if bare && view.used.is_none() => {
            View { reversed: !view.reversed, used: unused(), ..*view }.keep(cx)
        }
        "map" | "select" | "reject" | "selectattr" | "rejectattr" => {
            let filter = Itemwise::new(cx, name, arguments).ok()?;
            let (mut kept, mut lengths, mut seen) = (Vec::new(), super::varying::Parts::new(), 0);
            cx.worlds.set(worlds);
            for (worlds, length) in view.length.values(cx, worlds) {
                for &item in view.items.get(seen..length as usize)? {
                    kept.extend(filter.apply(cx, item).ok()?);
                }
                seen = length as usize;
                lengths.push((worlds, Value::Int(kept.len() as i64)));
            }
            match prefixes(
                cx,
                Kind::List,
                cx.keep(&kept),
                ladder::of_parts(cx, &lengths)?,
                view.reversed,
            ) {
                Value::View(view) => View { used: unused(), ..*view }.keep(cx),
                same => sequences::generator(cx, sequences::items(cx, same)),
            }
        }
        _ => return None,
    };
    view.used.map_or(Ok(()), |used| sequences::use_up(cx, used, worlds)).ok()?;
    Some(result)
}
