//! The common part of Python's two ways to format: `"%5s" % x` and `"{:>5}".format(x)`.

use super::compare::{self, exact_float, is_number};
use super::context::Context;
use super::strings::{Flat, Str};
use super::{Arguments, Fault, Kind, Outcome, Value, access, print};
use crate::data::Text;

const RARE: Fault = Fault::Unsupported("a rare kind of format");

#[derive(Default)]
struct Spec<'a> {
    fill: Option<Flat<'a>>,
    align: Option<char>,
    /// What a number that is not negative starts with.
    sign: &'static str,
    zeros: bool,
    width: usize,
    precision: Option<usize>,
}

/// Takes the next character if it is one of `options`.
fn one_of(rest: &mut Flat, options: &str) -> Option<char> {
    let c = rest.text.chars().next().filter(|&c| options.contains(c))?;
    rest.take(1);
    Some(c)
}

fn digits(rest: &mut Flat) -> Outcome<Option<usize>> {
    let digits = rest.take(rest.text.bytes().take_while(u8::is_ascii_digit).count()).text;
    (!digits.is_empty()).then(|| digits.parse().map_err(|_| RARE)).transpose()
}

pub(crate) fn padded<'a>(
    cx: &Context<'a>,
    text: Str<'a>,
    fill: Flat<'a>,
    left: usize,
    right: usize,
) -> Outcome<Str<'a>> {
    cx.allow(left + right)?;
    cx.spend(left + right)?;
    let mut out = Text::default();
    (0..left).for_each(|_| out.push_flat(fill));
    out.push_string(text);
    (0..right).for_each(|_| out.push_flat(fill));
    cx.string(&out)
}

impl<'a> Spec<'a> {
    fn pad(&self, cx: &Context<'a>, text: Str<'a>, default: char) -> Outcome<Str<'a>> {
        if self.width == 0 {
            return Ok(text);
        }
        let spare = self.width.saturating_sub(cx.text(text).chars().count());
        let left = match self.align.unwrap_or(default) {
            '<' => 0,
            '^' => spare / 2,
            _ => spare,
        };
        padded(cx, text, self.fill.unwrap_or(Flat::literal(" ")), left, spare - left)
    }

    fn text(&self, cx: &Context<'a>, mut text: Str<'a>, default: char) -> Outcome<Str<'a>> {
        if let Some(most) = self.precision {
            text = access::slice_text(
                cx,
                text,
                [None, Some(i32::try_from(most).map_err(|_| RARE)?.into()), None],
            )?;
        }
        self.pad(cx, text, default)
    }

    fn number(&self, cx: &Context<'a>, value: Value<'a>, style: char) -> Outcome<Str<'a>> {
        let (negative, digits) = match (style, value.as_int(), self.precision) {
            ('d' | 'i', Some(x), None) => (x < 0, x.unsigned_abs().to_string()),
            ('x', Some(x), None) => (x < 0, format!("{:x}", x.unsigned_abs())),
            ('f', _, None | Some(..100)) if is_number(value) && exact_float(value)?.is_finite() => {
                let x = exact_float(value)?;
                (x.is_sign_negative(), format!("{:.*}", self.precision.unwrap_or(6), x.abs()))
            }
            _ => return Err(RARE),
        };
        let (sign, digits) =
            (cx.literal(if negative { "-" } else { self.sign }), cx.literal(&digits));
        let zeros = match self.zeros && self.align.is_none() {
            true => self.width.saturating_sub(sign.len() + digits.len()),
            false => 0,
        };
        self.pad(cx, cx.concat(sign, padded(cx, digits, Flat::literal("0"), zeros, 0)?)?, '>')
    }
}

