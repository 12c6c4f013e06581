//! What goes into a rendering: JSON-like data, whose text remembers where it came from.

/// Where a character came from. The caller chooses the numbers; 0 is the template itself.
pub type Origin = u32;

/// So many bytes with one origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub len: u32,
    pub origin: Origin,
}

/// A string and its origins. The runs cover the text and end at character boundaries, or there are
/// none, and then all of the text has origin 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    pub text: String,
    pub runs: Vec<Run>,
}

impl Text {
    /// A text that has one origin throughout.
    pub fn new(text: impl Into<String>, origin: Origin) -> Self {
        let text = text.into();
        let len = text.len() as u32;
        let runs = match origin != 0 && len != 0 {
            true => vec![Run { len, origin }],
            false => Vec::new(),
        };
        Text { text, runs }
    }
}

/// A value as Python's `json` reads it.
#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    None,
    Bool(bool),
    Int(i64),
    /// An integer outside `i64`, in decimal, as Python prints it.
    BigInt(String),
    Float(f64),
    Str(Text),
    List(Vec<Data>),
    /// No key comes twice.
    Dict(Vec<(Text, Data)>),
}
