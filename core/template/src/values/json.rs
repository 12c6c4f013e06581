//! The `tojson` filter, which transformers defines as Python's `json.dumps`.

use bumpalo::Bump;

use super::context::Context;
use super::strings::{Flat, Str};
use super::{
    Arguments, Fault, Kind, ODD_ARGUMENT, Outcome, Value, compare, deeper, flag, given, print,
};
use crate::data::{Data, Text};

/// What `tojson` with no arguments gives. It is empty for data too deeply nested to be rendered.
pub fn to_json(value: &Data) -> Text {
    let arena = Bump::new();
    let cx = Context::new(&arena, &|| false);
    let mut writer = Writer::new(&cx);
    let written = Value::of(&cx, value, 0, &mut 0).and_then(|value| writer.write(value, 0));
    written.map(|()| writer.out).unwrap_or_default()
}

pub(crate) fn filter<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    arguments: Arguments<'_, 'a>,
) -> Outcome<Value<'a>> {
    let [ascii, indent, separators, sorted] =
        arguments.bind(cx, ["ensure_ascii", "indent", "separators", "sort_keys"])?;
    let mut writer = Writer { ascii: flag(ascii), sorted: flag(sorted), ..Writer::new(cx) };
    writer.indent = match given(indent) {
        None => None,
        Some(Value::Str(text)) => Some(cx.flat(text)),
        Some(Value::Int(width @ ..1000)) => {
            Some(cx.flat(cx.literal(&" ".repeat(width.max(0) as usize))))
        }
        Some(_) => return Err(ODD_ARGUMENT),
    };
    match given(separators) {
        None if writer.indent.is_some() => writer.comma = Flat::literal(","),
        None => {}
        Some(Value::Seq(Kind::List | Kind::Tuple, &[Value::Str(comma), Value::Str(colon)])) => {
            (writer.comma, writer.colon) = (cx.flat(comma), cx.flat(colon));
        }
        Some(_) => return Err(ODD_ARGUMENT),
    }
    writer.write(value, 0)?;
    cx.string(&writer.out).map(Value::Str)
}

struct Writer<'c, 'a> {
    cx: &'c Context<'a>,
    out: Text,
    ascii: bool,
    sorted: bool,
    indent: Option<Flat<'a>>,
    comma: Flat<'a>,
    colon: Flat<'a>,
}

impl<'c, 'a> Writer<'c, 'a> {
    fn new(cx: &'c Context<'a>) -> Self {
        let out = Text { text: String::with_capacity(256), runs: Vec::with_capacity(32) };
        let (comma, colon) = (Flat::literal(", "), Flat::literal(": "));
        Writer { cx, out, ascii: false, sorted: false, indent: None, comma, colon }
    }

    fn write(&mut self, value: Value<'a>, depth: usize) -> Outcome<()> {
        self.cx.allow_bytes(self.out.text.len())?;
        match value {
            Value::Str(text) | Value::Markup(text) => self.quote(text),
            Value::Seq(Kind::List | Kind::Tuple, items) => {
                self.out.push("[", 0);
                for (index, &item) in items.iter().enumerate() {
                    self.separate(index > 0, depth + 1)?;
                    self.write(item, deeper(depth)?)?;
                }
                self.close("]", items.len(), depth)?;
            }
            Value::Dict(mut pairs) => {
                if self.sorted {
                    let keyed = pairs.iter().map(|&pair| (pair.0, pair)).collect();
                    pairs = self.cx.keep(&compare::sorted(self.cx, keyed, false)?);
                }
                self.out.push("{", 0);
                for (index, &(key, item)) in pairs.iter().enumerate() {
                    self.separate(index > 0, depth + 1)?;
                    match key.as_str() {
                        Some(text) => self.quote(text),
                        None => self.quote(self.cx.literal(&scalar(key)?)),
                    }
                    self.out.push_flat(self.colon);
                    self.write(item, deeper(depth)?)?;
                }
                self.close("}", pairs.len(), depth)?;
            }
            _ => self.out.push(&scalar(value)?, 0),
        }
        Ok(())
    }

    fn separate(&mut self, comma: bool, depth: usize) -> Outcome<()> {
        if comma {
            self.out.push_flat(self.comma);
        }
        if let Some(indent) = self.indent {
            self.cx.allow_bytes(self.out.text.len() + depth * indent.text.len())?;
            self.out.push("\n", 0);
            (0..depth).for_each(|_| self.out.push_flat(indent));
        }
        Ok(())
    }

    fn close(&mut self, bracket: &str, count: usize, depth: usize) -> Outcome<()> {
        if count > 0 {
            self.separate(false, depth)?;
        }
        self.out.push(bracket, 0);
        Ok(())
    }

    fn quote(&mut self, text: Str<'a>) {
        let (out, ascii) = (&mut self.out, self.ascii);
        let special =
            |byte: u8| byte < 0x20 || byte == b'"' || byte == b'\\' || (ascii && byte > 0x7e);
        out.push("\"", 0);
        for (mut rest, origin) in self.cx.flat(text).stretches() {
            while let Some(at) = rest.bytes().position(special) {
                out.push(&rest[..at], origin);
                let mut chars = rest[at..].chars();
                match chars.next().unwrap_or_default() {
                    '"' => out.push("\\\"", origin),
                    '\\' => out.push("\\\\", origin),
                    '\n' => out.push("\\n", origin),
                    '\r' => out.push("\\r", origin),
                    '\t' => out.push("\\t", origin),
                    '\x08' => out.push("\\b", origin),
                    '\x0c' => out.push("\\f", origin),
                    other => {
                        for unit in other.encode_utf16(&mut [0; 2]) {
                            out.push(&format!("\\u{unit:04x}"), origin);
                        }
                    }
                }
                rest = chars.as_str();
            }
            out.push(rest, origin);
        }
        out.push("\"", 0);
    }
}

fn scalar(value: Value) -> Outcome<String> {
    Ok(match value {
        Value::None => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::BigInt(digits) => digits.into(),
        Value::Float(number) => {
            print::float(number).replace("inf", "Infinity").replace("nan", "NaN")
        }
        _ => return Err(Fault::Error),
    })
}
