//! Calls of macros, methods and the global functions.

use std::cell::Cell;

use smallvec::SmallVec;

use super::variables::{Activation, Variable};
use super::varying::plain_parts;
use super::{Machine, views};
use crate::Failure;
use crate::scopes::is_reserved;
use crate::syntax::{Call, Macro, Name};
use crate::values::context::Context;
use crate::values::strings::Str;
use crate::values::{Arguments, Fault, Function, Kind, ODD_ARGUMENT, Outcome, Value};
use crate::values::{compare, given, methods, print, sequences};
use crate::worlds::Set;

/// Python gives up at about this depth: a macro's call takes five of its 1,000 frames.
const DEEPEST_CALLS: usize = 200;

/// A macro, and the activation whose variables it sees.
pub(crate) struct Closure<'a> {
    definition: &'a Macro,
    /// It is gone once the block that defined the macro is left.
    activation: Cell<Option<usize>>,
}

impl Closure<'_> {
    pub(super) fn expire(&self) {
        self.activation.set(None);
    }
}

impl Call {
    #[inline]
    pub(super) fn has_no_arguments(&self) -> bool {
        self.positional.is_empty()
            && self.named.is_empty()
            && self.star.is_none()
            && self.double_star.is_none()
    }
}

type Callee<'f, 'a> = &'f mut dyn FnMut(&mut Machine<'a>, Arguments<'_, 'a>, Set<'a>) -> Value<'a>;
type Plain<'f, 'a> = &'f dyn Fn(&Context<'a>, Value<'a>, Arguments<'_, 'a>) -> Outcome<Value<'a>>;
type Whole<'f, 'a> =
    &'f dyn Fn(&Context<'a>, Set<'a>, Value<'a>, Arguments<'_, 'a>) -> Option<Value<'a>>;

impl<'a> Machine<'a> {
    fn closure(&mut self, definition: &'a Macro) -> Value<'a> {
        let activation = Cell::new(Some(self.activations.len() - 1));
        let closure = &*self.cx.arena.alloc(Closure { definition, activation });
        self.closures.push(closure);
        Value::Macro(closure)
    }

    #[inline(never)]
    pub(super) fn define(&mut self, name: &Name, definition: &'a Macro, worlds: Set<'a>) {
        let closure = self.closure(definition);
        self.write(name.slot.index, closure, worlds);
    }

    #[inline(never)]
    pub(super) fn call_block(&mut self, call: &'a Call, caller: &'a Macro, worlds: Set<'a>) {
        let caller = self.closure(caller);
        let text = self.call(call, Some(caller), true, worlds);
        self.write_text(text, worlds);
    }

    /// If the result is `to_be_written`, a macro leaves its output in place and gives an empty string.
    #[inline(never)]
    pub(super) fn call(
        &mut self,
        call: &'a Call,
        caller: Option<Value<'a>>,
        to_be_written: bool,
        worlds: Set<'a>,
    ) -> Value<'a> {
        let callee = self.eval(&call.subject, worlds);
        self.with_arguments(call, caller, worlds, &mut |machine, arguments, worlds| {
            machine.for_parts(callee, worlds, |machine, callee, worlds| match callee {
                Value::Macro(closure) => {
                    let start = machine.out.len();
                    machine.call_macro(closure, arguments, worlds);
                    if to_be_written {
                        Value::Str(Str::EMPTY)
                    } else {
                        machine.take_output(start, worlds)
                    }
                }
                _ => machine.call_built_in(callee, arguments, worlds),
            })
        })
    }

