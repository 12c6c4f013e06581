//! Iteration, and the filters that go through a sequence.

use std::cell::Cell;

use super::context::Context;
use super::predicates::{self, Predicate};
use super::unicode::{self, Case};
use super::{Arguments, Fault, Generator, Kind, ODD_ARGUMENT, Outcome, Value};
use super::{access, arithmetic, compare, filters, flag, given, methods, print, strict_flag};
use crate::syntax::Operator;
use crate::worlds::Set;

type Items<'a> = Outcome<&'a [Value<'a>]>;

const LOOP: Fault = Fault::Unsupported("the loop variable as a sequence");

/// Python's `list(value)`.
pub(crate) fn items<'a>(cx: &Context<'a>, value: Value<'a>) -> Items<'a> {
    match value {
        Value::Seq(_, items) => Ok(items),
        Value::Undefined => Ok(&[]),
        Value::Dict(pairs) => {
            cx.spend(pairs.len())?;
            Ok(cx.arena.alloc_slice_fill_iter(pairs.iter().map(|pair| pair.0)))
        }
        Value::Str(text) | Value::Markup(text) => {
            let mut rest = cx.flat(text);
            cx.allow_items(rest.text.chars().count())?;
            let chars = rest.text.chars().map(|c| Value::Str(cx.part(rest.take(c.len_utf8()))));
            Ok(cx.keep(&chars.collect::<Vec<_>>()))
        }
        Value::Generator(generator) => {
            use_up(cx, generator.used, cx.worlds.get())?;
            generator.items
        }
        Value::Loop(_) => Err(LOOP),
        _ => Err(Fault::Error),
    }
}

/// The same for a reader that may stop early, and so never come to a generator's failure.
pub(crate) fn some_items<'a>(cx: &Context<'a>, value: Value<'a>) -> Items<'a> {
    match (value, items(cx, value)) {
        (
            Value::Generator(Generator { fails_at_once: false, .. }),
            Err(Fault::Error | Fault::TooLarge),
        ) => Err(Fault::Unsupported("a generator that fails part of the way")),
        (_, items) => items,
    }
}

pub(crate) fn use_up<'a>(cx: &Context<'a>, used: &Cell<Set<'a>>, worlds: Set<'a>) -> Outcome<()> {
    if used.get().meets(worlds) {
        return Err(Fault::Unsupported("a generator that is read twice"));
    }
    used.set(used.get().or(worlds, cx.arena));
    Ok(())
}

pub(crate) fn generator<'a>(cx: &Context<'a>, items: Items<'a>) -> Value<'a> {
    let used = cx.arena.alloc(Cell::new(Set::EMPTY));
    Value::Generator(cx.arena.alloc(Generator { items, fails_at_once: false, used }))
}

/// The `items` filter.
pub(crate) fn pair_generator<'a>(cx: &Context<'a>, value: Value<'a>) -> Value<'a> {
    let items = match value {
        Value::Dict(dict) => Ok(pairs(cx, dict)),
        Value::Undefined => Ok(&[][..]),
        _ => Err(Fault::Error),
    };
    let used = cx.arena.alloc(Cell::new(Set::EMPTY));
    Value::Generator(cx.arena.alloc(Generator { items, fails_at_once: true, used }))
}

pub(crate) fn length<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<usize> {
    match value {
        Value::Seq(_, items) => Ok(items.len()),
        Value::Dict(pairs) => Ok(pairs.len()),
        Value::Str(text) | Value::Markup(text) => Ok(cx.text(text).chars().count()),
        Value::Undefined => Ok(0),
        Value::Loop(_) => Err(LOOP),
        _ => Err(Fault::Error),
    }
}

pub(crate) fn pairs<'a>(cx: &Context<'a>, dict: &[(Value<'a>, Value<'a>)]) -> &'a [Value<'a>] {
    cx.arena.alloc_slice_fill_iter(dict.iter().map(|&(key, value)| cx.tuple(&[key, value])))
}