/// `template % values`
pub(crate) fn percent<'a>(
    cx: &Context<'a>,
    template: Value<'a>,
    values: Value<'a>,
) -> Outcome<Value<'a>> {
    let Value::Str(template) = template else {
        return Err(Fault::Unsupported("formatting a safe string"));
    };
    let mut waiting = match &values {
        Value::Seq(Kind::Tuple, items) => items,
        one => std::slice::from_ref(one),
    };
    let (mut rest, mut out, mut by_name) = (cx.flat(template), Str::EMPTY, false);
    while let Some(at) = rest.text.find('%') {
        cx.spend(1)?;
        out = cx.concat(out, cx.part(rest.take(at)))?;
        rest.take(1);
        if rest.text.starts_with('%') {
            out = cx.concat(out, cx.part(rest.take(1)))?;
            continue;
        }
        let value = match (one_of(&mut rest, "("), values) {
            (Some(_), Value::Dict(pairs)) => {
                let name = rest.take(rest.text.find([')', '(']).ok_or(Fault::Error)?).text;
                one_of(&mut rest, ")").ok_or(RARE)?;
                by_name = true;
                compare::lookup_name(cx, pairs, name).ok_or(Fault::Error)?
            }
            (None, _) if !by_name => *waiting.split_off_first().ok_or(Fault::Error)?,
            _ => return Err(RARE),
        };
        let mut spec = Spec::default();
        while let Some(flag) = one_of(&mut rest, "-+0") {
            match flag {
                '-' => spec.align = Some('<'),
                '+' => spec.sign = "+",
                _ => spec.zeros = true,
            }
        }
        spec.width = digits(&mut rest)?.unwrap_or(0);
        if one_of(&mut rest, ".").is_some() {
            spec.precision = digits(&mut rest)?.or(Some(0));
        }
        let text = match (one_of(&mut rest, "srdixf").ok_or(RARE)?, value) {
            ('s', _) => spec.text(cx, print::to_str(cx, value)?, '>'),
            ('r', _) => spec.text(cx, print::repr(cx, value)?, '>'),
            ('d' | 'i', Value::Float(x)) if x.abs() < 9e18 => {
                spec.number(cx, Value::Int(x as i64), 'd')
            }
            (style, _) => spec.number(cx, value, style),
        };
        out = cx.concat(out, text?)?;
    }
    // A value may go unused only if Python takes it for a mapping, as it does all that has items.
    let is_mapping = matches!(
        values,
        Value::Dict(_) | Value::Undefined | Value::Seq(Kind::List | Kind::Range, _)
    );
    match values {
        Value::Markup(_) if !waiting.is_empty() => Err(RARE),
        _ if !waiting.is_empty() && !is_mapping => Err(Fault::Error),
        _ => cx.concat(out, cx.part(rest)).map(Value::Str),
    }
}

/// `template.format(arguments)`
pub(crate) fn braces<'a>(
    cx: &Context<'a>,
    mut rest: Flat<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Str<'a>> {
    let (mut out, mut counted, mut numbered) = (Str::EMPTY, 0, false);
    while let Some(at) = rest.text.find(['{', '}']) {
        cx.spend(1)?;
        out = cx.concat(out, cx.part(rest.take(at)))?;
        let brace = rest.take(1);
        if one_of(&mut rest, brace.text).is_some() {
            out = cx.concat(out, cx.part(brace))?;
            continue;
        }
        let end = rest.text.find('}').filter(|_| brace.text == "{").ok_or(Fault::Error)?;
        let mut field = rest.take(end);
        rest.take(1);
        let name = field.take(field.text.find(['!', ':']).unwrap_or(end)).text;
        if field.text.contains('{')
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(RARE);
        }
        let value = if name.is_empty() {
            counted += 1;
            arguments.positional.get(counted - 1)
        } else if let Ok(index) = name.parse::<usize>() {
            numbered = true;
            arguments.positional.get(index)
        } else {
            arguments.named.iter().find(|(key, _)| cx.text(*key) == name).map(|(_, value)| value)
        };
        if numbered && counted > 0 {
            return Err(Fault::Error);
        }
        out = cx.concat(out, format_field(cx, *value.ok_or(Fault::Error)?, field)?)?;
    }
    cx.concat(out, cx.part(rest))
}

/// `field` is what follows the name, such as "!r:>8".
fn format_field<'a>(
    cx: &Context<'a>,
    mut value: Value<'a>,
    mut field: Flat<'a>,
) -> Outcome<Str<'a>> {
    if one_of(&mut field, "!").is_some() {
        let convert =
            if one_of(&mut field, "rs").ok_or(RARE)? == 'r' { print::repr } else { print::to_str };
        value = Value::Str(convert(cx, value)?);
    }
    if matches!(field.text, "" | ":") {
        return print::to_str(cx, value);
    }
    one_of(&mut field, ":").ok_or(RARE)?;
    let mut spec = Spec::default();
    if let Some((at, '<' | '>' | '^')) = field.text.char_indices().nth(1) {
        spec.fill = Some(field.take(at));
    }
    spec.align = one_of(&mut field, "<>^");
    spec.sign = one_of(&mut field, "+").map_or("", |_| "+");
    spec.zeros = one_of(&mut field, "0").is_some();
    spec.width = digits(&mut field)?.unwrap_or(0);
    if one_of(&mut field, ".").is_some() {
        spec.precision = Some(digits(&mut field)?.ok_or(RARE)?);
    }
    match (value, field.text) {
        _ if spec.zeros && spec.align.is_some() => Err(RARE),
        (Value::Str(text), "" | "s") if !spec.zeros && spec.sign.is_empty() => {
            spec.text(cx, text, '<')
        }
        (Value::Int(_), "" | "d") => spec.number(cx, value, 'd'),
        (Value::Int(_), "x") => spec.number(cx, value, 'x'),
        (Value::Int(_) | Value::Float(_), "f") => spec.number(cx, value, 'f'),
        _ => Err(RARE),
    }
}
