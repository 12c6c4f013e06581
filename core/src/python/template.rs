//! Jinja's parsed tree to a `Template`, and Python's values to `Data`.

use std::cell::Cell;
use std::sync::Arc;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use tokenmill_template::syntax::{
    self, Block, Call, Comparison, Expr, Filter, For, Macro, Name, Operator, Statement, Target,
    Test,
};
use tokenmill_template::{Data, Failure, Origin, Request, Template, Text, World};

pyo3::create_exception!(
    tokenmill._base._native,
    Unsupported,
    PyException,
    "The core lacks the construct that the message names."
);

const DEEPEST_DATA: usize = 100;

#[pyclass(frozen, name = "Template", module = "tokenmill._base._native")]
pub struct PyTemplate {
    pub template: Arc<Template>,
}

/// A world's text as (text, origin) runs, or the kind of its failure and that failure's words.
#[derive(IntoPyObject)]
enum Outcome {
    Runs(Vec<(String, Origin)>),
    Failure(&'static str, String),
}

#[pymethods]
impl PyTemplate {
    /// `tree` is a `jinja2.nodes.Template`, with each `generation` block turned into a `Scope`.
    #[new]
    fn new(tree: &Bound<'_, PyAny>) -> PyResult<Self> {
        let root = Node {
            object: tree.clone(),
            depth: 0,
            in_branch: false,
        };
        let template = Template::new(root.body("body")?).map_err(lacking)?;
        Ok(PyTemplate {
            template: Arc::new(template),
        })
    }

    /// For tests. Message i has the origin i + 1, and the variables have the origin after the last.
    fn render(
        &self,
        variables: &Bound<'_, PyDict>,
        messages: Vec<Bound<'_, PyAny>>,
        worlds: Vec<(u32, bool)>,
    ) -> PyResult<Vec<Outcome>> {
        let py = variables.py();
        let messages = (messages.iter().zip(1..))
            .map(|(message, origin)| data_of(message, origin))
            .collect::<PyResult<Vec<_>>>()?;
        let variables = (variables.iter())
            .map(|(name, value)| {
                Ok((
                    name.extract()?,
                    data_of(&value, messages.len() as Origin + 1)?,
                ))
            })
            .collect::<PyResult<Vec<(String, Data)>>>()?;
        let now = py
            .import("datetime")?
            .getattr("datetime")?
            .call_method0("now")?;
        let signal = Cell::new(None);
        let rendering = self.template.render(&Request {
            variables: &Vec::from_iter(variables.iter().map(|(name, value)| (&**name, value))),
            messages: &messages,
            worlds: &Vec::from_iter(
                worlds
                    .iter()
                    .map(|&(messages, prompt)| World { messages, prompt }),
            ),
            strftime: &|format| now.call_method1("strftime", (format,)).ok()?.extract().ok(),
            interrupted: &|| {
                py.check_signals()
                    .map_err(|error| signal.set(Some(error)))
                    .is_err()
            },
        });
        let outcomes = (0..worlds.len() as u32).map(|index| outcome(rendering.world(index)));
        signal.take().map_or_else(|| Ok(outcomes.collect()), Err)
    }
}

fn outcome(world: Result<Text, &Failure>) -> Outcome {
    match world {
        Ok(Text { text, runs }) if runs.is_empty() => Outcome::Runs(vec![(text, 0)]),
        Ok(Text { text, runs }) => {
            let mut rest = &*text;
            let runs = runs.iter().map(|run| {
                let taken;
                (taken, rest) = rest.split_at(run.len as usize);
                (taken.into(), run.origin)
            });
            Outcome::Runs(runs.collect())
        }
        Err(Failure::Raised(message)) => Outcome::Failure("raised", message.clone()),
        Err(Failure::Error) => Outcome::Failure("error", String::new()),
        Err(Failure::Runaway(words)) => Outcome::Failure("runaway", words.to_string()),
        Err(Failure::Unsupported(construct)) => Outcome::Failure("unsupported", construct.clone()),
        Err(Failure::Interrupted) => Outcome::Failure("interrupted", String::new()),
    }
}

fn lacking(syntax::Unsupported(construct): syntax::Unsupported) -> PyErr {
    Unsupported::new_err(construct)
}

/// A node of Jinja's tree.
struct Node<'py> {
    object: Bound<'py, PyAny>,
    depth: usize,
    /// Whether it is in an `if` of its own block. Only there may a filter or test be unknown.
    in_branch: bool,
}

