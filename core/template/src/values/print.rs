//! Python's `str` and `repr`, and HTML escaping.

use super::context::Context;
use super::strings::{Flat, Str};
use super::{Fault, Kind, Outcome, Value, deeper, unicode};
use crate::data::Text;

#[inline]
pub(crate) fn to_str<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<Str<'a>> {
    match value {
        Value::Str(text) | Value::Markup(text) => Ok(text),
        Value::Undefined => Ok(Str::EMPTY),
        _ => repr(cx, value),
    }
}

pub(crate) fn repr<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<Str<'a>> {
    let mut out = Text::default();
    write(cx, &mut out, value, 0)?;
    cx.string(&out)
}

fn write<'a>(cx: &Context<'a>, out: &mut Text, value: Value<'a>, depth: usize) -> Outcome<()> {
    cx.allow_bytes(out.text.len())?;
    match value {
        Value::Undefined => out.push("Undefined", 0),
        Value::None => out.push("None", 0),
        Value::Bool(flag) => out.push(if flag { "True" } else { "False" }, 0),
        Value::Int(number) => out.push(&number.to_string(), 0),
        Value::BigInt(digits) => out.push(digits, 0),
        Value::Float(number) => out.push(&float(number), 0),
        Value::Str(text) => quote(out, cx.flat(text))?,
        Value::Markup(text) => {
            out.push("Markup(", 0);
            quote(out, cx.flat(text))?;
            out.push(")", 0);
        }
        Value::Seq(kind, items) => {
            let (open, close) = match kind {
                Kind::List => ("[", "]"),
                Kind::Tuple => ("(", if items.len() == 1 { ",)" } else { ")" }),
                Kind::Keys => ("dict_keys([", "])"),
                Kind::Values => ("dict_values([", "])"),
                Kind::Items => ("dict_items([", "])"),
                Kind::Range => return Err(Fault::Unsupported("printing a range")),
            };
            out.push(open, 0);
            for (index, &item) in items.iter().enumerate() {
                out.push(if index > 0 { ", " } else { "" }, 0);
                write(cx, out, item, deeper(depth)?)?;
            }
            out.push(close, 0);
        }
        Value::Dict(pairs) => {
            out.push("{", 0);
            for (index, &(key, item)) in pairs.iter().enumerate() {
                out.push(if index > 0 { ", " } else { "" }, 0);
                write(cx, out, key, deeper(depth)?)?;
                out.push(": ", 0);
                write(cx, out, item, deeper(depth)?)?;
            }
            out.push("}", 0);
        }
        _ => return Err(Fault::Unsupported("printing an object that is not data")),
    }
    Ok(())
}

fn quote(out: &mut Text, flat: Flat) -> Outcome<()> {
    let mark = if flat.text.contains('\'') && !flat.text.contains('"') { '"' } else { '\'' };
    out.push_char(mark, 0);
    for (c, origin) in flat.chars() {
        match c {
            '\\' => out.push("\\\\", origin),
            '\n' => out.push("\\n", origin),
            '\r' => out.push("\\r", origin),
            '\t' => out.push("\\t", origin),
            '\'' if c == mark => out.push("\\'", origin),
            ' '..='~' => out.push_char(c, origin),
            _ if unicode::is_printable(c)? => out.push_char(c, origin),
            ..='\u{ff}' => out.push(&format!("\\x{:02x}", c as u32), origin),
            '\u{100}'..='\u{ffff}' => out.push(&format!("\\u{:04x}", c as u32), origin),
            _ => out.push(&format!("\\U{:08x}", c as u32), origin),
        }
    }
    out.push_char(mark, 0);
    Ok(())
}

/// Python's `repr` of a float.
pub(crate) fn float(number: f64) -> String {
    if !number.is_finite() {
        return number.to_string().to_lowercase();
    }
    // Where two shortest forms are equally near, Rust takes the upper and Python the even one.
    let shortest = format!("{:e}", number.abs());
    let places = shortest.find('e').unwrap_or(0).saturating_sub(2);
    let nearest = format!("{:.places$e}", number.abs());
    let chosen = if nearest.parse() == Ok(number.abs()) { nearest } else { shortest };
    let (mantissa, exponent) = chosen.split_once('e').unwrap_or((&chosen, "0"));
    let (digits, exponent) = (mantissa.replace('.', ""), exponent.parse::<i32>().unwrap_or(0));
    let sign = if number.is_sign_negative() { "-" } else { "" };
    let whole = exponent.unsigned_abs() as usize + 1;
    match exponent {
        -4..0 => format!("{sign}0.{}{digits}", "0".repeat(whole - 2)),
        0..16 if digits.len() <= whole => format!("{sign}{digits:0<whole$}.0"),
        0..16 => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
        _ => format!("{sign}{mantissa}e{exponent:+03}"),
    }
}

/// `markupsafe.escape`, which leaves alone what is marked safe.
pub(crate) fn escape<'a>(cx: &Context<'a>, value: Value<'a>) -> Outcome<Str<'a>> {
    if let Value::Markup(text) = value {
        return Ok(text);
    }
    let mut out = Text::default();
    for (c, origin) in cx.flat(to_str(cx, value)?).chars() {
        match c {
            '&' => out.push("&amp;", origin),
            '<' => out.push("&lt;", origin),
            '>' => out.push("&gt;", origin),
            '\'' => out.push("&#39;", origin),
            '"' => out.push("&#34;", origin),
            _ => out.push_char(c, origin),
        }
    }
    cx.spend(out.text.len() / 4)?;
    cx.string(&out)
}

#[cfg(test)]
mod tests {
    #[test]
    fn floats_print_as_in_python() {
        let printed =
            ["1e-07", "0.0001", "-0.0", "1.5", "100.0", "1e+16", "9999999999999998.0", "5e-324"];
        for expected in printed.into_iter().chain(["2.9802322387695312e-08", "-inf", "nan"]) {
            assert_eq!(super::float(expected.parse().unwrap()), expected);
        }
    }
}
