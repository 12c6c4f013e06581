//! Random trees must not panic, and must give each world in lockstep what they give it alone.
//!
//! In `core/`: `cargo fuzz run -s none lockstep -- -max_total_time=180`. Stable Rust needs `-s none`.

#![no_main]

use std::cell::Cell;

use arbitrary::Unstructured;
use tokenmill_template::syntax::{Block, Call, Comparison, Expr, Filter, For, Macro, Name};
use tokenmill_template::syntax::{Operator, Statement, Target, Test};
use tokenmill_template::{Data, Failure, Rendering, Request, Template, Text, World};

type Result<T, E = arbitrary::Error> = std::result::Result<T, E>;

const VARIABLES: &str = "a b m f ns";
const NAMES: &str = "messages messages loop add_generation_prompt a b m f ns caller varargs kwargs \
    range dict namespace raise_exception";
const FIELDS: &str = "role content n index0 index revindex length first last previtem nextitem";
const METHODS: &str = "split rsplit splitlines strip rstrip startswith replace join format find rfind \
    count index partition rpartition removesuffix center title isdigit get items keys values cycle changed";
const FILTERS: &str = "length list reverse map select selectattr rejectattr first last tojson string \
    safe e upper title trim replace center indent format default int float abs round items join sort \
    dictsort unique sum min max";
const TESTS: &str =
    "defined none string iterable sequence mapping odd divisibleby upper sameas in eq lt";
const KEYWORDS: &str = "a n attribute default indent sort_keys reverse";
const TEXTS: [&str; 12] = [
    "",
    " ",
    "role",
    "user",
    "eq",
    "string",
    "é😀\nß\r\n",
    "a,b <c>",
    "%s%5d",
    "{}{:é>4}",
    "-12",
    "'\x1c",
];
const NUMBERS: [i64; 10] = [0, 1, 2, 3, -1, -2, 7, 1 << 40, i64::MAX, i64::MIN];

struct Maker<'d> {
    bytes: Unstructured<'d>,
    depth: usize,
    in_loop: bool,
}

fn name(name: &str) -> Expr {
    Expr::Name(Name::new(name))
}

fn call(subject: Expr, positional: Vec<Expr>) -> Box<Call> {
    Box::new(Call::new(subject, positional))
}

fn length(of: Expr) -> Expr {
    Expr::Filter(Filter::named("length").unwrap(), call(of, vec![]))
}