    /// Works out the arguments, which may differ among worlds, and hands them to `callee`.
    pub(super) fn with_arguments(
        &mut self,
        call: &'a Call,
        caller: Option<Value<'a>>,
        worlds: Set<'a>,
        callee: Callee<'_, 'a>,
    ) -> Value<'a> {
        let mut positional = SmallVec::<[Value; 4]>::new();
        for argument in &call.positional {
            positional.push(self.eval(argument, worlds));
        }
        let star = call.star.as_ref().map(|star| self.eval(star, worlds));
        let mut named = Vec::new();
        for (name, argument) in &call.named {
            named.push((Str::Whole(name), self.eval(argument, worlds)));
        }
        named.extend(caller.map(|caller| (self.cx.literal("caller"), caller)));
        self.cx.note(positional.len() + named.len());
        let arguments = Arguments { positional: &positional, named: &named };
        match star.is_none() && call.double_star.is_none() {
            true => callee(self, arguments, worlds),
            false => self.with_stars(call, star, arguments, worlds, callee),
        }
    }

    #[inline(never)]
    fn with_stars(
        &mut self,
        call: &'a Call,
        star: Option<Value<'a>>,
        arguments: Arguments<'_, 'a>,
        worlds: Set<'a>,
        callee: Callee<'_, 'a>,
    ) -> Value<'a> {
        // When Python unpacks `*` depends on the other arguments, which matters if two things fail.
        let star = self.lift(worlds, &[star.unwrap_or(Value::Undefined)], |cx, star| {
            let items = sequences::items(cx, star[0]).map_err(|_| ODD_ARGUMENT);
            items.map(|items| Value::Seq(Kind::Tuple, items))
        });
        let double_star =
            call.double_star.as_ref().map_or(Value::Dict(&[]), |x| self.eval(x, worlds));
        let both = self.lift(worlds, &[star, double_star], |cx, both| Ok(cx.tuple(both)));
        self.for_parts(both, worlds, |machine, both, worlds| {
            let Value::Seq(_, &[Value::Seq(_, items), Value::Dict(pairs)]) = both else {
                return machine.fault(worlds, ODD_ARGUMENT);
            };
            let (cx, mut named) = (&machine.cx, arguments.named.to_vec());
            cx.note(items.len() + pairs.len());
            for &(name, value) in pairs {
                match name {
                    Value::Str(name) if is_reserved(cx.text(name)) => {
                        return machine.fault(worlds, ODD_ARGUMENT);
                    }
                    Value::Str(name)
                        if arguments
                            .named
                            .iter()
                            .all(|&(other, _)| cx.text(other) != cx.text(name)) =>
                    {
                        named.push((name, value))
                    }
                    _ => return machine.fault(worlds, ODD_ARGUMENT),
                }
            }
            callee(
                machine,
                Arguments { positional: &[arguments.positional, items].concat(), named: &named },
                worlds,
            )
        })
    }

    /// `lift_whole`, for a subject and arguments. `whole` is tried only with plain arguments.
    #[inline]
    pub(super) fn lift_call(
        &mut self,
        worlds: Set<'a>,
        subject: Value<'a>,
        arguments: Arguments<'_, 'a>,
        whole: Whole<'_, 'a>,
        plain: Plain<'_, 'a>,
    ) -> Value<'a> {
        if arguments.positional.iter().any(Value::varies)
            || arguments.named.iter().any(|(_, value)| value.varies())
        {
            return self.lift_arguments(worlds, subject, arguments, plain);
        }
        self.lift_whole(
            worlds,
            &[subject],
            |cx, worlds, x| whole(cx, worlds, x[0], arguments),
            |cx, x| plain(cx, x[0], arguments),
        )
    }

    #[inline(never)]
    fn lift_arguments(
        &mut self,
        worlds: Set<'a>,
        subject: Value<'a>,
        arguments: Arguments<'_, 'a>,
        plain: Plain<'_, 'a>,
    ) -> Value<'a> {
        let mut operands = [&[subject], arguments.positional].concat();
        operands.extend(arguments.named.iter().map(|&(_, value)| value));
        self.lift(worlds, &operands, |cx, operands| {
            let (positional, values) = operands[1..].split_at(arguments.positional.len());
            let named: Vec<_> = arguments
                .named
                .iter()
                .zip(values)
                .map(|(&(name, _), &value)| (name, value))
                .collect();
            plain(cx, operands[0], Arguments { positional, named: &named })
        })
    }

    #[inline(never)]
    fn call_macro(
        &mut self,
        closure: &'a Closure<'a>,
        arguments: Arguments<'_, 'a>,
        worlds: Set<'a>,
    ) {
        let (definition, worlds) = (closure.definition, self.alive(worlds));
        let parent =
            closure.activation.get().ok_or(Fault::Unsupported("a macro that outlives its block"));
        let Some(parent) =
            self.check(worlds, self.cx.step().and(parent)).filter(|_| !worlds.is_empty())
        else {
            return;
        };
        if self.activations.len() > DEEPEST_CALLS {
            return self.fail(worlds, Failure::Runaway("calls itself without end"));
        }
        let outer_base = std::mem::replace(&mut self.base, self.slots.len());
        self.activations.push(Activation { base: self.base, parent });
        self.slots.resize(self.base + definition.slots, Variable::new(Value::Undefined));
        self.cx.note(definition.slots);
        let outside = self.enter(&definition.body, worlds);
        self.bind_parameters(definition, arguments, worlds);
        self.run(&definition.body.body, worlds);
        self.leave(outside);
        self.slots.truncate(self.base);
        self.activations.pop();
        self.base = outer_base;
    }

    #[inline(never)]
    fn bind_parameters(
        &mut self,
        definition: &'a Macro,
        arguments: Arguments<'_, 'a>,
        worlds: Set<'a>,
    ) {
        let count = arguments.positional.len().min(definition.parameters.len());
        let (positional, extra) = arguments.positional.split_at(count);
        let mut named = arguments.named.to_vec();
        let mut take = |cx: &Context<'a>, wanted: &str| {
            cx.note(named.len());
            named.iter().position(|&(name, _)| cx.text(name) == wanted).map(|at| named.remove(at).1)
        };
        let mut defaults = SmallVec::<[_; 4]>::new();
        for (position, (name, default)) in definition.parameters.iter().enumerate() {
            match positional.get(position).copied().or_else(|| take(&self.cx, &name.name)) {
                Some(value) => self.initialize(name.slot.index, value),
                None => defaults.extend(default.as_ref().map(|default| (name.slot.index, default))),
            }
        }
        if let Some(index) = definition.caller {
            let caller = take(&self.cx, "caller").unwrap_or(Value::None);
            let caller = self.lift(worlds, &[caller], |_, caller| {
                Ok(given(Some(caller[0])).unwrap_or(Value::Undefined))
            });
            self.initialize(index, caller);
        }
        if (definition.kwargs.is_none() && !named.is_empty())
            || (definition.varargs.is_none() && !extra.is_empty())
        {
            self.fault(worlds, Fault::Error);
        }
        if let Some(index) = definition.kwargs {
            let kwargs = self.lift_arguments(
                worlds,
                Value::None,
                Arguments { positional: &[], named: &named },
                &make_dict,
            );
            self.initialize(index, kwargs);
        }
        if let Some(index) = definition.varargs {
            let varargs = self.lift(worlds, extra, |cx, extra| Ok(cx.tuple(extra)));
            self.initialize(index, varargs);
        }
        for (index, default) in defaults {
            let value = self.eval(default, worlds);
            self.initialize(index, value);
        }
    }

    #[inline(never)]
    fn call_built_in(
        &mut self,
        callee: Value<'a>,
        arguments: Arguments<'_, 'a>,
        worlds: Set<'a>,
    ) -> Value<'a> {
        let mut lift = |plain: Plain<'_, 'a>| {
            self.lift_call(worlds, Value::None, arguments, &|_, _, _, _| None, plain)
        };
        match callee {
            Value::Method(&(Value::Loop(state), name)) => {
                self.loop_method(state, name, arguments, worlds)
            }
            Value::Method(&(object, name)) => {
                lift(&|cx, _, arguments| methods::call(cx, object, name, arguments))
            }
            Value::Function(Function::Dict) => lift(&make_dict),
            Value::Function(Function::Range) if arguments.named.is_empty() => {
                self.lift_whole(worlds, arguments.positional, views::range, make_range)
            }
            Value::Function(Function::Namespace) => self.make_namespace(arguments, worlds),
            Value::Function(Function::RaiseException) => {
                let message = lift(&|cx, _, arguments| {
                    let [message] = arguments.bind(cx, ["message"])?;
                    print::to_str(cx, message.ok_or(Fault::Error)?).map(Value::Str)
                });
                for (worlds, message) in plain_parts(&self.cx, message, worlds) {
                    let message = message.as_str().map_or("", |message| self.cx.text(message));
                    self.fail(worlds, Failure::Raised(message.into()));
                }
                Value::Undefined
            }
            Value::Function(Function::StrftimeNow) => {
                let strftime = self.strftime;
                self.lift_call(
                    worlds,
                    Value::None,
                    arguments,
                    &|_, _, _, _| None,
                    &|cx, _, arguments| {
                        let format = arguments.bind(cx, ["format"])?[0]
                            .and_then(Value::as_str)
                            .ok_or(Fault::Error)?;
                        let time = strftime(cx.text(format))
                            .ok_or(Fault::Unsupported("this format of strftime_now"))?;
                        cx.spend(time.len())?;
                        Ok(Value::Str(cx.literal(&time)))
                    },
                )
            }
            Value::Function(Function::Lacking) => {
                self.fault(worlds, Fault::Unsupported("lipsum, cycler or joiner"))
            }
            _ => self.fault(worlds, Fault::Error),
        }
    }

    fn make_namespace(&mut self, arguments: Arguments<'_, 'a>, worlds: Set<'a>) -> Value<'a> {
        let mut pairs = Vec::new();
        match arguments.positional {
            [] => {}
            [Value::Dict(given)] => pairs.extend_from_slice(given),
            _ => return self.fault(worlds, ODD_ARGUMENT),
        }
        pairs.extend(arguments.named.iter().map(|&(name, value)| (Value::Str(name), value)));
        let namespace = self.new_namespace(worlds);
        for (name, value) in pairs {
            let Some(Some(name)) = self.check(worlds, self.cx.spend(1).map(|()| name.as_str()))
            else {
                return self.fault(worlds, ODD_ARGUMENT);
            };
            self.set_attribute(namespace, self.cx.text(name), value, worlds);
        }
        Value::Namespace(namespace)
    }
}

