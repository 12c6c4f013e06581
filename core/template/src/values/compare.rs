//! Python's equality, order and `in`, and the dicts and sorting that rest on them.

use std::cmp::Ordering;

use super::context::Context;
use super::{Fault, HUGE_INTEGER, Kind, Outcome, Value, deeper, sequences};
use crate::syntax::Comparison;

const OBJECTS: Fault = Fault::Unsupported("comparing objects that are not data");
// In a list, Python takes a NaN to equal itself if it is the same object.
const NAN: Fault = Fault::Unsupported("a NaN in a comparison of lists, or in sorting");

#[inline]
pub(crate) fn compare<'a>(
    cx: &Context<'a>,
    how: Comparison,
    a: Value<'a>,
    b: Value<'a>,
) -> Outcome<bool> {
    match how {
        Comparison::Equal => equal(cx, a, b, 0),
        Comparison::NotEqual => equal(cx, a, b, 0).map(|same| !same),
        Comparison::In => contains(cx, b, a),
        Comparison::NotIn => contains(cx, b, a).map(|found| !found),
        Comparison::Less => Ok(order(cx, a, b, 0)?.is_some_and(Ordering::is_lt)),
        Comparison::LessOrEqual => Ok(order(cx, a, b, 0)?.is_some_and(Ordering::is_le)),
        Comparison::Greater => Ok(order(cx, a, b, 0)?.is_some_and(Ordering::is_gt)),
        Comparison::GreaterOrEqual => Ok(order(cx, a, b, 0)?.is_some_and(Ordering::is_ge)),
    }
}

pub(crate) fn is_number(value: Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Int(_) | Value::BigInt(_) | Value::Float(_))
}

/// A number as a float, if that loses nothing.
pub(crate) fn exact_float(number: Value) -> Outcome<f64> {
    match (number, number.as_int()) {
        (Value::Float(x), _) => Ok(x),
        (_, Some(x)) if x.unsigned_abs() <= 1 << 53 => Ok(x as f64),
        _ => Err(Fault::Unsupported("a large integer as a float")),
    }
}

fn order_numbers(a: Value, b: Value) -> Outcome<Option<Ordering>> {
    let sign =
        |digits: &str| if digits.starts_with('-') { Ordering::Less } else { Ordering::Greater };
    Ok(match (a, a.as_int(), b, b.as_int()) {
        (_, Some(x), _, Some(y)) => Some(x.cmp(&y)),
        (Value::BigInt(x), _, _, Some(_)) => Some(sign(x)),
        (_, Some(_), Value::BigInt(y), _) => Some(sign(y).reverse()),
        (Value::BigInt(x), _, Value::BigInt(y), _) if x == y => Some(Ordering::Equal),
        (Value::BigInt(_), ..) | (_, _, Value::BigInt(_), _) => return Err(HUGE_INTEGER),
        _ => exact_float(a)?.partial_cmp(&exact_float(b)?),
    })
}

#[inline]
pub(crate) fn equal<'a>(
    cx: &Context<'a>,
    a: Value<'a>,
    b: Value<'a>,
    depth: usize,
) -> Outcome<bool> {
    match (a.as_str(), b.as_str()) {
        (Some(x), Some(y)) => Ok(x.len() == y.len() && cx.text(x) == cx.text(y)),
        (None, None) => equal_others(cx, a, b, depth),
        _ => Ok(false),
    }
}

fn equal_others<'a>(cx: &Context<'a>, a: Value<'a>, b: Value<'a>, depth: usize) -> Outcome<bool> {
    use Value::*;
    cx.spend(1)?;
    match (a, b) {
        (Float(x), Float(y)) if depth > 0 && x.is_nan() && y.is_nan() => Err(NAN),
        _ if is_number(a) && is_number(b) => Ok(order_numbers(a, b)?.is_some_and(Ordering::is_eq)),
        (Undefined, Undefined) | (None, None) => Ok(true),
        (Seq(x, _), Seq(y, _)) if !x.has_indices() && !y.has_indices() => Err(OBJECTS),
        (Seq(x, xs), Seq(y, ys)) => {
            Ok(x == y && xs.len() == ys.len() && difference(cx, xs, ys, depth)?.is_none())
        }
        (Dict(xs), Dict(ys)) if xs.len() == ys.len() => {
            for &(key, x) in xs {
                match position(cx, ys, key, deeper(depth)?)? {
                    Some(at) if equal(cx, x, ys[at].1, deeper(depth)?)? => {}
                    _ => return Ok(false),
                }
            }
            Ok(true)
        }
        (Namespace(x), Namespace(y)) => Ok(std::ptr::eq(x, y)),
        (Generator(_), Generator(_)) | (Method(_), Method(_)) | (Function(_), Function(_)) => {
            Err(OBJECTS)
        }
        (Macro(_), Macro(_)) | (Loop(_), Loop(_)) => Err(OBJECTS),
        _ => Ok(false),
    }
}

