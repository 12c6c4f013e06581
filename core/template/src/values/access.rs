//! `a.b`, `a[b]` and `a[b:c]`, as Jinja's immutable sandbox does them.

use super::context::Context;
use super::strings::Str;
use super::{Fault, HUGE_INTEGER, Kind, Outcome, Value, compare, methods};
use crate::data::Text;

const OBJECT: Fault = Fault::Unsupported("an attribute of an object that is not data");

/// Whether `dict.name` is simply the dict's item, if it has one.
#[inline]
pub(crate) fn is_field(name: &str) -> bool {
    !methods::on_dict(name) && !name.starts_with("__")
}

/// `object.name` looks for Python's attribute first, so `schema.items` is a method and not the key.
#[inline]
pub(crate) fn attribute<'a>(
    cx: &Context<'a>,
    object: Value<'a>,
    name: &'a str,
) -> Outcome<Value<'a>> {
    match object {
        Value::Dict(pairs) if !methods::on_dict(name) => {
            match compare::lookup_name(cx, pairs, name) {
                Some(_) if name.starts_with("__") => {
                    Err(Fault::Unsupported("an attribute that starts with __"))
                }
                found => Ok(found.unwrap_or(Value::Undefined)),
            }
        }
        _ => own_attribute(cx, object, name),
    }
}

/// The sandbox hides private attributes, and the methods that change a list or dict.
fn own_attribute<'a>(cx: &Context<'a>, object: Value<'a>, name: &'a str) -> Outcome<Value<'a>> {
    let is_method = match object {
        Value::Undefined if name.starts_with('_') => return Err(OBJECT),
        Value::Undefined => return Err(Fault::Error),
        Value::None | Value::Method(_) => false,
        Value::Str(_) => methods::on_str(name),
        Value::Markup(_) => {
            methods::on_str(name) || matches!(name, "escape" | "unescape" | "striptags")
        }
        Value::Dict(_) => matches!(name, "get" | "items" | "keys" | "values" | "copy" | "fromkeys"),
        Value::Seq(Kind::List, _) => matches!(name, "index" | "count" | "copy"),
        Value::Seq(Kind::Tuple, _) => matches!(name, "index" | "count"),
        _ if compare::is_number(object) && !methods::on_number(name) => false,
        _ => return Err(OBJECT),
    };
    Ok(if is_method { Value::Method(cx.arena.alloc((object, name))) } else { Value::Undefined })
}

/// `object[key]` looks for the item first, and then for an attribute.
#[inline]
pub(crate) fn item<'a>(cx: &Context<'a>, object: Value<'a>, key: Value<'a>) -> Outcome<Value<'a>> {
    if let (Value::Dict(pairs), Some(name)) = (object, key.as_str())
        && let Some(found) = compare::lookup_name(cx, pairs, cx.text(name))
    {
        return Ok(found);
    }
    other_item(cx, object, key)
}

fn other_item<'a>(cx: &Context<'a>, object: Value<'a>, key: Value<'a>) -> Outcome<Value<'a>> {
    let found = match (object, key, key.as_int()) {
        (Value::Undefined, ..) => return Err(Fault::Error),
        (_, Value::Str(name) | Value::Markup(name), _) => {
            return own_attribute(cx, object, cx.text(name));
        }
        (Value::Dict(pairs), ..) => match compare::lookup(cx, pairs, key) {
            Err(Fault::Error) => None,
            found => found?,
        },
        (Value::Seq(kind, items), _, Some(index)) if kind.has_indices() => {
            let index = if index < 0 { index + items.len() as i64 } else { index };
            usize::try_from(index).ok().and_then(|index| items.get(index).copied())
        }
        (Value::Str(text) | Value::Markup(text), _, Some(index)) => {
            let flat = cx.flat(text);
            let found = match index < 0 {
                true => flat.text.char_indices().nth_back(!index as usize),
                false => flat.text.char_indices().nth(index as usize),
            };
            found.map(|(at, c)| object.alike(cx.part(flat.slice(at..at + c.len_utf8()))))
        }
        (Value::Function(_), ..) => return Err(OBJECT),
        _ => None,
    };
    Ok(found.unwrap_or(Value::Undefined))
}

/// The positions that a slice takes.
struct Stride {
    first: i64,
    step: i64,
    count: usize,
}

impl Stride {
    fn new(bounds: [Option<i64>; 3], len: usize) -> Self {
        let (len, step) = (len as i64, bounds[2].unwrap_or(1));
        let (low, high) = if step < 0 { (-1, len - 1) } else { (0, len) };
        let place = |bound: i64| (if bound < 0 { bound + len } else { bound }).clamp(low, high);
        let first = bounds[0].map_or(if step < 0 { high } else { low }, place);
        let stop = bounds[1].map_or(if step < 0 { low } else { high }, place);
        let span = ((stop - first) * step.signum()).max(0) as u64;
        Stride { first, step, count: span.div_ceil(step.unsigned_abs()) as usize }
    }

    fn at(&self, index: usize) -> usize {
        (self.first + self.step * index as i64) as usize
    }
}

/// `bounds` are the start, stop and step.
pub(crate) fn slice<'a>(
    cx: &Context<'a>,
    object: Value<'a>,
    bounds: [Value<'a>; 3],
) -> Outcome<Value<'a>> {
    // Python raises an error for these, unless Jinja has folded the slice into an undefined constant.
    const ODD: Fault = Fault::Unsupported("a slice that Python refuses");
    let [start, stop, step] = bounds.map(|bound| match bound {
        Value::None => Ok(None),
        Value::BigInt(_) => Err(HUGE_INTEGER),
        _ => bound.as_int().map(Some).ok_or(ODD),
    });
    match (object, [start?, stop?, step?]) {
        (Value::Undefined, _) => Err(Fault::Error),
        (_, [.., Some(0)]) => Err(ODD),
        (Value::Str(text) | Value::Markup(text), bounds) => {
            Ok(object.alike(slice_text(cx, text, bounds)?))
        }
        (Value::Seq(kind, items), bounds) if kind.has_indices() => {
            let stride = Stride::new(bounds, items.len());
            if stride.step == 1 {
                return Ok(Value::Seq(kind, &items[stride.at(0)..][..stride.count]));
            }
            cx.spend(stride.count)?;
            Ok(Value::Seq(
                kind,
                cx.arena.alloc_slice_fill_with(stride.count, |i| items[stride.at(i)]),
            ))
        }
        _ => Err(ODD),
    }
}

pub(crate) fn slice_text<'a>(
    cx: &Context<'a>,
    text: Str<'a>,
    bounds: [Option<i64>; 3],
) -> Outcome<Str<'a>> {
    let flat = cx.flat(text);
    let len = flat.text.chars().count();
    let stride = Stride::new(bounds, len);
    if stride.step == 1 {
        let byte = |index: usize| match len == flat.text.len() {
            true => index,
            false => flat.text.char_indices().nth(index).map_or(flat.text.len(), |(at, _)| at),
        };
        return Ok(cx.part(flat.slice(byte(stride.at(0))..byte(stride.at(stride.count)))));
    }
    cx.spend(len)?;
    let (chars, mut out): (Vec<_>, _) = (flat.chars().collect(), Text::default());
    for (c, origin) in (0..stride.count).map(|index| chars[stride.at(index)]) {
        out.push_char(c, origin);
    }
    cx.string(&out)
}
