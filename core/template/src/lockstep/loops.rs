//! `for` loops. Each item is visited once, for all the worlds that hold it.
//!
//! Jinja tests a loop's filter item by item, but looks ahead for `loop.last` and `loop.length`. If the
//! body uses `loop`, we run the whole filter first. That gives the same result unless the filter fails
//! or the body changes what it reads, and those cases are left to Jinja.

use std::cell::Cell;

use super::ladder::{self, Ladder};
use super::variables::Variable;
use super::varying::{Parts, either, flag, identity, join, parts, spread};
use super::{Machine, varying};
use crate::syntax::{Comparison, For, LoopFilter, Operator, Target};
use crate::values::context::Context;
use crate::values::{Arguments, Fault, Kind, Value, compare, sequences};
use crate::worlds::Set;

/// What a loop goes through: in each world `items[..length]`, or that backwards.
#[derive(Clone, Copy)]
struct Course<'a> {
    /// An item may differ among the worlds that hold it.
    items: &'a [Value<'a>],
    /// An integer or a ladder.
    length: Value<'a>,
    reversed: bool,
}

/// The variable `loop`.
pub(crate) struct Loop<'a> {
    course: Course<'a>,
    /// The index of the present item in `course.items`, until the loop ends.
    position: Cell<Option<usize>>,
    /// What `loop.changed` was last called with.
    last_seen: Cell<Variable<'a>>,
}

