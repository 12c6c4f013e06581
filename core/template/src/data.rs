//! What goes into a rendering: JSON-like data, whose text remembers where it came from.

/// Where a character came from. The caller chooses the numbers; 0 is the template itself.
pub type Origin = u32;

/// Added to the origin of a character that `replace` took out, to give the origin of what the template
/// put in its place.
pub const REPLACED: Origin = 1 << 31;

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

    /// Adds text at the end. Neighbouring runs with one origin become one run.
    pub fn push(&mut self, text: &str, origin: Origin) {
        let (before, len) = (self.text.len() as u32, text.len() as u32);
        self.text.push_str(text);
        match self.runs.last_mut() {
            _ if len == 0 => {}
            Some(last) if last.origin == origin => last.len += len,
            Some(_) => self.runs.push(Run { len, origin }),
            None if origin == 0 => {}
            None => {
                if before > 0 {
                    self.runs.push(Run { len: before, origin: 0 });
                }
                self.runs.push(Run { len, origin });
            }
        }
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