pub(crate) fn reversed<'a>(cx: &Context<'a>, items: &[Value<'a>]) -> &'a [Value<'a>] {
    cx.note(items.len());
    cx.arena.alloc_slice_fill_iter(items.iter().rev().copied())
}

/// Follows a filter's `attribute`, such as "function.name" or "calls.0".
fn follow<'a>(
    cx: &Context<'a>,
    mut item: Value<'a>,
    path: Option<Value<'a>>,
    default: Option<Value<'a>>,
) -> Outcome<Value<'a>> {
    cx.spend(1)?;
    let step = |item, key| match (access::item(cx, item, key)?, default) {
        (Value::Undefined, Some(default)) => Ok(default),
        (found, _) => Ok(found),
    };
    let Some(path) = given(path) else { return Ok(item) };
    let Some(text) = path.as_str().map(|path| cx.text(path)) else { return step(item, path) };
    for part in text.split('.') {
        let key = match !part.is_empty() && part.chars().all(char::is_numeric) {
            true => Value::Int(part.parse().map_err(|_| ODD_ARGUMENT)?),
            false if part.len() == text.len() => path,
            false => Value::Str(cx.literal(part)),
        };
        item = step(item, key)?;
    }
    Ok(item)
}

/// What an item is sorted or told apart by.
fn key<'a>(
    cx: &Context<'a>,
    item: Value<'a>,
    path: Option<Value<'a>>,
    case_sensitive: Option<Value<'a>>,
) -> Outcome<Value<'a>> {
    let key = follow(cx, item, path, None)?;
    match key.as_str() {
        Some(text) if !flag(case_sensitive) => {
            unicode::recase(cx, cx.flat(text), Case::Lower).map(Value::Str)
        }
        _ => Ok(key),
    }
}

/// A filter that keeps, drops or changes each item by itself: `map`, and the four kinds of `select`.
pub(crate) enum Itemwise<'s, 'a> {
    Select {
        keep: bool,
        path: Option<Value<'a>>,
        test: Option<Predicate>,
        arguments: Arguments<'s, 'a>,
    },
    Attribute {
        path: Option<Value<'a>>,
        default: Option<Value<'a>>,
    },
    Filter(filters::Filter, Arguments<'s, 'a>),
}

impl<'s, 'a> Itemwise<'s, 'a> {
    pub fn new(cx: &Context<'a>, filter: &str, mut arguments: Arguments<'s, 'a>) -> Outcome<Self> {
        const LACKING: Fault = Fault::Unsupported("the filter or test that map or select names");
        let name = |value: &Value<'a>| value.as_str().map(|name| cx.text(name)).ok_or(LACKING);
        if filter == "map" {
            let Some(inner) = arguments.positional.split_off_first() else {
                let [path, default] = arguments.bind(cx, ["attribute", "default"])?;
                return Ok(Itemwise::Attribute {
                    path: Some(path.ok_or(LACKING)?),
                    default: given(default),
                });
            };
            // A map of maps would recurse as deeply as it has arguments.
            let inner = Some(name(inner)?).filter(|&inner| inner != "map").and_then(filters::named);
            return Ok(Itemwise::Filter(inner.ok_or(LACKING)?, arguments));
        }
        let path = match filter.ends_with("attr") {
            true => Some(*arguments.positional.split_off_first().ok_or(LACKING)?),
            false => None,
        };
        let test = arguments
            .positional
            .split_off_first()
            .map(|test| predicates::named(name(test)?).ok_or(LACKING));
        Ok(Itemwise::Select {
            keep: filter.starts_with("select"),
            path,
            test: test.transpose()?,
            arguments,
        })
    }

    pub fn apply(&self, cx: &Context<'a>, item: Value<'a>) -> Outcome<Option<Value<'a>>> {
        cx.spend(1)?;
        match *self {
            Itemwise::Select { keep, path, test, arguments } => {
                let tested = follow(cx, item, path, None)?;
                let holds =
                    test.map_or(Ok(tested.is_true()), |test| test.holds(cx, tested, arguments))?;
                Ok((holds == keep).then_some(item))
            }
            Itemwise::Attribute { path, default } => follow(cx, item, path, default).map(Some),
            Itemwise::Filter(filter, arguments) => filter(cx, item, arguments).map(Some),
        }
    }
}

pub(crate) fn itemwise<'a>(
    cx: &Context<'a>,
    filter: &str,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let work = || {
        let filter = Itemwise::new(cx, filter, arguments)?;
        let kept = items(cx, value)?.iter().filter_map(|&item| filter.apply(cx, item).transpose());
        Ok(cx.keep(&kept.collect::<Outcome<Vec<_>>>()?))
    };
    Ok(generator(cx, if value.is_true() { work() } else { Ok(&[]) }))
}

