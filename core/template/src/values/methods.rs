//! The methods of strings, lists and dicts.

use memchr::memmem;

use super::context::Context;
use super::strings::{Flat, Str};
use super::unicode::{self, Case, is_space};
use super::{Arguments, Fault, Kind, ODD_ARGUMENT, Outcome, Value};
use super::{compare, format, given, integer, print, sequences, strict_flag};
use crate::data::{REPLACED, Text};

const LACKING: Fault = Fault::Unsupported("a rare method");

/// The methods of `str` that are not here.
#[rustfmt::skip]
pub(crate) fn is_lacking(name: &str) -> bool {
    matches!(name, "casefold" | "encode" | "expandtabs" | "format_map" | "isdecimal" | "isidentifier"
        | "isnumeric" | "isprintable" | "istitle" | "maketrans" | "swapcase" | "translate" | "zfill")
}

#[rustfmt::skip]
pub(crate) fn on_str(name: &str) -> bool {
    matches!(name, "startswith" | "endswith" | "split" | "rsplit" | "splitlines" | "strip" | "lstrip"
        | "rstrip" | "replace" | "join" | "format" | "upper" | "lower" | "capitalize" | "title" | "find"
        | "rfind" | "index" | "rindex" | "count" | "partition" | "rpartition" | "removeprefix"
        | "removesuffix" | "ljust" | "rjust" | "center" | "isalnum" | "isalpha" | "isascii" | "isdigit"
        | "islower" | "isupper" | "isspace") || is_lacking(name)
}

#[inline]
#[rustfmt::skip]
pub(crate) fn on_dict(name: &str) -> bool {
    matches!(name, "get" | "items" | "keys" | "values" | "copy" | "fromkeys" | "clear" | "pop"
        | "popitem" | "setdefault" | "update")
}

#[rustfmt::skip]
pub(crate) fn on_number(name: &str) -> bool {
    matches!(name, "real" | "imag" | "numerator" | "denominator" | "conjugate" | "bit_length"
        | "bit_count" | "to_bytes" | "from_bytes" | "as_integer_ratio" | "is_integer" | "hex"
        | "fromhex" | "from_number")
}

pub(crate) fn call<'a>(
    cx: &Context<'a>,
    object: Value<'a>,
    name: &str,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    if let Some(text) = object.as_str() {
        return call_on_text(cx, object, text, name, arguments);
    }
    let column = |kind, pick: fn(&(Value<'a>, Value<'a>)) -> Value<'a>, pairs: &[_]| {
        cx.spend(pairs.len())?;
        Ok(Value::Seq(kind, cx.arena.alloc_slice_fill_iter(pairs.iter().map(pick))))
    };
    match (object, name, arguments.bind(cx, ["", "", ""])?) {
        (Value::Dict(pairs), "get", [Some(key), default, None]) => {
            Ok(compare::lookup(cx, pairs, key)?.or(default).unwrap_or(Value::None))
        }
        (Value::Dict(pairs), "items", [None, ..]) => {
            Ok(Value::Seq(Kind::Items, sequences::pairs(cx, pairs)))
        }
        (Value::Dict(pairs), "keys", [None, ..]) => column(Kind::Keys, |pair| pair.0, pairs),
        (Value::Dict(pairs), "values", [None, ..]) => column(Kind::Values, |pair| pair.1, pairs),
        (_, "copy", [None, ..]) => Ok(object),
        (Value::Seq(_, items), "index", [Some(item), None, _]) => {
            Ok(Value::Int(compare::index_of(cx, items, item)?.ok_or(Fault::Error)? as i64))
        }
        (Value::Seq(_, items), "count", [Some(item), None, _]) => {
            let found = items
                .chunks(1)
                .map(|one| Ok(i64::from(compare::index_of(cx, one, item)?.is_some())));
            found.sum::<Outcome<i64>>().map(Value::Int)
        }
        (_, "index" | "fromkeys", _) => Err(LACKING),
        _ => Err(Fault::Error),
    }
}

fn string(argument: Option<Value>) -> Outcome<Str> {
    argument.and_then(Value::as_str).ok_or(Fault::Error)
}