impl<'py> Node<'py> {
    fn kind(&self) -> PyResult<String> {
        self.object.get_type().name()?.extract()
    }

    fn text(&self, field: &str) -> PyResult<String> {
        self.object.getattr(field)?.extract()
    }

    fn wrap(&self, object: Bound<'py, PyAny>) -> PyResult<Self> {
        let in_branch = match &*self.kind()? {
            "If" | "CondExpr" => true,
            "For" | "Macro" | "CallBlock" | "AssignBlock" | "FilterBlock" | "With" | "Scope" => {
                false
            }
            _ => self.in_branch,
        };
        match self.depth < syntax::DEEPEST {
            true => Ok(Node {
                object,
                depth: self.depth + 1,
                in_branch,
            }),
            false => Err(Unsupported::new_err("nesting so deep")),
        }
    }

    fn child(&self, field: &str) -> PyResult<Self> {
        self.wrap(self.object.getattr(field)?)
    }

    fn each<T>(&self, field: &str, read: fn(&Self) -> PyResult<T>) -> PyResult<Vec<T>> {
        let mut all = Vec::new();
        for object in self.object.getattr(field)?.try_iter()? {
            all.push(read(&self.wrap(object?)?)?);
        }
        Ok(all)
    }

    fn body(&self, field: &str) -> PyResult<Vec<Statement>> {
        self.each(field, Self::statement)
    }

    fn operand(&self, field: &str) -> PyResult<Expr> {
        self.child(field)?.expr()
    }

    fn optional(&self, field: &str) -> PyResult<Option<Expr>> {
        let child = self.child(field)?;
        (!child.object.is_none()).then(|| child.expr()).transpose()
    }

    fn statement(&self) -> PyResult<Statement> {
        let read: fn(&Self) -> PyResult<Statement> = match &*self.kind()? {
            "Output" => |node| node.each("nodes", Self::expr).map(Statement::Output),
            "If" => |node| {
                let branch = |node: &Self| Ok((node.operand("test")?, node.body("body")?));
                let mut branches = vec![branch(node)?];
                branches.extend(node.each("elif_", branch)?);
                Ok(Statement::If(branches, node.body("else_")?))
            },
            "For" if self.object.getattr("recursive")?.is_truthy()? => {
                return Err(Unsupported::new_err("a recursive loop"));
            }
            "For" => |node| {
                let (target, items) = (node.child("target")?.target()?, node.operand("iter")?);
                let (body, otherwise) = (node.body("body")?, node.body("else_")?);
                let each = For::new(target, items, node.optional("test")?, body, otherwise);
                Ok(Statement::For(Box::new(each)))
            },
            "Break" => |_| Ok(Statement::Break),
            "Continue" => |_| Ok(Statement::Continue),
            "Assign" => |node| {
                Ok(Statement::Assign(
                    node.child("target")?.target()?,
                    node.operand("node")?,
                ))
            },
            "AssignBlock" => |node| node.capture(Some(node.child("target")?.target()?)),
            "FilterBlock" => |node| node.capture(None),
            "Scope" => |node| Ok(Statement::With(Vec::new(), Block::new(node.body("body")?))),
            "With" => |node| {
                let targets = node.each("targets", Self::target)?;
                let pairs = targets.into_iter().zip(node.each("values", Self::expr)?);
                Ok(Statement::With(
                    pairs.collect(),
                    Block::new(node.body("body")?),
                ))
            },
            "Macro" => |node| Ok(Statement::Macro(node.name()?, node.definition()?)),
            "CallBlock" => |node| {
                let call = node.child("call")?;
                Ok(Statement::CallBlock(call.call()?, node.definition()?))
            },
            other => return Err(Unsupported::new_err(format!("the statement {other}"))),
        };
        read(self)
    }

    fn capture(&self, target: Option<Target>) -> PyResult<Statement> {
        let filter = self.optional("filter")?.unwrap_or(Expr::Captured);
        Ok(Statement::Capture(
            target,
            Block::new(self.body("body")?),
            filter,
        ))
    }

    fn name(&self) -> PyResult<Name> {
        self.identifier("name").map(Name::new)
    }

    /// Jinja makes Python names of these, and Python takes some different letters for the same.
    fn identifier(&self, field: &str) -> PyResult<String> {
        let name = Some(self.text(field)?).filter(|name| name.is_ascii());
        name.ok_or_else(|| Unsupported::new_err("a name that is not in ASCII"))
    }