/// The first two items that differ.
fn difference<'a>(
    cx: &Context<'a>,
    xs: &[Value<'a>],
    ys: &[Value<'a>],
    depth: usize,
) -> Outcome<Option<[Value<'a>; 2]>> {
    for (&x, &y) in xs.iter().zip(ys) {
        cx.spend(1)?;
        if !equal(cx, x, y, deeper(depth)?)? {
            return Ok(Some([x, y]));
        }
    }
    Ok(None)
}

/// It is `None` for a NaN.
fn order<'a>(
    cx: &Context<'a>,
    a: Value<'a>,
    b: Value<'a>,
    depth: usize,
) -> Outcome<Option<Ordering>> {
    match (a, b) {
        _ if is_number(a) && is_number(b) => order_numbers(a, b),
        (Value::Str(x) | Value::Markup(x), Value::Str(y) | Value::Markup(y)) => {
            Ok(Some(cx.text(x).cmp(cx.text(y))))
        }
        (Value::Seq(x @ (Kind::List | Kind::Tuple), xs), Value::Seq(y, ys)) if x == y => {
            match difference(cx, xs, ys, depth)? {
                Some([x, y]) => order(cx, x, y, deeper(depth)?),
                None => Ok(Some(xs.len().cmp(&ys.len()))),
            }
        }
        (Value::Seq(x, _), Value::Seq(y, _)) if !x.has_indices() && !y.has_indices() => {
            Err(OBJECTS)
        }
        _ => Err(Fault::Error),
    }
}

pub(crate) fn less<'a>(cx: &Context<'a>, a: Value<'a>, b: Value<'a>) -> Outcome<bool> {
    cx.spend(1)?;
    order(cx, a, b, 0)?.map(Ordering::is_lt).ok_or(NAN)
}

fn contains<'a>(cx: &Context<'a>, container: Value<'a>, item: Value<'a>) -> Outcome<bool> {
    match container {
        Value::Str(text) | Value::Markup(text) => {
            let wanted = cx.text(item.as_str().ok_or(Fault::Error)?);
            Ok(cx.text(text).contains(wanted))
        }
        Value::Dict(pairs) => Ok(lookup(cx, pairs, item)?.is_some()),
        Value::Seq(Kind::Items, _) => Err(OBJECTS),
        _ => {
            if let Value::Seq(Kind::Keys, _) = container {
                hashable(cx, item, 0)?;
            }
            Ok(index_of(cx, sequences::some_items(cx, container)?, item)?.is_some())
        }
    }
}

pub(crate) fn index_of<'a>(
    cx: &Context<'a>,
    items: &[Value<'a>],
    wanted: Value<'a>,
) -> Outcome<Option<usize>> {
    for (index, &item) in items.iter().enumerate() {
        cx.spend(1)?;
        if equal(cx, item, wanted, 1)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Fails as Python does for what cannot be a key.
pub(crate) fn hashable<'a>(cx: &Context<'a>, key: Value<'a>, depth: usize) -> Outcome<()> {
    cx.spend(1)?;
    match key {
        Value::Seq(Kind::Tuple, items) => {
            items.iter().try_for_each(|&item| hashable(cx, item, deeper(depth)?))
        }
        Value::Seq(Kind::List | Kind::Keys | Kind::Items, _) | Value::Dict(_) => Err(Fault::Error),
        _ => Ok(()),
    }
}

type Pair<'a> = (Value<'a>, Value<'a>);

fn position<'a>(
    cx: &Context<'a>,
    pairs: &[Pair<'a>],
    key: Value<'a>,
    depth: usize,
) -> Outcome<Option<usize>> {
    cx.spend(pairs.len())?;
    for (index, pair) in pairs.iter().enumerate() {
        if equal(cx, pair.0, key, depth)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

#[inline]
pub(crate) fn lookup_name<'a>(
    cx: &Context<'a>,
    pairs: &[Pair<'a>],
    name: &str,
) -> Option<Value<'a>> {
    cx.note(pairs.len() / 4);
    let is_it = |key: Value<'a>| {
        key.as_str().is_some_and(|key| key.len() == name.len() && cx.text(key) == name)
    };
    pairs.iter().find(|pair| is_it(pair.0)).map(|pair| pair.1)
}

pub(crate) fn lookup<'a>(
    cx: &Context<'a>,
    pairs: &[Pair<'a>],
    key: Value<'a>,
) -> Outcome<Option<Value<'a>>> {
    if let Some(name) = key.as_str() {
        return Ok(lookup_name(cx, pairs, cx.text(name)));
    }
    hashable(cx, key, 0)?;
    Ok(position(cx, pairs, key, 1)?.map(|at| pairs[at].1))
}

/// A key that comes again keeps its first place, and takes its last value.
pub(crate) fn dict<'a>(
    cx: &Context<'a>,
    given: impl Iterator<Item = Pair<'a>>,
) -> Outcome<Value<'a>> {
    let mut pairs = Vec::new();
    for (key, value) in given {
        hashable(cx, key, 0)?;
        match position(cx, &pairs, key, 1)? {
            Some(at) => pairs[at].1 = value,
            None => pairs.push((key, value)),
        }
    }
    Ok(Value::Dict(cx.keep(&pairs)))
}

/// Sorts (key, item) pairs stably. The standard library's sort cannot stop at a failed comparison.
pub(crate) fn sorted<'a, T: Copy>(
    cx: &Context<'a>,
    mut keyed: Vec<(Value<'a>, T)>,
    reverse: bool,
) -> Outcome<Vec<T>> {
    let mut width = 1;
    while width < keyed.len() {
        let mut merged = Vec::with_capacity(keyed.len());
        for chunk in keyed.chunks(2 * width) {
            let (mut left, mut right) = chunk.split_at(width.min(chunk.len()));
            while let ([x, ..], [y, ..]) = (left, right) {
                let overtakes = if reverse { less(cx, x.0, y.0)? } else { less(cx, y.0, x.0)? };
                let side = if overtakes { &mut right } else { &mut left };
                merged.extend(side.split_off_first());
            }
            merged.extend(left.iter().chain(right));
        }
        (keyed, width) = (merged, 2 * width);
    }
    Ok(keyed.into_iter().map(|(_, item)| item).collect())
}