fn call_on_text<'a>(
    cx: &Context<'a>,
    object: Value<'a>,
    text: Str<'a>,
    name: &str,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let flat = cx.flat(text);
    let part = |flat| object.alike(cx.part(flat));
    let only = || Ok(arguments.bind(cx, [""])?[0]);
    let recase = |case| {
        arguments.bind(cx, []).and_then(|[]| Ok(object.alike(unicode::recase(cx, flat, case)?)))
    };
    let ask = |answer: Outcome<bool>| arguments.bind(cx, []).and(answer).map(Value::Bool);
    let all = |test: fn(char) -> Outcome<bool>| {
        let other = flat.text.chars().map(test).find(|answer| *answer != Ok(true));
        ask(other.unwrap_or(Ok(!flat.text.is_empty())))
    };
    // What goes into a safe string is escaped.
    let inserted = |value: Option<Value<'a>>| match object {
        Value::Markup(_) => print::escape(cx, value.ok_or(Fault::Error)?),
        _ => string(value),
    };
    match name {
        "startswith" | "endswith" => {
            let [wanted, start, stop] = arguments.bind(cx, ["", "", ""])?;
            let (window, _) = window(flat.text, start, stop)?;
            let options = match &wanted {
                Some(Value::Seq(Kind::Tuple, options)) => options,
                one => std::slice::from_ref(one.as_ref().ok_or(Fault::Error)?),
            };
            for &option in options {
                cx.spend(1)?;
                let option = cx.text(string(Some(option))?);
                if if name == "endswith" {
                    window.ends_with(option)
                } else {
                    window.starts_with(option)
                } {
                    return Ok(Value::Bool(true));
                }
            }
            Ok(Value::Bool(false))
        }
        "strip" | "lstrip" | "rstrip" => {
            Ok(object.alike(strip(cx, text, only()?, name != "rstrip", name != "lstrip")?))
        }
        "split" | "rsplit" => {
            let [separator, most] = arguments.bind(cx, ["sep", "maxsplit"])?;
            let separator =
                given(separator).map(|x| string(Some(x))).transpose()?.map(|x| cx.text(x));
            let most = usize::try_from(integer(most, -1)?).unwrap_or(usize::MAX);
            let spans = split(flat.text, separator, most, name == "rsplit")?;
            cx.allow_items(spans.len())?;
            let (mut rest, mut at) = (flat, 0);
            let parts = spans.into_iter().map(|(start, end)| {
                rest.take(start - at);
                at = end;
                part(rest.take(end - start))
            });
            Ok(Value::Seq(Kind::List, cx.arena.alloc_slice_fill_iter(parts)))
        }
        "splitlines" => {
            let keep_ends = strict_flag(arguments.bind(cx, ["keepends"])?[0])?;
            let lines = lines(flat).map(|(line, end)| match keep_ends {
                true => cx.concat(cx.part(line), cx.part(end)).map(|line| object.alike(line)),
                false => cx.spend(1).map(|()| part(line)),
            });
            Ok(cx.list(&lines.collect::<Outcome<Vec<_>>>()?))
        }
        "partition" | "rpartition" => {
            let (separator, len) = (string(only()?)?, flat.text.len());
            let (start, end) = match (cx.text(separator), name) {
                ("", _) => return Err(Fault::Error),
                (wanted, "partition") => {
                    flat.text.find(wanted).map_or((len, len), |at| (at, at + wanted.len()))
                }
                (wanted, _) => flat.text.rfind(wanted).map_or((0, 0), |at| (at, at + wanted.len())),
            };
            // Python hands back the very separator that it was given.
            if start < end && matches!((object, only()?), (Value::Str(_), Some(Value::Markup(_)))) {
                return Err(ODD_ARGUMENT);
            }
            Ok(cx.tuple(&[0..start, start..end, end..len].map(|bytes| part(flat.slice(bytes)))))
        }
        "removeprefix" | "removesuffix" => {
            let (affix, len) = (cx.text(string(only()?)?), flat.text.len());
            Ok(part(match name {
                "removeprefix" if flat.text.starts_with(affix) => flat.slice(affix.len()..len),
                "removesuffix" if flat.text.ends_with(affix) => flat.slice(0..len - affix.len()),
                _ => flat,
            }))
        }
        "replace" => {
            let [old, new, count] = arguments.bind(cx, ["", "", ""])?;
            Ok(object.alike(replace(cx, text, string(old)?, inserted(new)?, integer(count, -1)?)?))
        }
        "join" => {
            let items = sequences::items(cx, only()?.ok_or(Fault::Error)?)?;
            Ok(object.alike(joined(cx, text, items.iter().map(|&item| inserted(Some(item))))?))
        }
        "find" | "rfind" | "index" | "rindex" | "count" => {
            let [wanted, start, stop] = arguments.bind(cx, ["", "", ""])?;
            let (wanted, (window, skipped)) =
                (cx.text(string(wanted)?), window(flat.text, start, stop)?);
            let found = match name {
                "count" => return Ok(Value::Int(window.matches(wanted).count() as i64)),
                "find" | "index" => window.find(wanted),
                _ => window.rfind(wanted),
            };
            match found {
                Some(at) => Ok(Value::Int((skipped + window[..at].chars().count()) as i64)),
                None if name.ends_with("find") => Ok(Value::Int(-1)),
                None => Err(Fault::Error),
            }
        }
        "ljust" | "rjust" | "center" => {
            let [width, fill] = arguments.bind(cx, ["", ""])?;
            let width = integer(Some(width.ok_or(Fault::Error)?), 0)?.max(0) as usize;
            let fill =
                fill.map_or(Ok(Flat::literal(" ")), |fill| Ok(cx.flat(inserted(Some(fill))?)))?;
            if fill.text.chars().count() != 1 {
                return Err(Fault::Error);
            }
            let spare = width.saturating_sub(flat.text.chars().count());
            let left = match name {
                "ljust" => 0,
                "rjust" => spare,
                _ => spare / 2 + (spare & width & 1),
            };
            Ok(object.alike(format::padded(cx, text, fill, left, spare - left)?))
        }
        "format" if matches!(object, Value::Str(_)) => {
            format::braces(cx, flat, arguments).map(Value::Str)
        }
        "upper" => recase(Case::Upper),
        "lower" => recase(Case::Lower),
        "capitalize" => recase(Case::Capitalize),
        "title" => recase(Case::Title),
        "isupper" | "islower" => ask(unicode::has_one_case(flat.text, name == "isupper")),
        "isascii" => ask(Ok(flat.text.is_ascii())),
        "isspace" => all(|c| Ok(is_space(c))),
        "isdigit" => all(unicode::is_digit),
        "isalpha" => all(unicode::is_alpha),
        "isalnum" => all(unicode::is_alphanumeric),
        _ => Err(LACKING),
    }
}