    fn definition(&self) -> PyResult<Box<Macro>> {
        let (names, mut defaults) = (
            self.each("args", Self::name)?,
            self.each("defaults", Self::expr)?,
        );
        let mut parameters: Vec<_> = names
            .into_iter()
            .rev()
            .map(|name| (name, defaults.pop()))
            .collect();
        parameters.reverse();
        Ok(Box::new(Macro::new(parameters, self.body("body")?)))
    }

    fn target(&self) -> PyResult<Target> {
        match &*self.kind()? {
            "NSRef" => Ok(Target::Attribute(self.name()?, self.text("attr")?)),
            "Tuple" => self.each("items", Self::target).map(Target::Tuple),
            _ => self.name().map(Target::Name),
        }
    }

    fn call(&self) -> PyResult<Box<Call>> {
        let keyword = |node: &Self| {
            Ok((
                Text::new(node.identifier("key")?, 0),
                node.operand("value")?,
            ))
        };
        Ok(Box::new(Call {
            // The first filter of a block has no operand.
            subject: self.optional("node")?.unwrap_or(Expr::Captured),
            positional: self.each("args", Self::expr)?,
            named: self.each("kwargs", keyword)?,
            star: self.optional("dyn_args")?,
            double_star: self.optional("dyn_kwargs")?,
        }))
    }

    fn both(&self) -> PyResult<Box<[Expr; 2]>> {
        Ok(Box::new([self.operand("left")?, self.operand("right")?]))
    }

    /// Each kind is read by a function of its own, which keeps the frames of this recursion small.
    fn expr(&self) -> PyResult<Expr> {
        let read: fn(&Self) -> PyResult<Expr> = match &*self.kind()? {
            "Const" => |node| data_of(&node.object.getattr("value")?, 0).map(Expr::Constant),
            "TemplateData" => |node| data_of(&node.object.getattr("data")?, 0).map(Expr::Constant),
            "Name" => |node| node.name().map(Expr::Name),
            "List" => |node| node.each("items", Self::expr).map(Expr::List),
            "Tuple" => |node| node.each("items", Self::expr).map(Expr::Tuple),
            "Concat" => |node| node.each("nodes", Self::expr).map(Expr::Concat),
            "Dict" => |node| {
                let pairs = node.each("items", |pair| {
                    Ok([pair.operand("key")?, pair.operand("value")?])
                })?;
                Ok(Expr::Dict(pairs.into_iter().flatten().collect()))
            },
            "Getattr" => |node| {
                Ok(Expr::Attribute(
                    Box::new(node.operand("node")?),
                    node.text("attr")?,
                ))
            },
            "Getitem" => Self::subscript,
            "Not" => |node| Ok(Expr::Not(Box::new(node.operand("node")?))),
            "Neg" => |node| Ok(Expr::Negative(Box::new(node.operand("node")?))),
            "Pos" => |node| Ok(Expr::Positive(Box::new(node.operand("node")?))),
            "And" => |node| node.both().map(Expr::And),
            "Or" => |node| node.both().map(Expr::Or),
            "Add" => |node| Ok(Expr::Arithmetic(Operator::Add, node.both()?)),
            "Sub" => |node| Ok(Expr::Arithmetic(Operator::Subtract, node.both()?)),
            "Mul" => |node| Ok(Expr::Arithmetic(Operator::Multiply, node.both()?)),
            "Div" => |node| Ok(Expr::Arithmetic(Operator::Divide, node.both()?)),
            "FloorDiv" => |node| Ok(Expr::Arithmetic(Operator::FloorDivide, node.both()?)),
            "Mod" => |node| Ok(Expr::Arithmetic(Operator::Modulo, node.both()?)),
            "Pow" => |node| Ok(Expr::Arithmetic(Operator::Power, node.both()?)),
            "Compare" => |node| {
                Ok(Expr::Compare(
                    Box::new(node.operand("expr")?),
                    node.each("ops", Self::comparison)?,
                ))
            },
            "CondExpr" => |node| {
                let parts = (
                    node.operand("test")?,
                    node.operand("expr1")?,
                    node.optional("expr2")?,
                );
                Ok(Expr::Conditional(Box::new(parts)))
            },
            "Filter" => |node| {
                let filter = node.look_up("filters", Filter::named, Filter::unknown())?;
                Ok(Expr::Filter(filter, node.call()?))
            },
            "Test" => |node| {
                let test = node.look_up("tests", Test::named, Test::unknown())?;
                Ok(Expr::Test(test, node.call()?))
            },
            "Call" => |node| node.call().map(Expr::Call),
            other => return Err(Unsupported::new_err(format!("the expression {other}"))),
        };
        read(self)
    }

