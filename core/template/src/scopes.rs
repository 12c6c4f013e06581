//! Gives each variable a slot, by Jinja's rules of scope (`jinja2.idtracking`).
//!
//! A block is read twice. The first pass declares the names that the block itself uses, and stops at
//! inner blocks. The second binds each use to its slot, and enters the inner blocks. So an inner block
//! sees an outer variable even if that is only set further down, as in Jinja.

use std::collections::{HashMap, HashSet};

use crate::Template;
use crate::data::Data;
use crate::syntax::{
    Block, Call, DEEPEST, Expr, For, Initial, Macro, Name, Slot, Statement, Target, Unsupported,
};
use crate::values::methods;

type Outcome = Result<(), Unsupported>;

pub(crate) fn compile(body: Vec<Statement>) -> Result<Template, Unsupported> {
    let mut root = Block::new(body);
    let mut size = 0;
    walk(&mut root.body, 0, &mut |node| check(node, &mut size))?;
    let mut scopes = Scopes { slots: vec![0], ..Scopes::default() };
    scopes.open();
    scopes.finish(&mut root)?;
    let mut inputs: Vec<_> = scopes.inputs.into_iter().collect();
    inputs.sort_by_key(|&(_, index)| index);
    let inputs = inputs.into_iter().map(|(name, _)| name).collect();
    Ok(Template { root, slots: scopes.slots[0], inputs, size })
}

fn lacking(construct: impl Into<String>) -> Outcome {
    Err(Unsupported(construct.into()))
}

/// Refuses what can be seen not to work, and adds up the template's size.
fn check(node: Node, size: &mut usize) -> Outcome {
    *size += 8;
    match node {
        Node::Read(Expr::Constant(Data::Str(text))) => *size += text.text.len(),
        Node::Read(Expr::Constant(Data::Float(x))) if !x.is_finite() => {
            return lacking("an infinite number");
        }
        Node::Read(Expr::Constant(Data::List(_) | Data::Dict(_))) => {
            return lacking("a constant list or dict");
        }
        Node::Read(Expr::Name(name)) if name.name == "self" => return lacking("the variable self"),
        Node::Read(Expr::Call(call)) => match &call.subject {
            Expr::Attribute(_, name) if methods::is_lacking(name) => {
                return lacking(format!("the method {name}"));
            }
            Expr::Name(Name { name, .. }) if matches!(&**name, "lipsum" | "cycler" | "joiner") => {
                return lacking(format!("the function {name}"));
            }
            _ => return check_keywords(call),
        },
        Node::Read(Expr::Filter(_, call) | Expr::Test(_, call)) => return check_keywords(call),
        Node::Written("loop") => return lacking("a variable named loop"),
        _ => {}
    }
    Ok(())
}

/// Jinja's own calls take these keywords, so they never reach the callee.
pub(crate) fn is_reserved(keyword: &str) -> bool {
    matches!(keyword, "self" | "_loop_vars" | "_block_vars")
}

fn check_keywords(call: &Call) -> Outcome {
    let mut seen = HashSet::new();
    match call.named.iter().all(|(name, _)| seen.insert(&name.text) && !is_reserved(&name.text)) {
        true => Ok(()),
        false => lacking("a keyword argument that is reserved or given twice"),
    }
}

#[derive(Default)]
struct Frame {
    /// How many macro definitions enclose it.
    level: usize,
    names: HashMap<String, usize>,
    initial: Vec<(usize, Initial)>,
}

#[derive(Default)]
struct Scopes {
    frames: Vec<Frame>,
    /// The number of slots so far in the template and in each macro that is being read.
    slots: Vec<usize>,
    inputs: HashMap<String, usize>,
    in_loop: bool,
}

impl Scopes {
    fn open(&mut self) {
        self.frames.push(Frame { level: self.slots.len() - 1, ..Frame::default() });
    }

    /// Reads the body in the frame that is open, and closes that.
    fn finish(&mut self, block: &mut Block) -> Outcome {
        self.declare(&mut block.body, false);
        self.bind(&mut block.body)?;
        self.close(block);
        Ok(())
    }

    fn close(&mut self, block: &mut Block) {
        block.frame = self.frames.pop().unwrap_or_default().initial;
    }

    fn find(&self, name: &str) -> Option<Slot> {
        self.frames.iter().rev().find_map(|frame| {
            let hops = self.slots.len() - 1 - frame.level;
            frame.names.get(name).map(|&index| Slot { hops, index })
        })
    }