/// The text between a method's optional start and stop, and how many characters come before it.
fn window<'a>(
    text: &'a str,
    start: Option<Value<'a>>,
    stop: Option<Value<'a>>,
) -> Outcome<(&'a str, usize)> {
    if start.is_none() {
        return Ok((text, 0));
    }
    let len = text.chars().count() as i64;
    let place = |bound, default| {
        integer(given(bound), default).map(|at| if at < 0 { (at + len).max(0) } else { at })
    };
    let (start, stop) = (place(start, 0)?, place(stop, len)?.min(len));
    if start > stop {
        return Err(Fault::Unsupported("a search that starts after its end"));
    }
    let byte = |index| text.char_indices().nth(index as usize).map_or(text.len(), |(at, _)| at);
    Ok((&text[byte(start)..byte(stop)], start as usize))
}

pub(crate) fn strip<'a>(
    cx: &Context<'a>,
    text: Str<'a>,
    chars: Option<Value<'a>>,
    left: bool,
    right: bool,
) -> Outcome<Str<'a>> {
    let flat = cx.flat(text);
    let chars =
        given(chars).map(|chars| string(Some(chars))).transpose()?.map(|chars| cx.text(chars));
    cx.spend(chars.map_or(0, |chars| chars.len() / 32 * flat.text.len()))?;
    let strips = |c: char| chars.map_or_else(|| is_space(c), |chars| chars.contains(c));
    let end = if right { flat.text.trim_end_matches(strips).len() } else { flat.text.len() };
    let start = if left { end - flat.text[..end].trim_start_matches(strips).len() } else { 0 };
    Ok(if end - start == text.len() { text } else { cx.part(flat.slice(start..end)) })
}

