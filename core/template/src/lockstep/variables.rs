//! Variables and namespaces, which some worlds may set while others do not.

use std::cell::RefCell;

use bumpalo::collections::Vec as ArenaVec;

use super::Machine;
use super::varying::{FEW, Parts, join, merge, parts, spread};
use crate::syntax::{Block, Initial, Slot, Target};
use crate::values::context::Context;
use crate::values::{Fault, Kind, Value, sequences};
use crate::worlds::Set;

const PRIVATE: Fault = Fault::Unsupported("a namespace's attribute that starts with _");

/// A template that notes the index of the last user message gives a variable one value for each such
/// message. To set it must not cost that many steps, so the newer values are laid over the older ones.
#[derive(Clone, Copy)]
pub(super) struct Variable<'a> {
    bottom: Value<'a>,
    top: Option<&'a Layer<'a>>,
}

struct Layer<'a> {
    worlds: Set<'a>,
    value: Value<'a>,
    below: Option<&'a Layer<'a>>,
}

impl<'a> Variable<'a> {
    #[inline]
    pub fn new(value: Value<'a>) -> Self {
        Variable { bottom: value, top: None }
    }

    #[inline]
    pub fn read(&mut self, cx: &Context<'a>, worlds: Set<'a>) -> Value<'a> {
        match (self.top, self.bottom) {
            (Some(_), _) | (_, Value::Split(_)) => self.read_varying(cx, worlds),
            (_, value) => value,
        }
    }

    fn read_varying(&mut self, cx: &Context<'a>, worlds: Set<'a>) -> Value<'a> {
        let value = match self.top {
            None => self.bottom,
            Some(top) if worlds.within(top.worlds) => top.value,
            Some(_) => {
                let (mut found, mut rest, mut next) = (Parts::new(), worlds, self.top);
                while let Some(layer) = next.filter(|_| !rest.is_empty()) {
                    cx.note(1);
                    spread(cx, layer.value, rest.and(layer.worlds, cx.arena), &mut found);
                    (rest, next) = (rest.minus(layer.worlds, cx.arena), layer.below);
                }
                spread(cx, self.bottom, rest, &mut found);
                let value = join(cx, &mut found);
                // The next reading is likely to be for the same worlds, or some of them.
                self.cover(cx, worlds, value);
                value
            }
        };
        match value {
            Value::Split(parts) if parts.len() <= FEW => {
                parts.iter().find(|(some, _)| worlds.within(*some)).map_or(value, |part| part.1)
            }
            _ => value,
        }
    }

    /// `scope` is all the worlds that may still read it.
    #[inline]
    pub fn write(&mut self, cx: &Context<'a>, worlds: Set<'a>, value: Value<'a>, scope: Set<'a>) {
        match scope.minus(worlds, cx.arena) {
            rest if rest.is_empty() => *self = Variable::new(value),
            rest => self.write_some(cx, worlds, value, rest),
        }
    }

    fn write_some(&mut self, cx: &Context<'a>, worlds: Set<'a>, value: Value<'a>, rest: Set<'a>) {
        if self.top.is_some() || matches!(self.bottom, Value::Split(parts) if parts.len() > FEW) {
            return self.cover(cx, worlds, value);
        }
        let mut parts = parts(cx, value, worlds);
        spread(cx, self.bottom, rest, &mut parts);
        self.bottom = merge(cx, &mut parts);
    }

    fn cover(&mut self, cx: &Context<'a>, worlds: Set<'a>, value: Value<'a>) {
        let mut below = self.top;
        while let Some(hidden) = below.filter(|layer| layer.worlds.within(worlds)) {
            below = hidden.below;
        }
        self.top = Some(cx.arena.alloc(Layer { worlds, value, below }));
    }
}

pub(crate) struct Namespace<'a> {
    /// The worlds in which it was made.
    worlds: Set<'a>,
    attributes: RefCell<ArenaVec<'a, (&'a str, Variable<'a>)>>,
}

/// One run of a macro, or the template's own.
#[derive(Clone, Copy)]
pub(super) struct Activation {
    /// Where its slots start.
    pub base: usize,
    /// The activation that defined the macro.
    pub parent: usize,
}