impl<'a> Course<'a> {
    fn plain(items: &'a [Value<'a>]) -> Self {
        Course { items, length: Value::Int(items.len() as i64), reversed: false }
    }

    /// Those of `worlds` that hold the item at this position.
    #[inline]
    fn holders(&self, cx: &Context<'a>, position: usize, worlds: Set<'a>) -> Set<'a> {
        match self.length {
            Value::Ladder(length) => {
                worlds.minus(length.at_most(cx, position as i64, worlds), cx.arena)
            }
            Value::Int(length) if (position as i64) < length => worlds,
            _ => Set::EMPTY,
        }
    }

    /// The positions that any of `worlds` holds, in the order in which they are visited.
    fn positions(&self, worlds: Set<'a>) -> impl Iterator<Item = usize> + use<> {
        let longest = match self.length {
            Value::Ladder(length) => length.highest(worlds),
            length => length.as_int().unwrap_or(0),
        };
        let (count, reversed) = (self.items.len().min(longest.max(0) as usize), self.reversed);
        (0..count).map(move |turn| if reversed { count - 1 - turn } else { turn })
    }

    /// Lines up different lists by their first items.
    fn aligned(cx: &Context<'a>, mut lists: Vec<(Set<'a>, &'a [Value<'a>])>) -> Self {
        if let [(_, only)] = lists[..] {
            return Course::plain(only);
        }
        lists.sort_by_key(|(_, items)| items.len());
        let lengths =
            lists.iter().map(|&(worlds, items)| (worlds, Value::Int(items.len() as i64))).collect();
        // `before[i]` is the worlds of the first i lists, so that neighbours are joined in one step.
        let mut before = vec![Set::EMPTY];
        for (index, (worlds, _)) in lists.iter().enumerate() {
            before.push(before[index].or(*worlds, cx.arena));
        }
        let mut items = Vec::new();
        for position in 0..lists.last().map_or(0, |(_, longest)| longest.len()) {
            let mut start = lists.partition_point(|(_, items)| items.len() <= position);
            if cx.spend((lists.len() - start) / 8).is_err() {
                break;
            }
            let mut values = Parts::new();
            for same in
                lists[start..].chunk_by(|a, b| identity(&a.1[position]) == identity(&b.1[position]))
            {
                let worlds = before[start + same.len()].minus(before[start], cx.arena);
                spread(cx, same[0].1[position], worlds, &mut values);
                start += same.len();
            }
            items.push(join(cx, &mut values));
        }
        let length = ladder::of_parts(cx, &lengths).unwrap_or(Value::Int(0));
        Course { items: cx.keep(&items), length, reversed: false }
    }

    /// The items that a filter kept, each with the worlds that kept it, in the order of visiting.
    fn of_kept(cx: &Context<'a>, mut kept: Vec<(Set<'a>, Value<'a>)>, worlds: Set<'a>) -> Self {
        let reversed = !kept.is_sorted_by(|a, b| b.0.within(a.0));
        if reversed && !kept.is_sorted_by(|a, b| a.0.within(b.0)) {
            let mut groups = vec![(worlds, Vec::new())];
            // At worst, each world comes to have a list of its own.
            let most = worlds.ranges().map(|range| range.len()).sum::<usize>() * kept.len();
            if cx.afford(most).is_err() {
                return Course::plain(&[]);
            }
            for &(some, item) in kept.iter().take_while(|_| cx.spend(1).is_ok()) {
                cx.note(groups.len());
                for index in 0..groups.len() {
                    let (inside, outside) = (
                        groups[index].0.and(some, cx.arena),
                        groups[index].0.minus(some, cx.arena),
                    );
                    if !inside.is_empty() {
                        if !outside.is_empty() {
                            groups.push((outside, groups[index].1.clone()));
                        }
                        groups[index].0 = inside;
                        groups[index].1.push(item);
                    }
                }
            }
            return Course::aligned(
                cx,
                groups.iter().map(|(worlds, items)| (*worlds, cx.keep(items))).collect(),
            );
        }
        if reversed {
            kept.reverse();
        }
        let holders = |count: usize| {
            if count == 0 { worlds } else { kept.get(count - 1).map_or(Set::EMPTY, |item| item.0) }
        };
        let lengths = (0..=kept.len())
            .map(|count| (holders(count).minus(holders(count + 1), cx.arena), count as i64));
        let items = cx.arena.alloc_slice_fill_iter(kept.iter().map(|item| item.1));
        Course { items, length: Ladder::of_sorted(cx, lengths), reversed }
    }
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn run_loop(&mut self, each: &'a For, worlds: Set<'a>) -> Set<'a> {
        let items = self.eval(&each.items, worlds);
        let mut finished = Set::EMPTY;
        for (some, course) in self.courses(items, worlds) {
            finished = finished.or(self.follow(each, course, some), self.cx.arena);
        }
        // Jinja runs the `else` unless some turn came to the end of the body.
        let idle = worlds.minus(finished, self.cx.arena);
        match each.otherwise.body.is_empty() || idle.is_empty() {
            true => worlds,
            false => finished.or(self.block(&each.otherwise, idle), self.cx.arena),
        }
    }

    #[inline(never)]
    fn courses(&mut self, items: Value<'a>, worlds: Set<'a>) -> Vec<(Set<'a>, Course<'a>)> {
        let (mut courses, mut lists) = (Vec::new(), Vec::new());
        for (worlds, value) in parts(&self.cx, items, self.alive(worlds)) {
            self.cx.worlds.set(worlds);
            if let Value::View(view) = value {
                let unread =
                    view.used.map_or(Ok(()), |used| sequences::use_up(&self.cx, used, worlds));
                let course = Course {
                    items: view.items,
                    length: Value::Ladder(view.length),
                    reversed: view.reversed,
                };
                courses.extend(self.check(worlds, unread).map(|()| (worlds, course)));
            } else {
                let items = sequences::some_items(&self.cx, value);
                lists.extend(self.check(worlds, items).map(|items| (worlds, items)));
            }
        }
        if !lists.is_empty() {
            let worlds = Set::union_of(lists.iter().map(|list| list.0), self.cx.arena);
            courses.push((worlds, Course::aligned(&self.cx, lists)));
        }
        courses
    }

    /// Returns the worlds in which some turn came to the end of the body.
    fn follow(&mut self, each: &'a For, mut course: Course<'a>, mut worlds: Set<'a>) -> Set<'a> {
        let (arena, watched) = (self.cx.arena, self.read_ahead.len());
        let mut filter = each.filter.as_ref();
        if each.state.is_some()
            && let Some(filter) = filter.take()
        {
            course = self.filter_ahead(filter, course, worlds);
        }
        let state = each.state.map(|index| {
            let last_seen = Cell::new(Variable::new(Value::Undefined));
            (index, &*arena.alloc(Loop { course, position: Cell::new(None), last_seen }))
        });
        let (outer_broken, mut finished) =
            (std::mem::replace(&mut self.broken, Set::EMPTY), Set::EMPTY);
        for position in course.positions(worlds) {
            worlds =
                self.alive(worlds).minus(std::mem::replace(&mut self.broken, Set::EMPTY), arena);
            let (mut some, mut item) =
                (course.holders(&self.cx, position, worlds), course.items[position]);
            if worlds.is_empty() || (some.is_empty() && !course.reversed) {
                break;
            }
            if some.is_empty() || self.check(some, self.cx.step()).is_none() {
                continue;
            }
            if let Some(filter) = filter {
                (some, item) = self.filter_item(filter, item, some);
                if some.is_empty() {
                    continue;
                }
            }
            let outside = self.enter(&each.body, some);
            if let Some((index, state)) = state {
                state.position.set(Some(position));
                self.initialize(index, Value::Loop(state));
            }
            self.assign(&each.target, item, some);
            let ended = self.run(&each.body.body, some);
            if !each.otherwise.body.is_empty() {
                finished = finished.or(ended, arena);
            }
            self.leave(outside);
        }
        state.inspect(|(_, state)| state.position.set(None));
        self.broken = outer_broken;
        if !self.running_ahead {
            self.read_ahead.truncate(watched);
        }
        finished
    }

    /// The worlds that keep the item, and the item as the filter hands it on.
    #[inline(never)]
    fn filter_item(
        &mut self,
        filter: &'a LoopFilter,
        item: Value<'a>,
        worlds: Set<'a>,
    ) -> (Set<'a>, Value<'a>) {
        let outside = self.enter(&filter.block, worlds);
        self.assign(&filter.target, item, worlds);
        let kept = self.test(&filter.test, worlds);
        let item = self.repack(&filter.target, worlds);
        self.leave(outside);
        (self.alive(kept), item)
    }

    fn repack(&mut self, target: &'a Target, worlds: Set<'a>) -> Value<'a> {
        match target {
            Target::Name(name) | Target::Attribute(name, _) => self.read(name.slot, worlds),
            Target::Tuple(targets) => {
                let items: Vec<_> =
                    targets.iter().map(|target| self.repack(target, worlds)).collect();
                self.lift(worlds, &items, |cx, items| Ok(Value::Seq(Kind::Tuple, cx.keep(items))))
            }
        }
    }

    #[inline(never)]
    fn filter_ahead(
        &mut self,
        filter: &'a LoopFilter,
        course: Course<'a>,
        worlds: Set<'a>,
    ) -> Course<'a> {
        let outer = std::mem::replace(&mut self.running_ahead, true);
        let mut kept = Vec::new();
        for position in course.positions(worlds) {
            let some = course.holders(&self.cx, position, self.alive(worlds));
            if !some.is_empty() {
                kept.push(self.filter_item(filter, course.items[position], some));
            }
        }
        self.running_ahead = outer;
        kept.retain(|(some, _)| !some.is_empty());
        Course::of_kept(&self.cx, kept, worlds)
    }

    pub(super) fn loop_attribute(
        &mut self,
        state: &'a Loop<'a>,
        name: &'a str,
        worlds: Set<'a>,
    ) -> Value<'a> {
        let Some(position) = state.position.get() else {
            return self.fault(worlds, Fault::Unsupported("the loop variable after its loop"));
        };
        let (cx, course) = (&self.cx, &state.course);
        // Going forwards, a turn's distance from the start is the same in all worlds. Going backwards,
        // its distance from the end is.
        let is_fixed = |from_start: bool| from_start != course.reversed;
        let distance = |from_start, plus: i64| match (is_fixed(from_start), course.length) {
            (true, _) => Value::Int(position as i64 + plus),
            (_, Value::Int(length)) => Value::Int(length - 1 - position as i64 + plus),
            (_, length) => {
                ladder::arithmetic(Operator::Add, length, Value::Int(plus - 1 - position as i64))
                    .unwrap_or(length)
            }
        };
        let neighbour = |before| match is_fixed(before) {
            true if position == 0 => (Set::EMPTY, 0),
            true => (worlds, position - 1),
            false => (course.holders(cx, position + 1, worlds), position + 1),
        };
        match name {
            "index0" => distance(true, 0),
            "index" => distance(true, 1),
            "revindex0" => distance(false, 0),
            "revindex" => distance(false, 1),
            "first" | "last" => {
                flag(cx, worlds.minus(neighbour(name == "first").0, cx.arena), worlds)
            }
            "previtem" | "nextitem" => {
                let (holders, position) = neighbour(name == "previtem");
                either(
                    cx,
                    holders,
                    course.items.get(position).copied().unwrap_or(Value::Undefined),
                    Value::Undefined,
                    worlds,
                )
            }
            "length" => course.length,
            "depth" => Value::Int(1),
            "depth0" => Value::Int(0),
            "cycle" | "changed" => Value::Method(cx.arena.alloc((Value::Loop(state), name))),
            _ => Value::Undefined,
        }
    }

    pub(super) fn loop_method(
        &mut self,
        state: &'a Loop<'a>,
        name: &str,
        arguments: Arguments<'_, 'a>,
        worlds: Set<'a>,
    ) -> Value<'a> {
        let index = self.loop_attribute(state, "index0", worlds);
        let values = self.lift(worlds, arguments.positional, |cx, values| Ok(cx.tuple(values)));
        if !arguments.named.is_empty() {
            return self.fault(worlds, Fault::Error);
        }
        if name == "cycle" {
            return self.lift(worlds, &[values, index], |_, operands| match *operands {
                [Value::Seq(_, values @ [_, ..]), Value::Int(index)] => {
                    Ok(values[index as usize % values.len()])
                }
                _ => Err(Fault::Error),
            });
        }
        if self.running_ahead {
            return self.fault(worlds, Fault::Unsupported("loop.changed in a loop's filter"));
        }
        let mut last_seen = state.last_seen.get();
        let operands = [last_seen.read(&self.cx, worlds), values];
        let changed = self.lift(worlds, &operands, |cx, x| {
            compare::compare(cx, Comparison::NotEqual, x[0], x[1]).map(Value::Bool)
        });
        last_seen.write(&self.cx, varying::truth(&self.cx, changed, worlds), values, self.all);
        state.last_seen.set(last_seen);
        changed
    }
}
