//! Statements. Each returns the worlds that go on to the next: not those that `break` or `continue`.

use super::Machine;
use crate::syntax::{Block, Expr, Statement, Target};
use crate::values::{Fault, Value};
use crate::worlds::Set;

impl<'a> Machine<'a> {
    pub(super) fn block(&mut self, block: &'a Block, worlds: Set<'a>) -> Set<'a> {
        let outside = self.enter(block, worlds);
        let worlds = self.run(&block.body, worlds);
        self.leave(outside);
        worlds
    }

    pub(super) fn run(&mut self, body: &'a [Statement], mut worlds: Set<'a>) -> Set<'a> {
        for statement in body {
            worlds = self.alive(worlds);
            if worlds.is_empty() || !self.may_descend(worlds) {
                return Set::EMPTY;
            }
            match statement {
                Statement::Output(values) => {
                    values.iter().for_each(|value| self.output(value, worlds))
                }
                Statement::If(branches, otherwise) => {
                    worlds = self.branch(branches, otherwise, worlds)
                }
                Statement::For(each) => worlds = self.run_loop(each, worlds),
                Statement::Break => {
                    self.broken = self.broken.or(worlds, self.cx.arena);
                    return Set::EMPTY;
                }
                Statement::Continue => return Set::EMPTY,
                Statement::Assign(target, value) => self.set(target, value, worlds),
                Statement::Capture(target, block, filter) => {
                    worlds = self.capture(target.as_ref(), block, filter, worlds)
                }
                Statement::With(pairs, block) => worlds = self.with(pairs, block, worlds),
                Statement::Macro(name, definition) => self.define(name, definition, worlds),
                Statement::CallBlock(call, caller) => self.call_block(call, caller, worlds),
            }
        }
        worlds
    }

    #[inline]
    fn branch(
        &mut self,
        branches: &'a [(Expr, Vec<Statement>)],
        otherwise: &'a [Statement],
        mut rest: Set<'a>,
    ) -> Set<'a> {
        let (arena, mut after) = (self.cx.arena, Set::EMPTY);
        for (test, body) in branches {
            let taken = self.test(test, rest);
            if !taken.is_empty() {
                after = after.or(self.run(body, taken), arena);
                rest = rest.minus(taken, arena);
                if rest.is_empty() {
                    return after;
                }
            }
        }
        after.or(if otherwise.is_empty() { rest } else { self.run(otherwise, rest) }, arena)
    }

    #[inline(never)]
    fn set(&mut self, target: &'a Target, value: &'a Expr, worlds: Set<'a>) {
        // Jinja looks at the namespace before it works out the value.
        if let Target::Attribute(name, _) = target {
            let object = self.read(name.slot, worlds);
            self.lift(worlds, &[object], |_, object| match object[0] {
                Value::Namespace(_) => Ok(Value::None),
                _ => Err(Fault::Error),
            });
        }
        let value = self.eval(value, worlds);
        self.assign(target, value, worlds);
    }

    #[inline(never)]
    fn capture(
        &mut self,
        target: Option<&'a Target>,
        block: &'a Block,
        filter: &'a Expr,
        worlds: Set<'a>,
    ) -> Set<'a> {
        let (outside, start) = (self.enter(block, worlds), self.out.len());
        let worlds = self.run(&block.body, worlds);
        let text = self.take_output(start, worlds);
        let outer = std::mem::replace(&mut self.captured, text);
        let value = if worlds.is_empty() { text } else { self.eval(filter, worlds) };
        self.captured = outer;
        self.leave(outside);
        match target {
            _ if worlds.is_empty() => {}
            Some(target) => self.assign(target, value, worlds),
            None => self.write_text(value, worlds),
        }
        worlds
    }

    #[inline(never)]
    fn with(&mut self, pairs: &'a [(Target, Expr)], block: &'a Block, worlds: Set<'a>) -> Set<'a> {
        let outside = self.enter(block, worlds);
        for (target, value) in pairs {
            let value = self.eval(value, worlds);
            self.assign(target, value, worlds);
        }
        let worlds = self.run(&block.body, worlds);
        self.leave(outside);
        worlds
    }
}
