//! Writing: text goes to `out` with its worlds, and becomes pieces at the end.

use super::Machine;
use super::variables::Variable;
use super::varying::parts;
use crate::syntax::Expr;
use crate::values::context::{GROWS, Halt};
use crate::values::strings::Str;
use crate::values::{Fault, Value, print};
use crate::worlds::{Set, Worlds};
use crate::{Piece, Rendering};

/// With more than this, the lists of pieces alone would take gigabytes.
const MOST_PIECES: usize = 10_000_000;

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn output(&mut self, expr: &'a Expr, worlds: Set<'a>) {
        let value = match expr {
            Expr::Call(call) => self.call(call, None, true, worlds),
            _ => self.eval(expr, worlds),
        };
        match value {
            Value::Str(text) => self.emit(worlds, text),
            _ => {
                let text = self.lift(worlds, &[value], |cx, value| {
                    print::to_str(cx, value[0]).map(Value::Str)
                });
                self.write_text(text, worlds);
            }
        }
    }

    #[inline]
    fn emit(&mut self, worlds: Set<'a>, text: Str<'a>) {
        self.written += text.len();
        self.cx.note(1);
        // A macro's output may be written again by its caller, hence the margin.
        if self.written / 10 > self.cx.largest {
            self.fault(worlds, self.cx.stop(Halt::Runaway(GROWS)));
        } else if self.out.len() > MOST_PIECES {
            self.fault(worlds, self.cx.stop(Halt::TooCostly));
        } else if text.len() > 0 {
            self.out.push((worlds, text));
        }
    }

    /// Writes a string that may differ among worlds. What the worlds' strings start with in common is
    /// written once: of `a + b` and `a + c`, we write `a`, then `b` and `c`.
    #[inline(never)]
    pub(super) fn write_text(&mut self, value: Value<'a>, worlds: Set<'a>) {
        let mut waiting = Vec::new();
        for (worlds, value) in parts(&self.cx, value, self.alive(worlds)) {
            match value.as_str() {
                Some(text) => waiting.push((worlds, text)),
                None => {
                    _ = self.fault(
                        worlds,
                        Fault::Unsupported("a block that gives something other than text"),
                    )
                }
            }
        }
        // The longest string cannot be the start of another, so its end is peeled off and written.
        waiting.sort_by_key(|(_, text)| text.len());
        let start = self.out.len();
        while let Some((worlds, text)) = waiting.pop() {
            let (Str::Joined(joined), false) = (text, waiting.is_empty()) else {
                self.emit_before(start, worlds, text);
                continue;
            };
            if self.check(worlds, self.cx.spend(1)).is_none() {
                break;
            }
            self.emit_before(start, worlds, joined.right);
            let at = waiting.partition_point(|(_, other)| other.len() < joined.left.len());
            let mut as_long =
                waiting[at..].iter_mut().take_while(|(_, other)| other.len() == joined.left.len());
            match as_long.find(|(_, other)| other.address() == joined.left.address()) {
                Some((others, _)) => *others = others.or(worlds, self.cx.arena),
                None => waiting.insert(at, (worlds, joined.left)),
            }
        }
        self.out[start..].reverse();
    }

    /// `emit`, for the output from `start` on that is being written backwards.
    fn emit_before(&mut self, start: usize, worlds: Set<'a>, text: Str<'a>) {
        match self.out[start..].last_mut() {
            Some((others, same)) if same.address() == text.address() && !others.meets(worlds) => {
                *others = others.or(worlds, self.cx.arena)
            }
            _ => self.emit(worlds, text),
        }
    }

    /// Takes back what was written from `start` on, as a string.
    #[inline(never)]
    pub(super) fn take_output(&mut self, start: usize, worlds: Set<'a>) -> Value<'a> {
        let worlds = self.alive(worlds);
        let mut text = Variable::new(Value::Str(Str::EMPTY));
        for index in start..self.out.len() {
            let (some, more) = self.out[index];
            let some = self.alive(some.and(worlds, self.cx.arena));
            if !some.is_empty() {
                let before = text.read(&self.cx, some);
                let after = self.lift(some, &[before], |cx, before| {
                    cx.concat(before[0].as_str().unwrap_or(Str::EMPTY), more).map(Value::Str)
                });
                text.write(&self.cx, some, after, worlds);
            }
        }
        self.out.truncate(start);
        text.read(&self.cx, worlds)
    }

    pub(super) fn pieces(&mut self) -> Rendering {
        let (mut text, mut pieces) = (String::new(), Vec::<Piece>::new());
        if self.cx.halt.get().is_none() && self.dead != self.all {
            text.reserve(self.out.iter().map(|(_, string)| string.len()).sum());
            pieces.reserve(3 * self.out.len().min(1 << 16));
            let mut shared = Worlds::from(Set::EMPTY);
            for &(worlds, string) in &self.out {
                let mut same_worlds = shared.set() == worlds;
                if !same_worlds {
                    shared = worlds.into();
                }
                string.each_flat(|flat| {
                    let mut end = text.len();
                    text.push_str(flat.text);
                    for (stretch, origin) in flat.stretches() {
                        end += stretch.len();
                        match pieces.last_mut() {
                            Some(last) if same_worlds && last.origin == origin => {
                                last.bytes.end = end
                            }
                            _ => pieces.push(Piece {
                                bytes: end - stretch.len()..end,
                                origin,
                                worlds: shared.clone(),
                            }),
                        }
                        same_worlds = true;
                    }
                });
                if pieces.len() > MOST_PIECES {
                    self.cx.stop(Halt::TooCostly);
                }
                if self.cx.spend(1 + string.len() / 32).is_err() {
                    break;
                }
            }
        }
        Rendering { text, pieces, failures: Vec::new() }
    }
}