    /// The slot of `name` in the innermost frame. The first definition is the one that counts.
    fn define(&mut self, name: &str, initial: Option<Initial>) -> usize {
        let innermost = self.frames.len() - 1;
        let frame = &mut self.frames[innermost];
        *frame.names.entry(name.into()).or_insert_with(|| {
            let index = self.slots[frame.level];
            self.slots[frame.level] += 1;
            frame.initial.extend(initial.map(|initial| (index, initial)));
            index
        })
    }

    fn input(&mut self, name: &str) -> Initial {
        let next = self.inputs.len();
        Initial::Input(*self.inputs.entry(name.into()).or_insert(next))
    }

    fn load(&mut self, name: &str) {
        if self.find(name).is_none() {
            let initial = self.input(name);
            self.define(name, Some(initial));
        }
    }

    fn store(&mut self, name: &str, in_branch: bool) {
        let initial = match self.find(name) {
            Some(outer) => Initial::Outer(outer),
            None if in_branch => self.input(name),
            None => Initial::Undefined,
        };
        self.define(name, Some(initial));
    }

    fn declare(&mut self, body: &mut [Statement], in_branch: bool) {
        for statement in body {
            match statement {
                Statement::Output(values) => values.iter_mut().for_each(|x| self.declare_loads(x)),
                Statement::If(branches, otherwise) => {
                    for (test, body) in branches {
                        self.declare_loads(test);
                        self.declare(body, true);
                    }
                    self.declare(otherwise, true);
                }
                Statement::For(each) => self.declare_loads(&mut each.items),
                Statement::Break | Statement::Continue => {}
                Statement::Assign(target, value) => {
                    self.declare_loads(value);
                    self.declare_stores(target, in_branch);
                }
                Statement::Capture(Some(target), ..) => self.declare_stores(target, in_branch),
                Statement::Capture(None, _, filter) => self.declare_loads(filter),
                Statement::With(pairs, _) => {
                    pairs.iter_mut().for_each(|(_, x)| self.declare_loads(x))
                }
                Statement::Macro(name, _) => self.store(&name.name, in_branch),
                Statement::CallBlock(call, _) => operands(call).for_each(|x| self.declare_loads(x)),
            }
        }
    }

