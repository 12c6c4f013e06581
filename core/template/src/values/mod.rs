//! Python's and Jinja's values, and what they do in one world.
//!
//! Values live in the rendering's arena, so they are `Copy` and nothing is counted or freed.

pub mod access;
pub mod arithmetic;
pub mod compare;
pub mod context;
pub mod filters;
mod format;
pub mod json;
pub mod methods;
pub mod predicates;
pub mod print;
pub mod sequences;
pub mod strings;
mod unicode;

use std::cell::Cell;

use crate::data::Data;
use crate::lockstep::{Closure, Ladder, Loop, Namespace, View};
use crate::worlds::Set;
use context::Context;
use strings::Str;

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Undefined,
    None,
    Bool(bool),
    Int(i64),
    /// The digits of an integer outside `i64`. It can be printed and compared.
    BigInt(&'a str),
    Float(f64),
    Str(Str<'a>),
    /// A string marked `|safe`. Text that is added to it gets escaped.
    Markup(Str<'a>),
    Seq(Kind, &'a [Value<'a>]),
    Dict(&'a [(Value<'a>, Value<'a>)]),
    Generator(&'a Generator<'a>),
    /// An object and the name of its method.
    Method(&'a (Value<'a>, &'a str)),
    Function(Function),
    Macro(&'a Closure<'a>),
    Namespace(&'a Namespace<'a>),
    Loop(&'a Loop<'a>),
    // The rest differ among worlds. `lockstep` takes them apart before it calls on this module, and
    // never puts them in a list or dict.
    /// A value for each of some disjoint sets. None of the values is a `Split` itself.
    Split(&'a [(Set<'a>, Value<'a>)]),
    Ladder(Ladder<'a>),
    View(&'a View<'a>),
}

/// Python's types that hold a row of items. The last three are the views of a dict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    List,
    Tuple,
    Range,
    Keys,
    Values,
    Items,
}

impl Kind {
    pub fn has_indices(self) -> bool {
        matches!(self, Kind::List | Kind::Tuple | Kind::Range)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Function {
    Range,
    Dict,
    Namespace,
    RaiseException,
    StrftimeNow,
    /// `lipsum`, `cycler` or `joiner`.
    Lacking,
}

/// What filters such as `map` give. It is worked out at once, but a failure waits until it is used.
pub(crate) struct Generator<'a> {
    pub items: Outcome<&'a [Value<'a>]>,
    /// Whether that failure is known to come before the first item.
    pub fails_at_once: bool,
    /// The worlds that have taken items from it.
    pub used: &'a Cell<Set<'a>>,
}

/// Why an operation has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Python is sure to raise an exception.
    Error,
    Unsupported(&'static str),
    TooLarge,
    /// The whole rendering has to stop. `Context::halt` says why.
    Halt,
}

pub(crate) type Outcome<T> = Result<T, Fault>;

pub(crate) const ODD_ARGUMENT: Fault = Fault::Unsupported("an argument of an unusual type");
pub(crate) const HUGE_INTEGER: Fault = Fault::Unsupported("an integer past 64 bits");

/// How deeply lists and dicts may nest. It bounds the recursion of printing and comparing.
const DEEPEST_VALUE: usize = 128;

pub(crate) fn deeper(depth: usize) -> Outcome<usize> {
    match depth < DEEPEST_VALUE {
        true => Ok(depth + 1),
        false => Err(Fault::Unsupported("data that is nested so deeply")),
    }
}

impl<'a> Value<'a> {
    /// Borrows the data's strings, and adds about its length as JSON to `size`.
    pub fn of(cx: &Context<'a>, data: &'a Data, depth: usize, size: &mut usize) -> Outcome<Self> {
        *size += 8;
        Ok(match data {
            Data::List(items) => {
                let (row, depth) =
                    (cx.arena.alloc_slice_fill_copy(items.len(), Value::None), deeper(depth)?);
                for (place, item) in row.iter_mut().zip(items) {
                    *place = Value::of(cx, item, depth, size)?;
                }
                Value::Seq(Kind::List, row)
            }
            Data::Dict(pairs) => {
                let blank = (Value::None, Value::None);
                let (row, depth) =
                    (cx.arena.alloc_slice_fill_copy(pairs.len(), blank), deeper(depth)?);
                for (place, (key, item)) in row.iter_mut().zip(pairs) {
                    *size += key.text.len();
                    *place = (Value::Str(Str::Whole(key)), Value::of(cx, item, depth, size)?);
                }
                Value::Dict(row)
            }
            Data::Str(text) => {
                *size += text.text.len();
                Value::Str(Str::Whole(text))
            }
            _ => Value::scalar(data),
        })
    }

    #[inline]
    pub fn scalar(data: &'a Data) -> Self {
        match data {
            Data::Str(text) => Value::Str(Str::Whole(text)),
            Data::Bool(flag) => Value::Bool(*flag),
            Data::Int(number) => Value::Int(*number),
            Data::BigInt(digits) => Value::BigInt(digits),
            Data::Float(number) => Value::Float(*number),
            Data::None | Data::List(_) | Data::Dict(_) => Value::None,
        }
    }

    #[inline]
    pub fn varies(&self) -> bool {
        matches!(self, Value::Split(_) | Value::Ladder(_) | Value::View(_))
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        match *self {
            Value::Undefined | Value::None => false,
            Value::Bool(flag) => flag,
            Value::Int(number) => number != 0,
            Value::Float(number) => number != 0.0,
            Value::Str(text) | Value::Markup(text) => text.len() > 0,
            Value::Seq(_, items) => !items.is_empty(),
            Value::Dict(pairs) => !pairs.is_empty(),
            _ => true,
        }
    }

    #[inline]
    pub fn as_str(self) -> Option<Str<'a>> {
        match self {
            Value::Str(text) | Value::Markup(text) => Some(text),
            _ => None,
        }
    }

    /// A bool is an integer too.
    #[inline]
    pub fn as_int(self) -> Option<i64> {
        match self {
            Value::Int(number) => Some(number),
            Value::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    }

    /// `text`, marked safe if this value is.
    pub fn alike(self, text: Str<'a>) -> Self {
        match self {
            Value::Markup(_) => Value::Markup(text),
            _ => Value::Str(text),
        }
    }
}

/// The arguments of a call, after the thing that is called, filtered or tested.
#[derive(Clone, Copy, Default)]
pub(crate) struct Arguments<'s, 'a> {
    pub positional: &'s [Value<'a>],
    pub named: &'s [(Str<'a>, Value<'a>)],
}

impl<'a> Arguments<'_, 'a> {
    /// One value for each parameter. A parameter with the name "" takes only a positional argument.
    #[inline]
    pub fn bind<const N: usize>(
        &self,
        cx: &Context<'a>,
        names: [&str; N],
    ) -> Outcome<[Option<Value<'a>>; N]> {
        if self.positional.len() > N {
            return Err(Fault::Error);
        }
        let mut bound = std::array::from_fn(|index| self.positional.get(index).copied());
        for &(name, value) in self.named {
            let name = cx.text(name);
            // Which built-in methods take keywords depends on Python's version.
            let index = names.iter().position(|&known| known == name && !name.is_empty());
            let index = index.ok_or(Fault::Unsupported("an unknown keyword argument"))?;
            if bound[index].replace(value).is_some() {
                return Err(Fault::Error);
            }
        }
        Ok(bound)
    }
}

/// An optional argument, where `none` means the same as leaving it out.
pub(crate) fn given(argument: Option<Value>) -> Option<Value> {
    argument.filter(|value| !matches!(value, Value::None))
}

pub(crate) fn flag(argument: Option<Value>) -> bool {
    argument.is_some_and(|value| value.is_true())
}

/// A flag of one of Python's built-ins. Some versions of Python refuse all but a small integer.
pub(crate) fn strict_flag(argument: Option<Value>) -> Outcome<bool> {
    i32::try_from(integer(argument, 0)?).map(|number| number != 0).map_err(|_| ODD_ARGUMENT)
}

pub(crate) fn integer(argument: Option<Value>, default: i64) -> Outcome<i64> {
    argument.map_or(Ok(default), |value| value.as_int().ok_or(ODD_ARGUMENT))
}
