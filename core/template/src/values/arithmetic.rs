//! Python's arithmetic operators, and the filters that give numbers.

use super::compare::{exact_float, is_number};
use super::context::Context;
use super::{Fault, HUGE_INTEGER, Kind, ODD_ARGUMENT, Outcome, Value, format, print, unicode};
use crate::data::Text;
use crate::syntax::Operator;

// Jinja folds constants, and writes an infinite one as the unknown name `inf`.
const NOT_FINITE: Fault = Fault::Unsupported("a result that is not a finite number");

#[inline]
pub(crate) fn apply<'a>(
    cx: &Context<'a>,
    operator: Operator,
    a: Value<'a>,
    b: Value<'a>,
) -> Outcome<Value<'a>> {
    match (operator, a, b) {
        (Operator::Add, Value::Str(x), Value::Str(y)) => cx.concat(x, y).map(Value::Str),
        (_, Value::Int(x), Value::Int(y)) => integers(cx, operator, x, y),
        _ => others(cx, operator, a, b),
    }
}

fn others<'a>(
    cx: &Context<'a>,
    operator: Operator,
    a: Value<'a>,
    b: Value<'a>,
) -> Outcome<Value<'a>> {
    use {Operator::*, Value::*};
    match (operator, a, b) {
        (Modulo, Str(_) | Markup(_), _) => format::percent(cx, a, b),
        (_, BigInt(_), _) | (_, _, BigInt(_)) => Err(HUGE_INTEGER),
        _ if is_number(a) && is_number(b) => match a.as_int().zip(b.as_int()) {
            Some((x, y)) => integers(cx, operator, x, y),
            _ => floats(operator, exact_float(a)?, exact_float(b)?),
        },
        (Add, Str(_) | Markup(_), Str(_) | Markup(_)) => {
            cx.concat(print::escape(cx, a)?, print::escape(cx, b)?).map(Markup)
        }
        (Add, Seq(x @ (Kind::List | Kind::Tuple), xs), Seq(y, ys)) if x == y => {
            cx.allow_items(xs.len() + ys.len())?;
            let at = |index: usize| xs.get(index).copied().unwrap_or_else(|| ys[index - xs.len()]);
            Ok(Seq(x, cx.arena.alloc_slice_fill_with(xs.len() + ys.len(), at)))
        }
        (Multiply, _, Int(_) | Bool(_)) => repeat(cx, a, b),
        (Multiply, Int(_) | Bool(_), _) => repeat(cx, b, a),
        (Subtract, Seq(Kind::Keys | Kind::Items, _), _)
        | (Subtract, _, Seq(Kind::Keys | Kind::Items, _)) => {
            Err(Fault::Unsupported("a difference of sets"))
        }
        _ => Err(Fault::Error),
    }
}

fn repeat<'a>(cx: &Context<'a>, what: Value<'a>, times: Value<'a>) -> Outcome<Value<'a>> {
    let times = times.as_int().unwrap_or(0).max(0) as usize;
    match what {
        Value::Str(text) | Value::Markup(text) => {
            let (flat, mut out) = (cx.flat(text), Text::default());
            let size = flat.text.chars().count().saturating_mul(times);
            cx.allow(size)?;
            cx.spend(times.min(size))?;
            (0..times.min(size)).for_each(|_| out.push_flat(flat));
            Ok(what.alike(cx.string(&out)?))
        }
        Value::Seq(kind @ (Kind::List | Kind::Tuple), items) => {
            let size = items.len().saturating_mul(times);
            cx.allow_items(size)?;
            Ok(Value::Seq(kind, cx.arena.alloc_slice_fill_with(size, |i| items[i % items.len()])))
        }
        _ => Err(Fault::Error),
    }
}

fn integers<'a>(cx: &Context<'a>, operator: Operator, x: i64, y: i64) -> Outcome<Value<'a>> {
    // Python's division rounds down, and Rust's towards zero.
    let rounded_up = |rest: i64| rest != 0 && (rest < 0) != (y < 0);
    let result = match operator {
        Operator::Add => x.checked_add(y),
        Operator::Subtract => x.checked_sub(y),
        Operator::Multiply => x.checked_mul(y),
        Operator::Divide | Operator::FloorDivide | Operator::Modulo if y == 0 => {
            return Err(Fault::Error);
        }
        Operator::Divide => {
            return floats(operator, exact_float(Value::Int(x))?, exact_float(Value::Int(y))?);
        }
        Operator::FloorDivide => x.checked_rem(y).map(|rest| x / y - i64::from(rounded_up(rest))),
        Operator::Modulo => {
            x.checked_rem(y).map(|rest| if rounded_up(rest) { rest + y } else { rest })
        }
        // Jinja writes the constant in `(-2) ** n` without its brackets, which changes the result.
        Operator::Power if x < 0 || y < 0 => {
            return Err(Fault::Unsupported("a negative number in a power"));
        }
        Operator::Power => {
            let bits = (i64::BITS - x.leading_zeros()) as usize;
            cx.allow((100 * bits).saturating_mul(y as usize))?;
            u32::try_from(y).ok().and_then(|y| x.checked_pow(y))
        }
    };
    result.map(Value::Int).ok_or(HUGE_INTEGER)
}