    fn declare_loads(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Name(name) => self.load(&name.name),
            _ => children(expr).into_iter().for_each(|x| self.declare_loads(x)),
        }
    }

    fn declare_stores(&mut self, target: &Target, in_branch: bool) {
        match target {
            Target::Name(name) => self.store(&name.name, in_branch),
            Target::Attribute(name, _) => self.load(&name.name),
            Target::Tuple(all) => all.iter().for_each(|x| self.declare_stores(x, in_branch)),
        }
    }

    fn parameter(&mut self, target: &mut Target) -> Outcome {
        match target {
            Target::Name(name) => name.slot.index = self.define(&name.name, None),
            Target::Attribute(..) => return lacking("an attribute as a parameter"),
            Target::Tuple(all) => all.iter_mut().try_for_each(|x| self.parameter(x))?,
        }
        Ok(())
    }

    fn bind(&mut self, body: &mut [Statement]) -> Outcome {
        body.iter_mut().try_for_each(|statement| self.bind_statement(statement))
    }

    fn bind_statement(&mut self, statement: &mut Statement) -> Outcome {
        match statement {
            Statement::Output(values) => values.iter_mut().try_for_each(|x| self.bind_expr(x)),
            Statement::If(branches, otherwise) => {
                for (test, body) in branches {
                    self.bind_expr(test)?;
                    self.bind(body)?;
                }
                self.bind(otherwise)
            }
            Statement::For(each) => self.bind_loop(each),
            Statement::Break | Statement::Continue if self.in_loop => Ok(()),
            Statement::Break | Statement::Continue => lacking("break or continue outside a loop"),
            Statement::Assign(target, value) => {
                self.bind_expr(value)?;
                self.bind_target(target)
            }
            Statement::Capture(target, block, filter) => {
                target.iter_mut().try_for_each(|x| self.bind_target(x))?;
                self.open();
                self.declare(&mut block.body, false);
                self.bind_expr(filter)?;
                self.finish(block)
            }
            Statement::With(pairs, block) => {
                pairs.iter_mut().try_for_each(|(_, x)| self.bind_expr(x))?;
                self.open();
                pairs.iter_mut().try_for_each(|(x, _)| self.parameter(x))?;
                self.finish(block)
            }
            Statement::Macro(name, definition) => {
                self.bind_name(name)?;
                self.bind_macro(definition)
            }
            Statement::CallBlock(call, caller) => {
                operands(call).try_for_each(|x| self.bind_expr(x))?;
                self.bind_macro(caller)
            }
        }
    }

    fn bind_loop(&mut self, each: &mut For) -> Outcome {
        self.bind_expr(&mut each.items)?;
        if let Some(filter) = &mut each.filter {
            self.open();
            self.parameter(&mut filter.target)?;
            self.declare_loads(&mut filter.test);
            self.bind_expr(&mut filter.test)?;
            self.close(&mut filter.block);
        }
        self.open();
        if reads_first(&mut each.body.body, "loop") {
            each.state = Some(self.define("loop", None));
        }
        self.parameter(&mut each.target)?;
        let outer = std::mem::replace(&mut self.in_loop, true);
        self.finish(&mut each.body)?;
        self.in_loop = outer;
        self.open();
        self.finish(&mut each.otherwise)
    }

    fn bind_macro(&mut self, definition: &mut Macro) -> Outcome {
        let outer = std::mem::replace(&mut self.in_loop, false);
        self.slots.push(0);
        self.open();
        for (position, (name, _)) in definition.parameters.iter_mut().enumerate() {
            name.slot.index = self.define(&name.name, Some(Initial::Undefined));
            if name.slot.index != position || name.name == "caller" {
                return lacking(format!("the parameter {} here", name.name));
            }
        }
        [definition.caller, definition.kwargs, definition.varargs] =
            ["caller", "kwargs", "varargs"].map(|special| {
                let taken = definition.parameters.iter().any(|(name, _)| name.name == special);
                let used = !taken && reads_first(&mut definition.body.body, special);
                used.then(|| self.define(special, None))
            });
        for default in definition.parameters.iter_mut().flat_map(|(_, x)| x) {
            self.declare_loads(default);
        }
        self.declare(&mut definition.body.body, false);
        for default in definition.parameters.iter_mut().flat_map(|(_, x)| x) {
            self.bind_expr(default)?;
        }
        self.finish(&mut definition.body)?;
        definition.slots = self.slots.pop().unwrap_or(0);
        self.in_loop = outer;
        Ok(())
    }

    fn bind_name(&self, name: &mut Name) -> Outcome {
        match self.find(&name.name) {
            Some(slot) => name.slot = slot,
            None => return lacking(format!("the variable {} in a set block's filter", name.name)),
        }
        Ok(())
    }

    fn bind_target(&self, target: &mut Target) -> Outcome {
        match target {
            Target::Name(name) | Target::Attribute(name, _) => self.bind_name(name),
            Target::Tuple(all) if all.iter().any(|x| matches!(x, Target::Attribute(..))) => {
                lacking("an attribute in a tuple that is assigned to")
            }
            Target::Tuple(all) => all.iter_mut().try_for_each(|x| self.bind_target(x)),
        }
    }

    fn bind_expr(&self, expr: &mut Expr) -> Outcome {
        match expr {
            Expr::Name(name) => self.bind_name(name),
            _ => children(expr).into_iter().try_for_each(|x| self.bind_expr(x)),
        }
    }
}

/// Whether the first mention of `wanted`, in inner blocks too, reads it.
fn reads_first(body: &mut [Statement], wanted: &str) -> bool {
    let mut first = None;
    let walked = walk(body, 0, &mut |node| {
        match node {
            Node::Read(Expr::Name(name)) if name.name == wanted => first = first.or(Some(true)),
            Node::Written(name) if name == wanted => first = first.or(Some(false)),
            _ => {}
        }
        Ok(())
    });
    walked.is_ok() && first == Some(true)
}