pub(crate) fn unique<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let [case_sensitive, path] = arguments.bind(cx, ["case_sensitive", "attribute"])?;
    let work = || {
        let (mut seen, mut kept) = (Vec::new(), Vec::new());
        for &item in items(cx, value)? {
            let key = key(cx, item, path, case_sensitive)?;
            compare::hashable(cx, key, 0)?;
            if compare::index_of(cx, &seen, key)?.is_none() {
                seen.push(key);
                kept.push(item);
            }
        }
        Ok(cx.keep(&kept))
    };
    Ok(generator(cx, work()))
}

pub(crate) fn sort<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let [reverse, case_sensitive, path] =
        arguments.bind(cx, ["reverse", "case_sensitive", "attribute"])?;
    let paths: Vec<_> = match path.and_then(Value::as_str) {
        Some(paths) => {
            cx.text(paths).split(',').map(|path| Some(Value::Str(cx.literal(path)))).collect()
        }
        None => vec![path],
    };
    let keyed = items(cx, value)?.iter().map(|&item| {
        let keys = paths.iter().map(|&path| key(cx, item, path, case_sensitive));
        Ok((cx.list(&keys.collect::<Outcome<Vec<_>>>()?), item))
    });
    Ok(cx.list(&compare::sorted(cx, keyed.collect::<Outcome<_>>()?, strict_flag(reverse)?)?))
}

pub(crate) fn dictsort<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let [case_sensitive, by, reverse] = arguments.bind(cx, ["case_sensitive", "by", "reverse"])?;
    let (Value::Dict(dict), by @ (None | Some(Some("key" | "value")))) =
        (value, by.map(|by| by.as_str().map(|by| cx.text(by))))
    else {
        return Err(if matches!(value, Value::Namespace(_)) { ODD_ARGUMENT } else { Fault::Error });
    };
    let side = Some(Value::Int((by == Some(Some("value"))).into()));
    let keyed =
        pairs(cx, dict).iter().map(|&pair| Ok((key(cx, pair, side, case_sensitive)?, pair)));
    Ok(cx.list(&compare::sorted(cx, keyed.collect::<Outcome<_>>()?, strict_flag(reverse)?)?))
}

/// `min` or `max`. Of equal items, both give the first.
pub(crate) fn extreme<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
    most: bool,
) -> Outcome<Value<'a>> {
    let [case_sensitive, path] = arguments.bind(cx, ["case_sensitive", "attribute"])?;
    let mut best = None;
    for &item in items(cx, value)? {
        let key = key(cx, item, path, case_sensitive)?;
        let better = match best {
            None => true,
            Some((other, _)) if most => compare::less(cx, other, key)?,
            Some((other, _)) => compare::less(cx, key, other)?,
        };
        if better {
            best = Some((key, item));
        }
    }
    Ok(best.map_or(Value::Undefined, |(_, item)| item))
}

pub(crate) fn sum<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let [path, start] = arguments.bind(cx, ["attribute", "start"])?;
    let start = start.unwrap_or(Value::Int(0));
    if start.as_str().is_some() {
        return Err(Fault::Error);
    }
    items(cx, value)?.iter().try_fold(start, |total, &item| match total {
        // Python 3.12 began to make up for rounding errors.
        Value::Float(_) => Err(Fault::Unsupported("a sum of floats")),
        _ => arithmetic::apply(cx, Operator::Add, total, follow(cx, item, path, None)?),
    })
}

pub(crate) fn join<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let [between, path] = arguments.bind(cx, ["d", "attribute"])?;
    let between = print::to_str(cx, between.unwrap_or(Value::Undefined))?;
    let texts =
        items(cx, value)?.iter().map(|&item| print::to_str(cx, follow(cx, item, path, None)?));
    methods::joined(cx, between, texts).map(Value::Str)
}

pub(crate) fn last<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<Value<'a>> {
    match value {
        Value::Str(_) | Value::Markup(_) => access::item(cx, value, Value::Int(-1)),
        Value::Generator(_) => Err(Fault::Error),
        _ => Ok(items(cx, value)?.last().copied().unwrap_or(Value::Undefined)),
    }
}

pub(crate) fn reverse<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<Value<'a>> {
    match value {
        Value::Str(text) | Value::Markup(text) => {
            Ok(value.alike(access::slice_text(cx, text, [None, None, Some(-1)])?))
        }
        Value::Generator(_) => Ok(Value::Seq(Kind::List, reversed(cx, items(cx, value)?))),
        _ => Ok(generator(cx, Ok(reversed(cx, items(cx, value)?)))),
    }
}
