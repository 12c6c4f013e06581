//! A parsed template. The nodes follow `jinja2.nodes`.
//!
//! Whoever builds a tree leaves its slots and frames at their defaults. `Template::new` fills them in.

use crate::data::{Data, Text};
use crate::values::{Fault, filters, predicates};

/// How deeply statements and expressions may nest.
pub const DEEPEST: usize = 150;

/// A construct that the evaluator lacks, in words such as "the filter wordwrap".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported(pub String);

#[derive(Debug)]
pub enum Statement {
    Output(Vec<Expr>),
    /// The `if` and each `elif` with its body, and then the `else`.
    If(Vec<(Expr, Vec<Statement>)>, Vec<Statement>),
    For(Box<For>),
    Break,
    Continue,
    Assign(Target, Expr),
    /// A `set` block, or without a target a `filter` block. The expression is `Expr::Captured`, or
    /// filters of it.
    Capture(Option<Target>, Block, Expr),
    /// A `with` block. With no assignments it is a plain scope.
    With(Vec<(Target, Expr)>, Block),
    Macro(Name, Box<Macro>),
    /// The macro is the block's body, which the callee gets as `caller`.
    CallBlock(Box<Call>, Box<Macro>),
}

#[derive(Debug)]
pub enum Expr {
    /// Anything but a list or dict.
    Constant(Data),
    Name(Name),
    /// The text that the enclosing `Statement::Capture` wrote.
    Captured,
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    /// Keys and values in turn.
    Dict(Vec<Expr>),
    Attribute(Box<Expr>, String),
    Item(Box<[Expr; 2]>),
    /// The sequence, start, stop and step. One that is left out is the constant `None`.
    Slice(Box<[Expr; 4]>),
    Not(Box<Expr>),
    Negative(Box<Expr>),
    Positive(Box<Expr>),
    And(Box<[Expr; 2]>),
    Or(Box<[Expr; 2]>),
    Arithmetic(Operator, Box<[Expr; 2]>),
    Compare(Box<Expr>, Vec<(Comparison, Expr)>),
    Concat(Vec<Expr>),
    /// The test, the value if it holds, and the value if not.
    Conditional(Box<(Expr, Expr, Option<Expr>)>),
    Filter(Filter, Box<Call>),
    Test(Test, Box<Call>),
    Call(Box<Call>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}

#[derive(Debug)]
pub struct Call {
    /// What is called, filtered or tested.
    pub subject: Expr,
    pub positional: Vec<Expr>,
    pub named: Vec<(Text, Expr)>,
    /// `*arguments`
    pub star: Option<Expr>,
    /// `**arguments`
    pub double_star: Option<Expr>,
}

impl Call {
    pub fn new(subject: Expr, positional: Vec<Expr>) -> Self {
        Call { subject, positional, named: Vec::new(), star: None, double_star: None }
    }
}

#[derive(Debug)]
pub struct Filter {
    pub(crate) name: String,
    pub(crate) run: filters::Filter,
}

impl Filter {
    pub fn named(name: &str) -> Result<Self, Unsupported> {
        let run = filters::named(name).ok_or_else(|| Unsupported(format!("the filter {name}")))?;
        Ok(Filter { name: name.into(), run })
    }

    /// A filter that Jinja lacks too. It fails in the worlds that come to it.
    pub fn unknown() -> Self {
        Filter { name: String::new(), run: |_, _, _| Err(Fault::Error) }
    }
}

#[derive(Debug)]
pub struct Test(pub(crate) predicates::Predicate);

impl Test {
    pub fn named(name: &str) -> Result<Self, Unsupported> {
        predicates::named(name).map(Test).ok_or_else(|| Unsupported(format!("the test {name}")))
    }

    /// A test that Jinja lacks too. It fails in the worlds that come to it.
    pub fn unknown() -> Self {
        Test(predicates::Predicate::Unknown)
    }
}

#[derive(Clone, Debug)]
pub struct Name {
    pub(crate) name: String,
    pub(crate) slot: Slot,
}

impl Name {
    pub fn new(name: impl Into<String>) -> Self {
        Name { name: name.into(), slot: Slot::default() }
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    Name(Name),
    /// `namespace.attribute`
    Attribute(Name, String),
    Tuple(Vec<Target>),
}

/// Statements that have variables of their own.
#[derive(Debug, Default)]
pub struct Block {
    pub(crate) body: Vec<Statement>,
    /// What each of those variables holds when the block is entered.
    pub(crate) frame: Vec<(usize, Initial)>,
}

impl Block {
    pub fn new(body: Vec<Statement>) -> Self {
        Block { body, frame: Vec::new() }
    }
}

#[derive(Debug)]
pub struct For {
    pub(crate) target: Target,
    pub(crate) items: Expr,
    pub(crate) filter: Option<LoopFilter>,
    pub(crate) body: Block,
    pub(crate) otherwise: Block,
    /// The slot of `loop`, if the body uses it.
    pub(crate) state: Option<usize>,
}

/// The `if` of a `for`. It has a frame of its own, and so its own copy of the target.
#[derive(Debug)]
pub(crate) struct LoopFilter {
    pub target: Target,
    pub test: Expr,
    pub block: Block,
}

impl For {
    pub fn new(
        target: Target,
        items: Expr,
        test: Option<Expr>,
        body: Vec<Statement>,
        otherwise: Vec<Statement>,
    ) -> Self {
        let filter =
            test.map(|test| LoopFilter { target: target.clone(), test, block: Block::default() });
        let (body, otherwise) = (Block::new(body), Block::new(otherwise));
        For { target, items, filter, body, otherwise, state: None }
    }
}

#[derive(Debug, Default)]
pub struct Macro {
    pub(crate) parameters: Vec<(Name, Option<Expr>)>,
    pub(crate) body: Block,
    /// How many slots a call needs.
    pub(crate) slots: usize,
    /// The slots of these three special names, if the body uses them.
    pub(crate) caller: Option<usize>,
    pub(crate) kwargs: Option<usize>,
    pub(crate) varargs: Option<usize>,
}

impl Macro {
    /// Each parameter comes with its default, if it has one.
    pub fn new(parameters: Vec<(Name, Option<Expr>)>, body: Vec<Statement>) -> Self {
        Macro { parameters, body: Block::new(body), ..Macro::default() }
    }
}

/// Where a variable lives: in the macro (or template) so many definitions out, at this index.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Slot {
    pub hops: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Initial {
    Undefined,
    /// A copy of the variable of this name in an enclosing block.
    Outer(Slot),
    /// The request's variable or the global with this index in `Template::inputs`.
    Input(usize),
}
