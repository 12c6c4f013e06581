//! Runs a template's tree in many worlds at once.
//!
//! Every method takes the `worlds` for which it runs. A world that fails joins `dead`, and the rest go
//! on. An expression's value means nothing in a dead world, so nothing here returns an error.

mod calls;
mod expressions;
mod ladder;
mod loops;
mod output;
mod statements;
mod variables;
mod varying;
mod views;

use std::cell::Cell;

use bumpalo::Bump;

pub(crate) use calls::Closure;
pub(crate) use ladder::Ladder;
pub(crate) use loops::Loop;
pub(crate) use variables::Namespace;
pub(crate) use views::View;

use crate::values::context::{Context, GROWS, Halt};
use crate::values::strings::Str;
use crate::values::{Fault, Function, Kind, Outcome, Value};
use crate::worlds::Set;
use crate::{Failure, Rendering, Request, Template};
use variables::{Activation, Variable};

/// How much of the thread's stack the tree may use. Operations on values need some more.
const MOST_STACK: usize = 600 << 10;

/// An arena up to this size is kept for the thread's next rendering.
const KEPT_ARENA: usize = 8 << 20;

thread_local! {
    static ARENA: Cell<Option<Bump>> = const { Cell::new(None) };
}

struct Machine<'a> {
    cx: Context<'a>,
    strftime: &'a dyn Fn(&str) -> Option<String>,
    all: Set<'a>,
    dead: Set<'a>,
    failures: Vec<(Set<'a>, Failure)>,
    /// The worlds that were running when the rendering was halted.
    halted: Set<'a>,
    /// The values of `Template::inputs`.
    inputs: Vec<Value<'a>>,
    slots: Vec<Variable<'a>>,
    /// The template, and the macros that are running.
    activations: Vec<Activation>,
    /// Where the slots of the last of those start.
    base: usize,
    /// The worlds that entered the innermost block.
    scope: Set<'a>,
    /// The macros that the open blocks have defined.
    closures: Vec<&'a Closure<'a>>,
    /// The worlds that have left the innermost loop with `break`.
    broken: Set<'a>,
    /// Whether a loop's filter is being run before its time. See `loops`.
    running_ahead: bool,
    /// The attributes of namespaces that such filters have read, for the loops that are still running.
    read_ahead: Vec<&'a str>,
    /// The value of `Expr::Captured`.
    captured: Value<'a>,
    out: Vec<(Set<'a>, Str<'a>)>,
    written: usize,
    stack_start: usize,
}

pub(crate) fn render(template: &Template, request: &Request) -> Rendering {
    let mut arena = ARENA.take().unwrap_or_default();
    let (mut rendering, suspect) = run(template, request, &arena);
    arena.reset();
    // Worlds that go their own ways can use up the budget together. Only one alone is proof.
    if let Some(index) = suspect.filter(|_| request.worlds.len() > 1) {
        let worlds = &request.worlds[index..=index];
        let (mut alone, _) = run(template, &Request { worlds, ..*request }, &arena);
        arena.reset();
        if let Some((_, failure)) = rendering.failures.last_mut() {
            *failure = match alone.failures.pop() {
                Some((_, stop @ (Failure::Runaway(_) | Failure::Interrupted))) => stop,
                _ => failure_of(Halt::TooCostly),
            };
        }
    }
    if arena.allocated_bytes() <= KEPT_ARENA {
        ARENA.set(Some(arena));
    }
    rendering
}

/// If the budget ran out, that is the last failure, and one of the worlds to blame comes with it.
fn run<'a>(
    template: &'a Template,
    request: &'a Request<'a>,
    arena: &'a Bump,
) -> (Rendering, Option<usize>) {
    let count = request.worlds.len();
    let all = Set::of(0..count as u32, count, arena);
    let mut machine = Machine {
        cx: Context::new(arena, request.interrupted),
        strftime: request.strftime,
        all,
        dead: Set::EMPTY,
        failures: Vec::new(),
        halted: Set::EMPTY,
        inputs: Vec::new(),
        slots: vec![Variable::new(Value::Undefined); template.slots],
        activations: vec![Activation { base: 0, parent: 0 }],
        base: 0,
        scope: all,
        closures: Vec::new(),
        broken: Set::EMPTY,
        running_ahead: false,
        read_ahead: Vec::new(),
        captured: Value::Undefined,
        out: Vec::with_capacity(16 + 4 * request.messages.len()),
        written: 0,
        stack_start: stack_position(),
    };
    let prepared = machine.prepare(template, request);
    if machine.check(all, prepared).is_some() {
        machine.block(&template.root, all);
    }
    let mut rendering = machine.pieces();
    let (mut failures, mut suspect) = (machine.failures, None);
    if let Some(halt) = machine.cx.halt.get() {
        if halt == Halt::Interrupted {
            failures.clear();
        }
        let rest =
            all.minus(Set::union_of(failures.iter().map(|(worlds, _)| *worlds), arena), arena);
        if !rest.is_empty() {
            failures.push((rest, failure_of(halt)));
            let blamed =
                machine.halted.ranges().last().filter(|_| matches!(halt, Halt::Runaway(_)));
            suspect = blamed.map(|range| range.end as usize - 1);
        }
    }
    rendering.failures = failures.into_iter().map(|(worlds, why)| (worlds.into(), why)).collect();
    (rendering, suspect)
}