enum Node<'t> {
    Read(&'t Expr),
    Written(&'t str),
}

type Visitor<'v> = &'v mut dyn FnMut(Node) -> Outcome;

/// Visits everything in the order of Jinja's own visitors, and refuses a tree that is too deep.
fn walk(body: &mut [Statement], depth: usize, visit: Visitor) -> Outcome {
    let depth = deeper(depth)?;
    for statement in body {
        match statement {
            Statement::Output(values) => {
                values.iter_mut().try_for_each(|x| walk_expr(x, depth, visit))?
            }
            Statement::If(branches, otherwise) => {
                for (test, body) in branches {
                    walk_expr(test, depth, visit)?;
                    walk(body, depth, visit)?;
                }
                walk(otherwise, depth, visit)?;
            }
            Statement::For(each) => {
                walk_target(&each.target, depth, visit)?;
                walk_expr(&mut each.items, depth, visit)?;
                walk(&mut each.body.body, depth, visit)?;
                walk(&mut each.otherwise.body, depth, visit)?;
                each.filter.iter_mut().try_for_each(|x| walk_expr(&mut x.test, depth, visit))?;
            }
            Statement::Break | Statement::Continue => {}
            Statement::Assign(target, value) => {
                walk_target(target, depth, visit)?;
                walk_expr(value, depth, visit)?;
            }
            Statement::Capture(Some(target), block, filter) => {
                walk_target(target, depth, visit)?;
                walk_expr(filter, depth, visit)?;
                walk(&mut block.body, depth, visit)?;
            }
            Statement::Capture(None, block, filter) => {
                walk(&mut block.body, depth, visit)?;
                walk_expr(filter, depth, visit)?;
            }
            Statement::With(pairs, block) => {
                pairs.iter().try_for_each(|(x, _)| walk_target(x, depth, visit))?;
                pairs.iter_mut().try_for_each(|(_, x)| walk_expr(x, depth, visit))?;
                walk(&mut block.body, depth, visit)?;
            }
            Statement::Macro(_, definition) => walk_macro(definition, depth, visit)?,
            Statement::CallBlock(call, caller) => {
                operands(call).try_for_each(|x| walk_expr(x, depth, visit))?;
                walk_macro(caller, depth, visit)?;
            }
        }
    }
    Ok(())
}

fn walk_macro(definition: &mut Macro, depth: usize, visit: Visitor) -> Outcome {
    for (name, _) in &definition.parameters {
        visit(Node::Written(&name.name))?;
    }
    for default in definition.parameters.iter_mut().flat_map(|(_, x)| x) {
        walk_expr(default, depth, visit)?;
    }
    walk(&mut definition.body.body, depth, visit)
}

fn walk_target(target: &Target, depth: usize, visit: Visitor) -> Outcome {
    match target {
        Target::Name(name) => visit(Node::Written(&name.name)),
        Target::Attribute(..) => Ok(()),
        Target::Tuple(all) => all.iter().try_for_each(|x| walk_target(x, deeper(depth)?, visit)),
    }
}

fn walk_expr(expr: &mut Expr, depth: usize, visit: Visitor) -> Outcome {
    visit(Node::Read(expr))?;
    children(expr).into_iter().try_for_each(|x| walk_expr(x, deeper(depth)?, visit))
}

fn deeper(depth: usize) -> Result<usize, Unsupported> {
    match depth < DEEPEST {
        true => Ok(depth + 1),
        false => Err(Unsupported("nesting so deep".into())),
    }
}

fn operands(call: &mut Call) -> impl Iterator<Item = &mut Expr> {
    std::iter::once(&mut call.subject)
        .chain(&mut call.positional)
        .chain(call.named.iter_mut().map(|(_, x)| x))
        .chain(&mut call.star)
        .chain(&mut call.double_star)
}

fn children(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Constant(_) | Expr::Name(_) | Expr::Captured => Vec::new(),
        Expr::List(all) | Expr::Tuple(all) | Expr::Dict(all) | Expr::Concat(all) => {
            all.iter_mut().collect()
        }
        Expr::Attribute(x, _) | Expr::Not(x) | Expr::Negative(x) | Expr::Positive(x) => vec![x],
        Expr::Item(two) | Expr::And(two) | Expr::Or(two) | Expr::Arithmetic(_, two) => {
            two.iter_mut().collect()
        }
        Expr::Slice(four) => four.iter_mut().collect(),
        Expr::Compare(first, rest) => {
            std::iter::once(&mut **first).chain(rest.iter_mut().map(|(_, x)| x)).collect()
        }
        Expr::Conditional(parts) => {
            let (test, yes, no) = &mut **parts;
            [test, yes].into_iter().chain(no).collect()
        }
        Expr::Filter(_, call) | Expr::Test(_, call) | Expr::Call(call) => operands(call).collect(),
    }
}
