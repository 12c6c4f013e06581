//! Jinja's tests: `x is defined`, `x is divisibleby 3`.

use super::compare::{self, is_number};
use super::context::Context;
use super::{Arguments, Fault, Outcome, Value, arithmetic, print, unicode};
use crate::syntax::{Comparison, Operator};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Predicate {
    /// It looks only at the type, or at which bool it is.
    Type(fn(Value) -> bool),
    /// `odd` or `even`, by the remainder.
    Parity(i64),
    DivisibleBy,
    Upper(bool),
    SameAs,
    Compare(Comparison),
    Unknown,
}

pub(crate) fn named(name: &str) -> Option<Predicate> {
    use {Predicate::*, Value::*};
    Some(match name {
        "defined" => Type(|x| !matches!(x, Undefined)),
        "undefined" => Type(|x| matches!(x, Undefined)),
        "none" => Type(|x| matches!(x, None)),
        "boolean" => Type(|x| matches!(x, Bool(_))),
        "true" => Type(|x| matches!(x, Bool(true))),
        "false" => Type(|x| matches!(x, Bool(false))),
        "integer" => Type(|x| matches!(x, Int(_) | BigInt(_))),
        "float" => Type(|x| matches!(x, Float(_))),
        "number" => Type(is_number),
        "string" => Type(|x| matches!(x, Str(_) | Markup(_))),
        "escaped" => Type(|x| matches!(x, Markup(_))),
        "mapping" => Type(|x| matches!(x, Dict(_))),
        "iterable" => Type(|x| {
            matches!(x, Undefined | Str(_) | Markup(_) | Seq(..) | Dict(_) | Generator(_) | Loop(_))
        }),
        "sequence" => Type(|x| match x {
            Seq(kind, _) => kind.has_indices(),
            _ => matches!(x, Undefined | Str(_) | Markup(_) | Dict(_)),
        }),
        "callable" => {
            Type(|x| matches!(x, Undefined | Method(_) | Function(_) | Macro(_) | Loop(_)))
        }
        "even" => Parity(0),
        "odd" => Parity(1),
        "divisibleby" => DivisibleBy,
        "upper" => Upper(true),
        "lower" => Upper(false),
        "sameas" => SameAs,
        "in" => Compare(Comparison::In),
        "==" | "eq" | "equalto" => Compare(Comparison::Equal),
        "!=" | "ne" => Compare(Comparison::NotEqual),
        "<" | "lt" | "lessthan" => Compare(Comparison::Less),
        "<=" | "le" => Compare(Comparison::LessOrEqual),
        ">" | "gt" | "greaterthan" => Compare(Comparison::Greater),
        ">=" | "ge" => Compare(Comparison::GreaterOrEqual),
        _ => return Option::None,
    })
}

impl Predicate {
    pub fn holds<'a>(
        self,
        cx: &Context<'a>,
        value: Value<'a>,
        arguments: Arguments<'_, 'a>,
    ) -> Outcome<bool> {
        let leaves = |divisor, rest| {
            compare::equal(
                cx,
                arithmetic::apply(cx, Operator::Modulo, value, divisor)?,
                Value::Int(rest),
                0,
            )
        };
        match (self, arguments.bind(cx, [""])?) {
            (Predicate::Type(holds), [None]) => Ok(holds(value)),
            (Predicate::Parity(rest), [None]) => leaves(Value::Int(2), rest),
            (Predicate::Upper(upper), [None]) => {
                unicode::has_one_case(cx.text(print::to_str(cx, value)?), upper)
            }
            (Predicate::DivisibleBy, [Some(divisor)]) => leaves(divisor, 0),
            (Predicate::Compare(how), [Some(other)]) => compare::compare(cx, how, value, other),
            (Predicate::SameAs, [Some(other)]) => match (value, other) {
                (Value::None, Value::None) => Ok(true),
                (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
                _ if std::mem::discriminant(&value) != std::mem::discriminant(&other) => Ok(false),
                _ => Err(Fault::Unsupported("sameas with anything but none, true or false")),
            },
            _ => Err(Fault::Error),
        }
    }
}