fn make_range<'a>(cx: &Context<'a>, arguments: &[Value<'a>]) -> Outcome<Value<'a>> {
    let numbers = arguments.iter().map(|&x| {
        x.as_int().ok_or(if let Value::BigInt(_) = x { ODD_ARGUMENT } else { Fault::Error })
    });
    let items = match numbers.collect::<Outcome<SmallVec<[i64; 3]>>>()?[..] {
        [stop] => cx.range(0, stop, 1),
        [start, stop] => cx.range(start, stop, 1),
        [start, stop, step] => cx.range(start, stop, step),
        _ => Err(Fault::Error),
    };
    Ok(Value::Seq(Kind::Range, items?))
}

fn make_dict<'a>(
    cx: &Context<'a>,
    _: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let mut pairs = Vec::new();
    match *arguments.positional {
        [] => {}
        [Value::Dict(given)] => pairs.extend_from_slice(given),
        [rows @ (Value::Seq(..) | Value::Generator(_))] => {
            for &row in sequences::some_items(cx, rows)? {
                let &[key, value] = sequences::items(cx, row)? else { return Err(Fault::Error) };
                pairs.push((key, value));
            }
        }
        _ => return Err(ODD_ARGUMENT),
    }
    pairs.extend(arguments.named.iter().map(|&(name, value)| (Value::Str(name), value)));
    compare::dict(cx, pairs.into_iter())
}