fn floats<'a>(operator: Operator, x: f64, y: f64) -> Outcome<Value<'a>> {
    finite(match operator {
        Operator::Add => x + y,
        Operator::Subtract => x - y,
        Operator::Multiply => x * y,
        Operator::Power => return Err(Fault::Unsupported("a power of floats")),
        _ if y == 0.0 => return Err(Fault::Error),
        Operator::Divide => x / y,
        Operator::FloorDivide => divmod(x, y).0,
        Operator::Modulo => divmod(x, y).1,
    })
}

/// The quotient is that of what is left once the remainder is taken away, as in CPython.
fn divmod(x: f64, y: f64) -> (f64, f64) {
    let mut rest = x % y;
    let mut quotient = (x - rest) / y;
    if rest == 0.0 {
        rest = 0f64.copysign(y);
    } else if (y < 0.0) != (rest < 0.0) {
        (quotient, rest) = (quotient - 1.0, rest + y);
    }
    match quotient.floor() {
        _ if quotient == 0.0 => (0f64.copysign(x / y), rest),
        floor if quotient - floor > 0.5 => (floor + 1.0, rest),
        floor => (floor, rest),
    }
}

fn finite<'a>(number: f64) -> Outcome<Value<'a>> {
    number.is_finite().then_some(Value::Float(number)).ok_or(NOT_FINITE)
}

/// `-x`, `+x` or `abs(x)`, as two functions for the two kinds of number.
pub(crate) fn unary<'a>(
    value: Value,
    int: fn(i64) -> Option<i64>,
    float: fn(f64) -> f64,
) -> Outcome<Value<'a>> {
    match (value, value.as_int()) {
        (_, Some(x)) => int(x).map(Value::Int).ok_or(HUGE_INTEGER),
        (Value::Float(x), _) => Ok(Value::Float(float(x))),
        (Value::BigInt(_), _) => Err(HUGE_INTEGER),
        _ => Err(Fault::Error),
    }
}

/// A string for `int` or `float` to read, without its white space.
fn numeral(text: &str) -> Outcome<&str> {
    let text = text.trim_matches(char::is_whitespace);
    let odd = |c: char| c == '_' || (!c.is_ascii() && unicode::is_digit(c) != Ok(false));
    match text.contains(odd)
        && !text.contains(|c: char| c.is_ascii_alphabetic() && !"eE".contains(c))
    {
        true => Err(Fault::Unsupported("a number with underscores or other digits than ASCII's")),
        false => Ok(text),
    }
}

/// Python's `float(value)`, or `None` where that raises what Jinja's filter catches.
pub(crate) fn to_float<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<Option<Value<'a>>> {
    match value {
        Value::Undefined => Err(Fault::Error),
        Value::Float(_) => Ok(Some(value)),
        Value::Str(text) | Value::Markup(text) => {
            numeral(cx.text(text))?.parse().ok().map(finite).transpose()
        }
        _ if is_number(value) => Ok(Some(Value::Float(exact_float(value)?))),
        _ => Ok(None),
    }
}

/// The same for the `int` filter, which also reads "1.5".
pub(crate) fn to_int<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<Option<Value<'a>>> {
    let exact = match value {
        Value::BigInt(_) => return Ok(Some(value)),
        Value::Str(text) | Value::Markup(text) => numeral(cx.text(text))?.parse().ok(),
        _ => value.as_int(),
    };
    if exact.is_some() {
        return Ok(exact.map(Value::Int));
    }
    match to_float(cx, value)? {
        Some(Value::Float(x)) if x.abs() < 9e18 => Ok(Some(Value::Int(x as i64))),
        Some(_) => Err(HUGE_INTEGER),
        None => Ok(None),
    }
}

pub(crate) fn round<'a>(value: Value, places: i64, method: &str) -> Outcome<Value<'a>> {
    if !is_number(value) || !(0..=15).contains(&places) {
        return Err(ODD_ARGUMENT);
    }
    let (x, scale) = (exact_float(value)?, 10i64.pow(places as u32) as f64);
    match (method, value.as_int()) {
        ("common", Some(whole)) => Ok(Value::Int(whole)),
        ("common", None) => finite(format!("{x:.*}", places as usize).parse().unwrap_or(f64::NAN)),
        _ if (x * scale).abs() > 9e15 => Err(HUGE_INTEGER),
        // Python rounds to an integer here, and that has no negative zero.
        ("ceil", _) => finite(((x * scale).ceil() + 0.0) / scale),
        ("floor", _) => finite(((x * scale).floor() + 0.0) / scale),
        _ => Err(Fault::Error),
    }
}