    /// `table` is "filters" or "tests".
    fn look_up<T>(
        &self,
        table: &str,
        named: fn(&str) -> Result<T, syntax::Unsupported>,
        unknown: T,
    ) -> PyResult<T> {
        let name = self.text("name")?;
        named(&name).or_else(|construct| {
            let module = self.object.py().import(format!("jinja2.{table}"))?;
            match self.in_branch && !module.getattr(table.to_uppercase())?.contains(&name)? {
                true => Ok(unknown),
                false => Err(lacking(construct)),
            }
        })
    }

    fn subscript(&self) -> PyResult<Expr> {
        let (object, key) = (self.operand("node")?, self.child("arg")?);
        if key.kind()? != "Slice" {
            return Ok(Expr::Item(Box::new([object, key.expr()?])));
        }
        let bound =
            |field| Ok::<_, PyErr>(key.optional(field)?.unwrap_or(Expr::Constant(Data::None)));
        Ok(Expr::Slice(Box::new([
            object,
            bound("start")?,
            bound("stop")?,
            bound("step")?,
        ])))
    }

    fn comparison(&self) -> PyResult<(Comparison, Expr)> {
        let how = match &*self.text("op")? {
            "eq" => Comparison::Equal,
            "ne" => Comparison::NotEqual,
            "lt" => Comparison::Less,
            "lteq" => Comparison::LessOrEqual,
            "gt" => Comparison::Greater,
            "gteq" => Comparison::GreaterOrEqual,
            "in" => Comparison::In,
            "notin" => Comparison::NotIn,
            other => return Err(Unsupported::new_err(format!("the comparison {other}"))),
        };
        Ok((how, self.operand("expr")?))
    }
}

/// A Python value as data, in which every string and key has the given origin.
pub fn data_of(value: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Data> {
    nested_data(value, origin, 0)
}

fn nested_data(value: &Bound<'_, PyAny>, origin: Origin, depth: usize) -> PyResult<Data> {
    if depth > DEEPEST_DATA {
        return Err(Unsupported::new_err("data that is nested so deeply"));
    }
    // A subclass may print or compare in its own way, so only the exact types will do.
    if let Ok(text) = value.cast_exact::<PyString>() {
        Ok(Data::Str(text_of(text, origin)?))
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        let mut pairs = Vec::with_capacity(dict.len());
        for (key, item) in dict {
            let key = key
                .cast_exact::<PyString>()
                .map_err(|_| Unsupported::new_err("a key that is not a string"))?;
            pairs.push((
                text_of(key, origin)?,
                nested_data(&item, origin, depth + 1)?,
            ));
        }
        Ok(Data::Dict(pairs))
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        let items = list
            .iter()
            .map(|item| nested_data(&item, origin, depth + 1));
        Ok(Data::List(items.collect::<PyResult<_>>()?))
    } else if value.is_none() {
        Ok(Data::None)
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        Ok(Data::Bool(flag.is_true()))
    } else if value.is_exact_instance_of::<PyInt>() {
        value
            .extract()
            .map(Data::Int)
            .or_else(|_| match value.str() {
                Ok(digits) => Ok(Data::BigInt(digits.to_string())),
                Err(_) => Err(Unsupported::new_err("an integer too long to print")),
            })
    } else if let Ok(number) = value.cast_exact::<PyFloat>() {
        Ok(Data::Float(number.value()))
    } else {
        let kind = value.get_type().name()?;
        Err(Unsupported::new_err(format!("a value of the type {kind}")))
    }
}

fn text_of(text: &Bound<'_, PyString>, origin: Origin) -> PyResult<Text> {
    match text.to_str() {
        Ok(text) if u32::try_from(text.len()).is_ok() => Ok(Text::new(text, origin)),
        Ok(_) => Err(Unsupported::new_err("a text of 4 GB or more")),
        Err(_) => Err(Unsupported::new_err("a lone surrogate")),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Unsupported", module.py().get_type::<Unsupported>())?;
    module.add_class::<PyTemplate>()
}
