//! Runs a chat template once for every prefix of a chat.

mod data;

use std::ops::Range;

pub use data::{Data, Origin, Run, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct World {
    pub messages: u32,
    pub prompt: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Raised(String),
    Error,
    Runaway(&'static str),
    Unsupported(String),
    Interrupted,
}

pub struct Request<'a> {
    pub variables: &'a [(&'a str, &'a Data)],
    pub messages: &'a [Data],
    pub worlds: &'a [World],
    pub strftime: &'a dyn Fn(&str) -> Option<String>,
    pub interrupted: &'a dyn Fn() -> bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Worlds(Vec<Range<u32>>);

impl Worlds {
    pub fn ranges(&self) -> impl Iterator<Item = Range<u32>> {
        self.0.iter().cloned()
    }

    pub fn contains(&self, index: u32) -> bool {
        self.0.iter().any(|range| range.contains(&index))
    }
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub bytes: Range<usize>,
    pub origin: Origin,
    pub worlds: Worlds,
}

#[derive(Clone, Debug, Default)]
pub struct Rendering {
    pub text: String,
    pub pieces: Vec<Piece>,
    pub failures: Vec<(Worlds, Failure)>,
}

pub struct Template {}

impl Template {
    pub fn render(&self, request: &Request) -> Rendering {
        let all = Worlds(std::iter::once(0..request.worlds.len() as u32).collect());
        let failures = vec![(all, Failure::Unsupported("any template".into()))];
        Rendering {
            failures,
            ..Rendering::default()
        }
    }
}

pub fn to_json(_value: &Data) -> Text {
    unimplemented!("the evaluator comes next")
}