fn failure_of(halt: Halt) -> Failure {
    match halt {
        Halt::Runaway(words) => Failure::Runaway(words),
        Halt::TooCostly => Failure::Unsupported("so much work for one chat".into()),
        Halt::Interrupted => Failure::Interrupted,
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0u8;
    std::ptr::from_ref(&local).addr()
}

impl<'a> Machine<'a> {
    /// Looks up the template's inputs, and sets the budget by their size.
    fn prepare(&mut self, template: &'a Template, request: &'a Request<'a>) -> Outcome<()> {
        let (cx, count, mut size) = (&self.cx, request.worlds.len(), template.size);
        let length = |index: u32| {
            request.messages.len().min(request.worlds[index as usize].messages as usize)
        };
        let mut order: Vec<u32> = (0..count as u32).collect();
        order.sort_by_key(|&index| length(index));
        let lengths = order.chunk_by(|&a, &b| length(a) == length(b));
        let lengths = lengths
            .map(|same| (Set::of(same.iter().copied(), count, cx.arena), length(same[0]) as i64));
        let length = Ladder::of_sorted(cx, lengths);
        let prompted = (0..count as u32).filter(|&index| request.worlds[index as usize].prompt);
        let prompt = varying::flag(cx, Set::of(prompted, count, cx.arena), self.all);

        let messages = cx.arena.alloc_slice_fill_copy(request.messages.len(), Value::None);
        for (place, message) in messages.iter_mut().zip(request.messages) {
            *place = Value::of(cx, message, 1, &mut size)?;
        }
        let variables = cx.arena.alloc_slice_fill_copy(request.variables.len(), ("", Value::None));
        for (place, &(name, data)) in variables.iter_mut().zip(request.variables) {
            *place = (name, Value::of(cx, data, 0, &mut size)?);
        }
        let messages = views::prefixes(cx, Kind::List, messages, length, false);
        let input =
            |name: &String| match (&**name, variables.iter().rfind(|(given, _)| given == name)) {
                ("messages", _) => messages,
                ("add_generation_prompt", _) => prompt,
                (_, Some(&(_, value))) => value,
                ("range", _) => Value::Function(Function::Range),
                ("dict", _) => Value::Function(Function::Dict),
                ("namespace", _) => Value::Function(Function::Namespace),
                ("raise_exception", _) => Value::Function(Function::RaiseException),
                ("strftime_now", _) => Value::Function(Function::StrftimeNow),
                ("lipsum" | "cycler" | "joiner", _) => Value::Function(Function::Lacking),
                _ => Value::Undefined,
            };
        self.inputs = template.inputs.iter().map(input).collect();
        self.cx.set_budget(request.messages.len(), size);
        Ok(())
    }

    #[inline]
    fn alive(&self, worlds: Set<'a>) -> Set<'a> {
        worlds.minus(self.dead, self.cx.arena)
    }

    /// A world's first failure is the one that counts.
    #[cold]
    fn fail(&mut self, worlds: Set<'a>, mut failure: Failure) {
        let worlds = self.alive(worlds);
        // A halt leaves values unfinished, so a failure after it may not be the template's.
        if self.cx.halt.get().is_some() {
            self.fault(worlds, Fault::Halt);
            return;
        }
        if worlds.is_empty() {
            return;
        }
        if self.running_ahead && !matches!(failure, Failure::Unsupported(_)) {
            failure = Failure::Unsupported("a loop's filter that fails".into());
        }
        self.dead = self.dead.or(worlds, self.cx.arena);
        match self.failures.last_mut() {
            Some((others, same)) if *same == failure => *others = others.or(worlds, self.cx.arena),
            _ => self.failures.push((worlds, failure)),
        }
    }

    #[cold]
    fn fault(&mut self, worlds: Set<'a>, fault: Fault) -> Value<'a> {
        match fault {
            Fault::Error => self.fail(worlds, Failure::Error),
            Fault::Unsupported(construct) => {
                self.fail(worlds, Failure::Unsupported(construct.into()))
            }
            Fault::TooLarge => self.fail(worlds, Failure::Runaway(GROWS)),
            Fault::Halt if self.halted.is_empty() => (self.halted, self.dead) = (worlds, self.all),
            Fault::Halt => {}
        }
        Value::Undefined
    }

    #[inline]
    fn check<T>(&mut self, worlds: Set<'a>, outcome: Outcome<T>) -> Option<T> {
        outcome.map_err(|fault| self.fault(worlds, fault)).ok()
    }

    #[inline]
    fn settle(&mut self, worlds: Set<'a>, outcome: Outcome<Value<'a>>) -> Value<'a> {
        outcome.unwrap_or_else(|fault| self.fault(worlds, fault))
    }

    /// Whether there is budget and stack for one more node of the tree.
    #[inline]
    fn may_descend(&mut self, worlds: Set<'a>) -> bool {
        let room = match self.stack_start.abs_diff(stack_position()) < MOST_STACK {
            true => self.cx.spend(1),
            false => Err(Fault::Unsupported("macros that are nested so deeply")),
        };
        self.check(worlds, room).is_some()
    }
}