/// Where the parts start and end, in bytes and from left to right.
fn split(
    text: &str,
    separator: Option<&str>,
    most: usize,
    from_right: bool,
) -> Outcome<Vec<(usize, usize)>> {
    let span = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        (start, start + part.len())
    };
    let mut spans: Vec<_> = match separator {
        Some("") => return Err(Fault::Error),
        Some(separator) if from_right => {
            text.rsplitn(most.saturating_add(1), separator).map(span).collect()
        }
        Some(separator) => text.splitn(most.saturating_add(1), separator).map(span).collect(),
        None => {
            let mut words: Vec<_> =
                text.split(is_space).filter(|word| !word.is_empty()).map(span).collect();
            if from_right {
                words.reverse();
            }
            // The part that is not split any more keeps the white space at its far end.
            if let Some(rest) = words.get_mut(most) {
                *rest = if from_right { (0, rest.1) } else { (rest.0, text.len()) };
                words.truncate(most + 1);
            }
            words
        }
    };
    if from_right {
        spans.reverse();
    }
    Ok(spans)
}

/// Each line and its end.
pub(crate) fn lines(mut rest: Flat) -> impl Iterator<Item = (Flat, Flat)> {
    std::iter::from_fn(move || {
        if rest.text.is_empty() {
            return None;
        }
        let line = rest.take(rest.text.find(unicode::ends_line).unwrap_or(rest.text.len()));
        let end = if rest.text.starts_with("\r\n") {
            2
        } else {
            rest.text.chars().next().map_or(0, char::len_utf8)
        };
        Some((line, rest.take(end)))
    })
}

pub(crate) fn replace<'a>(
    cx: &Context<'a>,
    text: Str<'a>,
    old: Str<'a>,
    new: Str<'a>,
    count: i64,
) -> Outcome<Str<'a>> {
    let (flat, old, new) = (cx.flat(text), cx.text(old), cx.flat(new));
    let (mut out, mut rest, mut done) = (Text::default(), flat, None);
    let places =
        memmem::find_iter(flat.text.as_bytes(), old).filter(|&at| flat.text.is_char_boundary(at));
    for at in places.take(usize::try_from(count).unwrap_or(usize::MAX)) {
        cx.allow_bytes(out.text.len())?;
        out.push_flat(rest.take(at - done.unwrap_or(0)));
        push_replacement(&mut out, rest.take(old.len()), new);
        done = Some(at + old.len());
    }
    if done.is_none() {
        return Ok(text);
    }
    out.push_flat(rest);
    cx.string(&out)
}

/// The first character of `new` stands for the first of `old`, and the rest for its last. Characters
/// that come from data keep their own origin.
fn push_replacement(out: &mut Text, old: Flat, mut new: Flat) {
    let mut origins = old.stretches().map(|(_, origin)| origin);
    let first = origins.next().unwrap_or(0);
    let last = origins.last().unwrap_or(first);
    let start = new.take(new.text.chars().next().map_or(0, char::len_utf8));
    for (part, replaced) in [(start, first), (new, last)] {
        for (text, own) in part.stretches() {
            out.push(text, if own == 0 && replaced != 0 { replaced | REPLACED } else { own });
        }
    }
}

pub(crate) fn joined<'a>(
    cx: &Context<'a>,
    between: Str<'a>,
    texts: impl Iterator<Item = Outcome<Str<'a>>>,
) -> Outcome<Str<'a>> {
    let mut all = Str::EMPTY;
    for (index, text) in texts.enumerate() {
        cx.spend(1)?;
        if index > 0 {
            all = cx.concat(all, between)?;
        }
        all = cx.concat(all, text?)?;
    }
    Ok(all)
}
