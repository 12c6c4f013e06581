//! Jinja's filters, by name.

use super::context::Context;
use super::print::to_str;
use super::strings::Str;
use super::unicode::{self, Case};
use super::{Arguments, Fault, Kind, ODD_ARGUMENT, Outcome, Value};
use super::{arithmetic, compare, flag, format, given, integer, json, methods, print, sequences};
use crate::data::Text;

pub(crate) type Filter =
    for<'a> fn(&Context<'a>, Value<'a>, Arguments<'_, 'a>) -> Outcome<Value<'a>>;

/// A filter that takes no arguments.
macro_rules! bare {
    (|$cx:ident, $value:ident| $result:expr) => {
        |$cx, $value, arguments| arguments.bind($cx, []).and_then(|[]| $result)
    };
}

pub(crate) fn named(name: &str) -> Option<Filter> {
    Some(match name {
        "tojson" => json::filter,
        "string" => bare!(|cx, x| Ok(x.alike(to_str(cx, x)?))),
        "safe" => bare!(|cx, x| to_str(cx, x).map(Value::Markup)),
        "e" | "escape" => bare!(|cx, x| print::escape(cx, x).map(Value::Markup)),
        "forceescape" => {
            bare!(|cx, x| print::escape(cx, Value::Str(to_str(cx, x)?)).map(Value::Markup))
        }
        "upper" => bare!(|cx, x| Ok(x.alike(recase(cx, x, Case::Upper)?))),
        "lower" => bare!(|cx, x| Ok(x.alike(recase(cx, x, Case::Lower)?))),
        "capitalize" => bare!(|cx, x| Ok(x.alike(recase(cx, x, Case::Capitalize)?))),
        "title" => bare!(|cx, x| recase(cx, x, Case::TitleFilter).map(Value::Str)),
        "trim" => |cx, x, arguments| {
            let [chars] = arguments.bind(cx, ["chars"])?;
            Ok(x.alike(methods::strip(cx, to_str(cx, x)?, chars, true, true)?))
        },
        "replace" => |cx, x, arguments| {
            let [Some(old), Some(new), count] = arguments.bind(cx, ["old", "new", "count"])? else {
                return Err(Fault::Error);
            };
            let (text, old, new) = (to_str(cx, x)?, to_str(cx, old)?, to_str(cx, new)?);
            methods::replace(cx, text, old, new, integer(given(count), -1)?).map(Value::Str)
        },
        "center" => |cx, x, arguments| {
            let [width] = arguments.bind(cx, ["width"])?;
            let positional = &[width.unwrap_or(Value::Int(80))];
            methods::call(
                cx,
                x.alike(to_str(cx, x)?),
                "center",
                Arguments { positional, named: &[] },
            )
        },
        "indent" => indent,
        "format" => |cx, x, arguments| {
            let values = match arguments {
                Arguments { positional, named: [] } => cx.tuple(positional),
                Arguments { positional: [], named } => {
                    compare::dict(cx, named.iter().map(|&(k, v)| (Value::Str(k), v)))?
                }
                _ => return Err(Fault::Error),
            };
            format::percent(cx, x.alike(to_str(cx, x)?), values)
        },
        "d" | "default" => |cx, x, arguments| {
            let [default, boolean] = arguments.bind(cx, ["default_value", "boolean"])?;
            let missing = matches!(x, Value::Undefined) || (flag(boolean) && !x.is_true());
            Ok(if missing { default.unwrap_or(Value::Str(Str::EMPTY)) } else { x })
        },
        "int" => |cx, x, arguments| match arguments.bind(cx, ["default", "base"])? {
            [default, None | Some(Value::Int(10))] => {
                Ok(arithmetic::to_int(cx, x)?.or(default).unwrap_or(Value::Int(0)))
            }
            _ => Err(Fault::Unsupported("the filter int with a base")),
        },
        "float" => |cx, x, arguments| {
            let [default] = arguments.bind(cx, ["default"])?;
            Ok(arithmetic::to_float(cx, x)?.or(default).unwrap_or(Value::Float(0.0)))
        },
        "abs" => bare!(|cx, x| arithmetic::unary(x, i64::checked_abs, f64::abs)),
        "round" => |cx, x, arguments| {
            let [places, method] = arguments.bind(cx, ["precision", "method"])?;
            let method =
                method.map_or(Some("common"), |method| method.as_str().map(|name| cx.text(name)));
            arithmetic::round(x, integer(places, 0)?, method.ok_or(Fault::Error)?)
        },
        "length" | "count" => bare!(|cx, x| Ok(Value::Int(sequences::length(cx, x)? as i64))),
        "list" => bare!(|cx, x| Ok(Value::Seq(Kind::List, sequences::items(cx, x)?))),
        "first" => bare!(|cx, x| Ok(sequences::some_items(cx, x)?
            .first()
            .copied()
            .unwrap_or(Value::Undefined))),
        "last" => bare!(|cx, x| sequences::last(cx, x)),
        "reverse" => bare!(|cx, x| sequences::reverse(cx, x)),
        "items" => bare!(|cx, x| Ok(sequences::pair_generator(cx, x))),
        "join" => sequences::join,
        "sort" => sequences::sort,
        "dictsort" => sequences::dictsort,
        "unique" => sequences::unique,
        "sum" => sequences::sum,
        "min" => |cx, x, arguments| sequences::extreme(cx, x, arguments, false),
        "max" => |cx, x, arguments| sequences::extreme(cx, x, arguments, true),
        "map" => |cx, x, arguments| sequences::itemwise(cx, "map", x, arguments),
        "select" => |cx, x, arguments| sequences::itemwise(cx, "select", x, arguments),
        "reject" => |cx, x, arguments| sequences::itemwise(cx, "reject", x, arguments),
        "selectattr" => |cx, x, arguments| sequences::itemwise(cx, "selectattr", x, arguments),
        "rejectattr" => |cx, x, arguments| sequences::itemwise(cx, "rejectattr", x, arguments),
        _ => return None,
    })
}

fn recase<'a>(cx: &Context<'a>, value: Value<'a>, case: Case) -> Outcome<Str<'a>> {
    unicode::recase(cx, cx.flat(to_str(cx, value)?), case)
}

/// Every kind of line end becomes "\n", which keeps its origin.
fn indent<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let [width, first, blank] = arguments.bind(cx, ["width", "first", "blank"])?;
    let margin = match width {
        Some(Value::Str(margin)) => margin,
        _ => {
            let width = integer(width, 4)?.max(0) as usize;
            cx.allow(width)?;
            cx.literal(&" ".repeat(width))
        }
    };
    let text = match value {
        Value::Str(text) | Value::Markup(text) => text,
        Value::Seq(Kind::List, _) => return Err(ODD_ARGUMENT),
        _ => return Err(Fault::Error),
    };
    let mut out = Text::default();
    let mut lines =
        methods::lines(cx.flat(cx.concat(text, cx.literal("\n"))?)).enumerate().peekable();
    while let Some((index, (line, end))) = lines.next() {
        cx.allow_bytes(out.text.len())?;
        if if index == 0 { flag(first) } else { flag(blank) || !line.text.is_empty() } {
            out.push_string(margin);
        }
        out.push_flat(line);
        if lines.peek().is_some() {
            out.push("\n", end.chars().last().map_or(0, |(_, origin)| origin));
        }
    }
    Ok(value.alike(cx.string(&out)?))
}
