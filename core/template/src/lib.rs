//! Runs a chat template once for every prefix of a chat.
//!
//! To label a chat we need many renderings of it, which differ only in the number of messages and in
//! `add_generation_prompt`. Each such pair is a [`World`]. The evaluator runs all worlds in lockstep:
//! a statement runs under a set of worlds, an `if` splits the set, and a loop visits each message once
//! for all the worlds that hold it. The output is a list of [`Piece`]s, each with the worlds that write
//! it and the [`Origin`] of its text.
//!
//! Every world gets what Jinja would give, as transformers sets it up, or else
//! [`Failure::Unsupported`]. Parsing is left to Jinja: a [`Template`] is made from a [`syntax`] tree.
//!
//! ```
//! use tokenmill_template::syntax::{Expr, For, Name, Statement, Target};
//! use tokenmill_template::{Data, Request, Template, Text, World};
//!
//! let name = |name| Expr::Name(Name::new(name));
//! let text = |text| Expr::Constant(Data::Str(Text::new(text, 0)));
//!
//! // {% for m in messages %}{{ m }};{% endfor %}{% if add_generation_prompt %}>{% endif %}
//! let turn = vec![Statement::Output(vec![name("m"), text(";")])];
//! let turns = For::new(Target::Name(Name::new("m")), name("messages"), None, turn, vec![]);
//! let prompt = (name("add_generation_prompt"), vec![Statement::Output(vec![text(">")])]);
//! let body = vec![Statement::For(Box::new(turns)), Statement::If(vec![prompt], vec![])];
//!
//! let rendering = Template::new(body).unwrap().render(&Request {
//!     variables: &[],
//!     messages: &[Data::Str(Text::new("Hi", 1)), Data::Str(Text::new("Hello", 2))],
//!     worlds: &[World { messages: 2, prompt: false }, World { messages: 1, prompt: true }],
//!     strftime: &|_| None,
//!     interrupted: &|| false,
//! });
//!
//! // The first turn is written once, for both worlds.
//! let pieces: Vec<(&str, u32, Vec<u32>)> = (rendering.pieces.iter())
//!     .map(|p| (&rendering.text[p.bytes.clone()], p.origin, p.worlds.ranges().flatten().collect()))
//!     .collect();
//! assert_eq!(pieces, [
//!     ("Hi", 1, vec![0, 1]),
//!     (";", 0, vec![0, 1]),
//!     ("Hello", 2, vec![0]),
//!     (";", 0, vec![0]),
//!     (">", 0, vec![1]),
//! ]);
//! assert_eq!(rendering.world(1).unwrap().text, "Hi;>");
//! ```
//!
//! `values` is Python's behaviour in one world. `lockstep` runs a tree in many.

mod data;
mod lockstep;
mod request;
mod scopes;
pub mod syntax;
mod values;
mod worlds;

pub use data::{Data, Origin, REPLACED, Run, Text};
pub use request::{Failure, Piece, Rendering, Request, World};
pub use values::json::to_json;
pub use worlds::Worlds;

/// A template that is ready to run. Threads can share it: a rendering changes nothing in it.
#[derive(Debug)]
pub struct Template {
    root: syntax::Block,
    /// How many variables it has outside macros.
    slots: usize,
    /// The names that it looks up in the request and the globals.
    inputs: Vec<String>,
    /// About the length of its source, which counts towards the budget.
    size: usize,
}

impl Template {
    pub fn new(body: Vec<syntax::Statement>) -> Result<Self, syntax::Unsupported> {
        scopes::compile(body)
    }

    pub fn render(&self, request: &Request) -> Rendering {
        lockstep::render(self, request)
    }
}