/// What to put back when a block is left.
pub(super) struct Outside<'a> {
    scope: Set<'a>,
    closures: usize,
}

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn read(&mut self, slot: Slot, worlds: Set<'a>) -> Value<'a> {
        let mut base = self.base;
        if slot.hops > 0 {
            let outer = (0..slot.hops)
                .fold(self.activations.len() - 1, |inner, _| self.activations[inner].parent);
            base = self.activations[outer].base;
        }
        self.slots[base + slot.index].read(&self.cx, worlds)
    }

    /// Sets a variable of the innermost block in all of that block's worlds.
    #[inline]
    pub(super) fn initialize(&mut self, index: usize, value: Value<'a>) {
        self.slots[self.base + index] = Variable::new(value);
    }

    #[inline]
    pub(super) fn write(&mut self, index: usize, value: Value<'a>, worlds: Set<'a>) {
        let scope = self.alive(self.scope);
        self.slots[self.base + index].write(&self.cx, worlds, value, scope);
    }

    #[inline]
    pub(super) fn enter(&mut self, block: &'a Block, worlds: Set<'a>) -> Outside<'a> {
        self.cx.note(block.frame.len());
        for &(index, initial) in &block.frame {
            let value = match initial {
                Initial::Undefined => Value::Undefined,
                Initial::Outer(slot) => self.read(slot, worlds),
                Initial::Input(input) => self.inputs[input],
            };
            self.initialize(index, value);
        }
        Outside { scope: std::mem::replace(&mut self.scope, worlds), closures: self.closures.len() }
    }

    #[inline]
    pub(super) fn leave(&mut self, outside: Outside<'a>) {
        self.scope = outside.scope;
        if self.closures.len() > outside.closures {
            self.closures.drain(outside.closures..).for_each(|closure| closure.expire());
        }
    }

    #[inline]
    pub(super) fn assign(&mut self, target: &'a Target, value: Value<'a>, worlds: Set<'a>) {
        match target {
            Target::Name(name) => self.write(name.slot.index, value, worlds),
            Target::Attribute(name, attribute) => {
                self.assign_attribute(name.slot, attribute, value, worlds)
            }
            Target::Tuple(targets) => self.unpack(targets, value, worlds),
        }
    }

    fn assign_attribute(&mut self, slot: Slot, name: &'a str, value: Value<'a>, worlds: Set<'a>) {
        let object = self.read(slot, worlds);
        self.for_parts(object, worlds, |machine, object, worlds| match object {
            _ if machine.running_ahead || machine.read_ahead.contains(&name) => machine.fault(
                worlds,
                Fault::Unsupported("a loop whose filter and body share a namespace"),
            ),
            Value::Namespace(namespace) => machine.set_attribute(namespace, name, value, worlds),
            _ => machine.fault(
                worlds,
                Fault::Unsupported("a block that is assigned to something's attribute"),
            ),
        });
    }

    fn unpack(&mut self, targets: &'a [Target], value: Value<'a>, worlds: Set<'a>) {
        let row =
            self.lift(worlds, &[value], |cx, value| match sequences::some_items(cx, value[0])? {
                items if items.len() == targets.len() => Ok(Value::Seq(Kind::Tuple, items)),
                _ => Err(Fault::Error),
            });
        for (index, target) in targets.iter().enumerate() {
            let item = self.lift(worlds, &[row], |cx, row| {
                crate::values::access::item(cx, row[0], Value::Int(index as i64))
            });
            self.assign(target, item, worlds);
        }
    }

    pub(super) fn new_namespace(&self, worlds: Set<'a>) -> &'a Namespace<'a> {
        let attributes = RefCell::new(ArenaVec::new_in(self.cx.arena));
        self.cx.arena.alloc(Namespace { worlds, attributes })
    }

    /// Returns the namespace.
    pub(super) fn set_attribute(
        &mut self,
        namespace: &'a Namespace<'a>,
        name: &'a str,
        value: Value<'a>,
        worlds: Set<'a>,
    ) -> Value<'a> {
        if name.starts_with('_') {
            return self.fault(worlds, PRIVATE);
        }
        let mut attributes = namespace.attributes.borrow_mut();
        self.cx.note(attributes.len() / 4);
        let at = attributes.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            attributes.push((name, Variable::new(Value::Undefined)));
            attributes.len() - 1
        });
        attributes[at].1.write(&self.cx, worlds, value, self.alive(namespace.worlds));
        Value::Namespace(namespace)
    }

    #[inline]
    pub(super) fn get_attribute(
        &mut self,
        namespace: &Namespace<'a>,
        name: &'a str,
        worlds: Set<'a>,
    ) -> Value<'a> {
        self.cx.note(self.read_ahead.len());
        if self.running_ahead && !self.read_ahead.contains(&name) {
            self.read_ahead.push(name);
        }
        let mut attributes = namespace.attributes.borrow_mut();
        self.cx.note(attributes.len() / 4);
        let found = attributes.iter_mut().find(|(known, _)| *known == name);
        found.map_or(Value::Undefined, |(_, variable)| variable.read(&self.cx, worlds))
    }
}
