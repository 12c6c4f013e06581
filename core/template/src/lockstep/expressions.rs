//! Expressions.

use smallvec::SmallVec;

use super::varying::{either, flag, truth};
use super::{Machine, ladder, views};
use crate::syntax::{Call, Comparison, Expr, Filter, Operator};
use crate::values::context::Context;
use crate::values::predicates::Predicate;
use crate::values::strings::Str;
use crate::values::{Arguments, Outcome, Value, access, arithmetic, compare, print};
use crate::worlds::Set;

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn eval(&mut self, expr: &'a Expr, worlds: Set<'a>) -> Value<'a> {
        match expr {
            Expr::Constant(data) => Value::scalar(data),
            Expr::Name(name) => self.read(name.slot, worlds),
            _ => self.eval_node(expr, worlds),
        }
    }

    /// The work is left to other functions, because this one's frame is on the stack many times over.
    fn eval_node(&mut self, expr: &'a Expr, worlds: Set<'a>) -> Value<'a> {
        if !self.may_descend(worlds) {
            return Value::Undefined;
        }
        match expr {
            Expr::Constant(_) | Expr::Name(_) => self.eval(expr, worlds),
            Expr::Captured => self.captured,
            Expr::List(items) => self.combine(items, worlds, |cx, items| Ok(cx.list(items))),
            Expr::Tuple(items) => self.combine(items, worlds, |cx, items| Ok(cx.tuple(items))),
            Expr::Dict(items) => self.combine(items, worlds, |cx, items| {
                compare::dict(cx, items.chunks_exact(2).map(|pair| (pair[0], pair[1])))
            }),
            Expr::Concat(items) => self.combine(items, worlds, |cx, items| {
                let add = |text, &item| cx.concat(text, print::to_str(cx, item)?);
                items.iter().try_fold(Str::EMPTY, add).map(Value::Str)
            }),
            Expr::Negative(x) => self.combine(std::slice::from_ref(x), worlds, |_, x| {
                arithmetic::unary(x[0], i64::checked_neg, |x| -x)
            }),
            Expr::Positive(x) => self.combine(std::slice::from_ref(x), worlds, |_, x| {
                arithmetic::unary(x[0], Some, |x| x)
            }),
            Expr::Attribute(object, name) => self.eval_attribute(object, name, worlds),
            Expr::Item(operands) => self.eval_item(operands, worlds),
            Expr::Slice(operands) => self.eval_slice(operands, worlds),
            Expr::Arithmetic(operator, operands) => {
                self.eval_arithmetic(*operator, operands, worlds)
            }
            Expr::And(operands) => self.eval_logic(operands, true, worlds),
            Expr::Or(operands) => self.eval_logic(operands, false, worlds),
            Expr::Conditional(operands) => self.eval_conditional(operands, worlds),
            Expr::Filter(filter, call) => self.eval_filter(filter, call, worlds),
            Expr::Call(call) => self.call(call, None, false, worlds),
            Expr::Not(_) | Expr::Compare(..) | Expr::Test(..) => {
                let holds = self.test(expr, worlds);
                flag(&self.cx, holds, worlds)
            }
        }
    }

    /// Those of `worlds` in which the expression is true.
    pub(super) fn test(&mut self, expr: &'a Expr, worlds: Set<'a>) -> Set<'a> {
        if worlds.is_empty() || !self.may_descend(worlds) {
            return Set::EMPTY;
        }
        let arena = self.cx.arena;
        match expr {
            Expr::Not(operand) => worlds.minus(self.test(operand, worlds), arena),
            Expr::And(operands) => {
                let first = self.test(&operands[0], worlds);
                self.test(&operands[1], first)
            }
            Expr::Or(operands) => {
                let first = self.test(&operands[0], worlds);
                first.or(self.test(&operands[1], worlds.minus(first, arena)), arena)
            }
            Expr::Compare(first, rest) => self.test_comparisons(first, rest, worlds),
            Expr::Test(test, call) => self.test_predicate(test.0, call, worlds),
            _ => {
                let value = self.eval(expr, worlds);
                truth(&self.cx, value, worlds)
            }
        }
    }

    #[inline(never)]
    fn test_comparisons(
        &mut self,
        first: &'a Expr,
        rest: &'a [(Comparison, Expr)],
        mut worlds: Set<'a>,
    ) -> Set<'a> {
        let mut left = self.eval(first, worlds);
        for (how, right) in rest {
            let right = self.eval(right, worlds);
            if let (Comparison::Equal, [_], Value::Str(a), Value::Str(b)) = (how, rest, left, right)
            {
                let same = a.len() == b.len() && self.cx.text(a) == self.cx.text(b);
                return if same { worlds } else { Set::EMPTY };
            }
            let holds = self.lift_whole(
                worlds,
                &[left, right],
                |cx, worlds, x| ladder::compare(cx, worlds, *how, x[0], x[1]),
                |cx, x| compare::compare(cx, *how, x[0], x[1]).map(Value::Bool),
            );
            (left, worlds) = (right, truth(&self.cx, holds, worlds));
            if worlds.is_empty() {
                break;
            }
        }
        worlds
    }

    #[inline(never)]
    fn test_predicate(&mut self, predicate: Predicate, call: &'a Call, worlds: Set<'a>) -> Set<'a> {
        let subject = self.eval(&call.subject, worlds);
        let holds = match predicate {
            Predicate::Type(holds) if call.has_no_arguments() && !subject.varies() => {
                return if holds(subject) { worlds } else { Set::EMPTY };
            }
            Predicate::Type(holds) if call.has_no_arguments() => self.lift_whole(
                worlds,
                &[subject],
                |cx, _, x| match x[0] {
                    Value::View(view) => Some(Value::Bool(holds(view.holding(cx, &[])))),
                    _ => Some(Value::Bool(holds(Value::Int(0)))),
                },
                |_, x| Ok(Value::Bool(holds(x[0]))),
            ),
            _ => self.with_arguments(call, None, worlds, &mut |machine, arguments, worlds| {
                machine.lift_call(
                    worlds,
                    subject,
                    arguments,
                    &|_, _, _, _| None,
                    &|cx, subject, arguments| {
                        predicate.holds(cx, subject, arguments).map(Value::Bool)
                    },
                )
            }),
        };
        truth(&self.cx, holds, worlds)
    }

    #[inline(never)]
    fn eval_filter(&mut self, filter: &'a Filter, call: &'a Call, worlds: Set<'a>) -> Value<'a> {
        let subject = self.eval(&call.subject, worlds);
        let mut apply = |machine: &mut Self, arguments: Arguments<'_, 'a>, worlds| {
            let whole = |cx: &Context<'a>, worlds, subject, arguments: Arguments<'_, 'a>| {
                views::filter(cx, worlds, &filter.name, subject, arguments)
            };
            machine.lift_call(worlds, subject, arguments, &whole, &filter.run)
        };
        match call.has_no_arguments() {
            true => apply(self, Arguments::default(), worlds),
            false => self.with_arguments(call, None, worlds, &mut apply),
        }
    }

    #[inline(never)]
    fn combine(
        &mut self,
        operands: &'a [Expr],
        worlds: Set<'a>,
        plain: fn(&Context<'a>, &[Value<'a>]) -> Outcome<Value<'a>>,
    ) -> Value<'a> {
        let mut values = SmallVec::<[Value; 6]>::new();
        for operand in operands {
            values.push(self.eval(operand, worlds));
        }
        self.cx.note(values.len());
        self.lift(worlds, &values, plain)
    }

    #[inline(never)]
    fn eval_attribute(&mut self, object: &'a Expr, name: &'a str, worlds: Set<'a>) -> Value<'a> {
        match self.eval(object, worlds) {
            Value::Dict(pairs) if access::is_field(name) => {
                compare::lookup_name(&self.cx, pairs, name).unwrap_or(Value::Undefined)
            }
            Value::Namespace(namespace) => self.get_attribute(namespace, name, worlds),
            object => self.attribute(object, name, worlds),
        }
    }

    #[inline(never)]
    fn attribute(&mut self, object: Value<'a>, name: &'a str, worlds: Set<'a>) -> Value<'a> {
        self.for_parts(object, worlds, |machine, object, worlds| match object {
            Value::Namespace(namespace) => machine.get_attribute(namespace, name, worlds),
            Value::Loop(state) => machine.loop_attribute(state, name, worlds),
            _ => {
                machine.lift(worlds, &[object], |cx, object| access::attribute(cx, object[0], name))
            }
        })
    }

    #[inline(never)]
    fn eval_item(&mut self, [object, key]: &'a [Expr; 2], worlds: Set<'a>) -> Value<'a> {
        let (object, key) = (self.eval(object, worlds), self.eval(key, worlds));
        self.for_parts(object, worlds, |machine, object, worlds| match (object, key) {
            (Value::Namespace(_) | Value::Loop(_), Value::Str(name)) => {
                machine.attribute(object, machine.cx.text(name), worlds)
            }
            _ => machine.lift_whole(
                worlds,
                &[object, key],
                |cx, worlds, x| views::item(cx, worlds, x[0], x[1]),
                |cx, x| access::item(cx, x[0], x[1]),
            ),
        })
    }

    #[inline(never)]
    fn eval_slice(&mut self, operands: &'a [Expr; 4], worlds: Set<'a>) -> Value<'a> {
        let operands = operands.each_ref().map(|operand| self.eval(operand, worlds));
        self.lift_whole(worlds, &operands, views::slice, |cx, x| {
            access::slice(cx, x[0], [x[1], x[2], x[3]])
        })
    }

    #[inline(never)]
    fn eval_arithmetic(
        &mut self,
        operator: Operator,
        [left, right]: &'a [Expr; 2],
        worlds: Set<'a>,
    ) -> Value<'a> {
        let (left, right) = (self.eval(left, worlds), self.eval(right, worlds));
        // Templates spend most of their time on this, on fields of dicts and on comparing roles, so those
        // three go round `lift`.
        if let (Operator::Add, Value::Str(left), Value::Str(right)) = (operator, left, right) {
            let sum = self.cx.concat(left, right);
            return self.check(worlds, sum).map_or(Value::Undefined, Value::Str);
        }
        self.lift_whole(
            worlds,
            &[left, right],
            |_, _, x| ladder::arithmetic(operator, x[0], x[1]),
            |cx, x| arithmetic::apply(cx, operator, x[0], x[1]),
        )
    }

    /// `and` goes on to the right where the left is true, and `or` where it is false.
    #[inline(never)]
    fn eval_logic(
        &mut self,
        [left, right]: &'a [Expr; 2],
        goes_on: bool,
        worlds: Set<'a>,
    ) -> Value<'a> {
        let left = self.eval(left, worlds);
        let holds = truth(&self.cx, left, worlds);
        let some = if goes_on { holds } else { worlds.minus(holds, self.cx.arena) };
        let right = if some.is_empty() { left } else { self.eval(right, some) };
        either(&self.cx, some, right, left, worlds)
    }

    #[inline(never)]
    fn eval_conditional(
        &mut self,
        (test, yes, no): &'a (Expr, Expr, Option<Expr>),
        worlds: Set<'a>,
    ) -> Value<'a> {
        let some = self.test(test, worlds);
        let rest = worlds.minus(some, self.cx.arena);
        let yes = if some.is_empty() { Value::Undefined } else { self.eval(yes, some) };
        let no = no
            .as_ref()
            .filter(|_| !rest.is_empty())
            .map_or(Value::Undefined, |no| self.eval(no, rest));
        either(&self.cx, some, yes, no, worlds)
    }
}