impl Maker<'_> {
    fn word(&mut self, words: &'static str) -> Result<&'static str> {
        self.bytes.choose(&words.split_whitespace().collect::<Vec<_>>()).copied()
    }

    fn some<T>(&mut self, most: usize, make: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.bytes.int_in_range(0..=most)?).map(|_| make(self)).collect()
    }

    fn maybe<T>(&mut self, make: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        (self.bytes.int_in_range(0..=3)? == 3).then(|| make(self)).transpose()
    }

    fn two(&mut self) -> Result<Box<[Expr; 2]>> {
        Ok(Box::new([self.expr()?, self.expr()?]))
    }

    fn arguments(&mut self, subject: Expr) -> Result<Box<Call>> {
        let mut call = call(subject, self.some(3, Self::expr)?);
        call.named.extend(self.maybe(|x| Ok((Text::new(x.word(KEYWORDS)?, 0), x.expr()?)))?);
        (call.star, call.double_star) =
            self.maybe(|x| Ok((x.maybe(Self::expr)?, x.maybe(Self::expr)?)))?.unwrap_or_default();
        Ok(call)
    }

    fn expr(&mut self) -> Result<Expr> {
        use {Comparison::*, Operator::*};
        self.depth += 1;
        let expr = match self.bytes.int_in_range(0..=if self.depth > 9 { 7 } else { 25 })? {
            0 => name(self.word(NAMES)?),
            1 => name("messages"),
            2 => Expr::Constant(Data::Int(*self.bytes.choose(&NUMBERS)?)),
            3 => Expr::Constant(Data::Str(Text::new(*self.bytes.choose(&TEXTS)?, 0))),
            4 => Expr::Constant(
                self.bytes.choose(&[Data::None, Data::Bool(true), Data::Float(2.5)])?.clone(),
            ),
            5 => length(name("messages")),
            6 => Expr::Attribute(Box::new(name("ns")), "n".into()),
            7 => Expr::Attribute(Box::new(name(self.word("loop m")?)), self.word(FIELDS)?.into()),
            8 => Expr::Attribute(Box::new(self.expr()?), self.word(FIELDS)?.into()),
            9 => Expr::Item(self.two()?),
            10 => {
                let open = |bound: Option<Expr>| bound.unwrap_or(Expr::Constant(Data::None));
                let [start, stop, step] = [(); 3].map(|()| self.maybe(Self::expr).map(open));
                Expr::Slice(Box::new([self.expr()?, start?, stop?, step?]))
            }
            11 => {
                let all =
                    [Add, Add, Subtract, Subtract, Multiply, Divide, FloorDivide, Modulo, Power];
                Expr::Arithmetic(*self.bytes.choose(&all)?, self.two()?)
            }
            12 => {
                let all = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, In, NotIn];
                Expr::Compare(
                    Box::new(self.expr()?),
                    vec![(*self.bytes.choose(&all)?, self.expr()?)],
                )
            }
            13 => self.bytes.choose(&[Expr::And, Expr::Or])?(self.two()?),
            14 => self.bytes.choose(&[Expr::Not, Expr::Negative])?(Box::new(self.expr()?)),
            15 => self.bytes.choose(&[Expr::List, Expr::Tuple, Expr::Dict, Expr::Concat])?(
                self.some(4, Self::expr)?,
            ),
            16 => {
                Expr::Conditional(Box::new((self.expr()?, self.expr()?, self.maybe(Self::expr)?)))
            }
            17 => Expr::Filter(
                Filter::named(self.word(FILTERS)?).unwrap(),
                call(self.expr()?, vec![]),
            ),
            18 => Expr::Call(call(name("range"), self.some(3, Self::expr)?)),
            19 => length(self.expr()?),
            kind => {
                let subject = self.expr()?;
                match kind {
                    20 | 21 => Expr::Filter(
                        Filter::named(self.word(FILTERS)?).unwrap(),
                        self.arguments(subject)?,
                    ),
                    22 => Expr::Test(
                        Test::named(self.word(TESTS)?).unwrap(),
                        self.arguments(subject)?,
                    ),
                    23 => Expr::Call(self.arguments(subject)?),
                    _ => {
                        let method = Expr::Attribute(Box::new(subject), self.word(METHODS)?.into());
                        Expr::Call(self.arguments(method)?)
                    }
                }
            }
        };
        self.depth -= 1;
        Ok(expr)
    }

    fn variable(&mut self) -> Result<Name> {
        self.word(VARIABLES).map(Name::new)
    }

    fn target(&mut self) -> Result<Target> {
        match self.maybe(|x| x.some(2, |x| x.variable().map(Target::Name)))? {
            Some(names) => Ok(Target::Tuple(names)),
            None => self.variable().map(Target::Name),
        }
    }

    fn body(&mut self, in_loop: bool) -> Result<Vec<Statement>> {
        let outer = std::mem::replace(&mut self.in_loop, in_loop);
        self.depth += 1;
        let body = self.some(if self.depth > 6 { 0 } else { 4 }, Self::statement);
        (self.depth, self.in_loop) = (self.depth - 1, outer);
        body
    }

    fn definition(&mut self) -> Result<Box<Macro>> {
        let parameters = self.some(2, |x| Ok((x.variable()?, x.maybe(Self::expr)?)))?;
        Ok(Box::new(Macro::new(parameters, self.body(false)?)))
    }

    fn statement(&mut self) -> Result<Statement> {
        let in_loop = self.in_loop;
        Ok(match self.bytes.int_in_range(0..=12)? {
            1 => Statement::If(vec![(self.expr()?, self.body(in_loop)?)], self.body(in_loop)?),
            kind @ (2 | 3) => {
                let (target, items) = match kind {
                    2 => (Target::Name(Name::new("m")), name("messages")),
                    _ => (self.target()?, self.expr()?),
                };
                let (test, body) = (self.maybe(Self::expr)?, self.body(true)?);
                Statement::For(Box::new(For::new(target, items, test, body, self.body(in_loop)?)))
            }
            4 => Statement::Assign(self.target()?, self.expr()?),
            5 => Statement::Assign(Target::Attribute(Name::new("ns"), "n".into()), self.expr()?),
            6 => Statement::Capture(
                self.maybe(Self::target)?,
                Block::new(self.body(in_loop)?),
                Expr::Captured,
            ),
            7 => Statement::With(
                vec![(self.target()?, self.expr()?)],
                Block::new(self.body(in_loop)?),
            ),
            8 => Statement::Macro(Name::new("f"), self.definition()?),
            9 => Statement::CallBlock(self.arguments(name("f"))?, self.definition()?),
            10 if in_loop => Statement::Break,
            11 if in_loop => Statement::Continue,
            _ => Statement::Output(vec![self.expr()?]),
        })
    }
}

fn render(template: &Template, messages: &[Data], worlds: &[World]) -> Rendering {
    // A slow input is cut short, to leave time for others.
    let polls = Cell::new(0);
    let interrupted = &|| polls.replace(polls.get() + 1) > 1;
    template.render(&Request { variables: &[], messages, worlds, strftime: &|_| None, interrupted })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut maker = Maker { bytes: Unstructured::new(bytes), depth: 0, in_loop: false };
    let namespace = Expr::Call(call(name("namespace"), vec![]));
    let mut body = vec![Statement::Assign(Target::Name(Name::new("ns")), namespace)];
    body.extend(maker.body(false).unwrap_or_default());
    body.push(Statement::Output(vec![Expr::Attribute(Box::new(name("ns")), "n".into())]));
    let Ok(template) = Template::new(body) else { return };

    let message = |index: u32| {
        let field = |key, text| (Text::new(key, 0), Data::Str(Text::new(text, index + 1)));
        let role = ["user", "assistant", "user"][index as usize % 3];
        Data::Dict(vec![field("role", role), field("content", TEXTS[5 * index as usize % 12])])
    };
    let messages: Vec<_> = (0..6).map(message).collect();
    let worlds: Vec<_> =
        (0..14).map(|index| World { messages: index % 7, prompt: index >= 7 }).collect();
    // More than 64 worlds are held in another form.
    let many: Vec<_> = worlds.iter().flat_map(|&world| [world; 5]).collect();
    let (few, many) = (render(&template, &messages, &worlds), render(&template, &messages, &many));

    let is_certain = |outcome: &Result<Text, &Failure>| {
        matches!(outcome, Ok(_) | Err(Failure::Error | Failure::Raised(_)))
    };
    for (world, index) in worlds.iter().zip(0..) {
        let alone = render(&template, &messages, &[*world]);
        for together in [few.world(index), many.world(5 * index)] {
            if is_certain(&together) && is_certain(&alone.world(0)) {
                assert_eq!(together, alone.world(0), "{world:?} of {template:?}");
            }
        }
    }
});
