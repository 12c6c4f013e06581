//! A chat, the segments of its text, and the form in which a template is given its messages.

use std::mem::take;
use std::ops::Range;

use tokenmill_template::{Data, Origin, REPLACED, Run, Text, to_json};

use super::grammar::{Tokens, trim_end, trim_start};
use super::history::excerpt;

/// The origin of all the user's text, but for the first and last character of a segment.
pub const DATA: Origin = 1;
/// That origin, in a tool's result.
pub const RESULT: Origin = 2;
const IS_FIRST: Origin = 1;
const IS_LAST: Origin = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

impl Role {
    pub fn named(name: &str) -> Option<Role> {
        let all = [
            Role::User,
            Role::Assistant,
            Role::Tool,
            Role::System,
            Role::Developer,
        ];
        all.into_iter().find(|role| role.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Role::System => "system",
            Role::Developer => "developer",
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Tool => "tool",
        }
    }
}

pub struct Chat {
    pub messages: Vec<Message>,
    pub tools: Option<Data>,
    pub arguments: Vec<(String, Data)>,
}

pub struct Message {
    pub role: Role,
    pub texts: Vec<Text>,
    pub reasoning: Option<Text>,
    pub calls: Vec<Call>,
    pub train: bool,
    pub why_untrained: u8,
    pub extra: Vec<(Text, Data)>,
    pub mask: Option<Box<Mask>>,
}

/// What is untrained in a partly trained answer.
pub struct Mask {
    /// The part of the content, and the bytes within it.
    pub text: Vec<(usize, Range<usize>)>,
    pub calls: Vec<usize>,
    pub reasoning: bool,
    /// The pieces of the content, and whether each is trained. `Segments::mark` lists them.
    pub pieces: Vec<(Piece, bool)>,
}

pub enum Piece {
    Segment(usize),
    Marker(String),
}

pub struct Call {
    pub name: Text,
    pub arguments: Data,
    pub id: Option<Text>,
    /// Whether the id spells the tool's name, as functions.tide:0 does.
    pub is_named_by_id: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Content(Role),
    Reasoning,
    /// These two hold the number of the call.
    Name(usize),
    Arguments(usize),
    Tools,
}

/// A run of a message's text between the template's markers, without whitespace at its ends.
pub struct Segment {
    pub kind: Kind,
    /// `None` for the tools.
    pub message: Option<usize>,
    pub why_untrained: u8,
    /// How it begins, for warnings to quote.
    pub beginning: String,
}

impl Segment {
    /// Templates move system text and tools about, so those cannot show where a turn is.
    pub fn is_placed(&self) -> bool {
        !matches!(
            self.kind,
            Kind::Tools | Kind::Content(Role::System | Role::Developer)
        )
    }
}

/// Segment `s` has two marks: `2 * s` is its first character, and `2 * s + 1` its last.
#[derive(Default)]
pub struct Segments {
    pub all: Vec<Segment>,
    /// Where each message's segments start, and then where the last one's end.
    starts: Vec<usize>,
}

impl Segments {
    /// Gives the first and last character of each of the chat's segments an origin of its own.
    pub fn mark(chat: &mut Chat, cuts: &Tokens) -> Segments {
        let mut segments = Segments::default();
        for (number, message) in chat.messages.iter_mut().enumerate() {
            segments.starts.push(segments.all.len());
            for (at, call) in message.calls.iter_mut().enumerate() {
                segments.mark_text(&mut call.name, Kind::Name(at), Some(number), cuts, None);
                segments.mark_data(&mut call.arguments, Kind::Arguments(at), Some(number), cuts);
            }
            for (part, text) in message.texts.iter_mut().enumerate() {
                let mask = message.mask.as_deref_mut().map(|mask| (mask, part));
                segments.mark_text(text, Kind::Content(message.role), Some(number), cuts, mask);
            }
            if let Some(text) = &mut message.reasoning {
                segments.mark_text(text, Kind::Reasoning, Some(number), cuts, None);
            }
            for segment in &mut segments.all[segments.starts[number]..] {
                segment.why_untrained = message.why_untrained;
            }
        }
        segments.starts.push(segments.all.len());
        if let Some(Data::List(tools)) = &mut chat.tools {
            for text in tools.iter_mut().filter_map(description_or_name) {
                segments.mark_data(text, Kind::Tools, None, cuts);
            }
        }
        segments
    }

    pub fn of_message(&self, number: usize) -> Range<usize> {
        self.starts[number]..self.starts[number + 1]
    }

    /// The marks that a piece of text with this origin carries.
    pub fn marks_of(origin: Origin) -> impl Iterator<Item = usize> {
        let segment = ((origin & !REPLACED) >> 2)
            .checked_sub(1)
            .map(|segment| segment as usize);
        let ends = [IS_FIRST, IS_LAST].into_iter().enumerate();
        ends.filter_map(move |(end, flag)| Some(2 * segment.filter(|_| origin & flag != 0)? + end))
    }

    fn mark_data(&mut self, data: &mut Data, kind: Kind, message: Option<usize>, cuts: &Tokens) {
        match data {
            Data::Str(text) => self.mark_text(text, kind, message, cuts, None),
            Data::List(items) => items
                .iter_mut()
                .for_each(|i| self.mark_data(i, kind, message, cuts)),
            Data::Dict(pairs) => pairs
                .iter_mut()
                .for_each(|(_, i)| self.mark_data(i, kind, message, cuts)),
            _ => {}
        }
    }

    /// With a mask and the number of this part, the text is also cut at the mask's edges.
    fn mark_text(
        &mut self,
        marked: &mut Text,
        kind: Kind,
        message: Option<usize>,
        cuts: &Tokens,
        mut mask: Option<(&mut Mask, usize)>,
    ) {
        let Text { text, runs } = marked;
        let data = runs.first().map_or(DATA, |run| run.origin);
        runs.clear();
        let mut covered = 0;
        let mut cover = |to: usize, origin: Origin| {
            if to > covered {
                let len = (to - covered) as u32;
                runs.push(Run { len, origin });
                covered = to;
            }
        };
        let ranges = mask
            .iter()
            .flat_map(|(mask, part)| mask.text.iter().filter(|own| own.0 == *part));
        let edges: Vec<usize> = ranges
            .flat_map(|(_, range)| [range.start, range.end])
            .collect();
        let mut from = 0;
        for (stretch, end) in edges.into_iter().chain([text.len()]).enumerate() {
            let mut list = |piece: &dyn Fn() -> Piece| {
                if let Some((mask, _)) = &mut mask {
                    mask.pieces.push((piece(), stretch % 2 == 0));
                }
            };
            let end = end.max(from);
            for cut in cuts
                .find_in(text, from..end)
                .chain(std::iter::once(end..end))
            {
                let rest = trim_start(&text[from..cut.start]);
                let (start, core) = (cut.start - rest.len(), trim_end(rest));
                if let Some((last, _)) = core.char_indices().next_back() {
                    list(&|| Piece::Segment(self.all.len()));
                    let beginning = excerpt(core);
                    self.all.push(Segment {
                        kind,
                        message,
                        why_untrained: 0,
                        beginning,
                    });
                    let origin = (self.all.len() as Origin) << 2;
                    cover(start, data);
                    if last > 0 {
                        cover(start + core.ceil_char_boundary(1), origin | IS_FIRST);
                        cover(start + last, data);
                    }
                    let is_first = if last == 0 { IS_FIRST } else { 0 };
                    cover(start + core.len(), origin | IS_LAST | is_first);
                }
                if !cut.is_empty() {
                    list(&|| Piece::Marker(text[cut.clone()].to_owned()));
                }
                from = cut.end;
            }
        }
        cover(text.len(), data);
    }
}

/// Templates branch on a tool's types and names, so its description stands for it.
fn description_or_name(tool: &mut Data) -> Option<&mut Data> {
    fn field<'a>(data: &'a mut Data, name: &str) -> Option<&'a mut Data> {
        let Data::Dict(pairs) = data else { return None };
        pairs
            .iter_mut()
            .find(|(key, _)| key.text == name)
            .map(|(_, value)| value)
    }
    let function = field(tool, "function")?;
    let is_described =
        matches!(field(function, "description"), Some(Data::Str(d)) if !d.text.is_empty());
    field(function, if is_described { "description" } else { "name" })
}

/// What stands for the content of a message that is only tool calls.
pub enum NoContent {
    Absent,
    Empty,
    Null,
}

/// As in the Python class of this name.
pub struct Dialect {
    pub needs_parts: Vec<Role>,
    pub takes_parts: Vec<Role>,
    pub knows_developer: bool,
    pub no_content: NoContent,
    pub wants_json_arguments: bool,
    pub reasoning_keys: Vec<String>,
    pub wants_reasoning_part: bool,
    pub inline_reasoning_gap: Option<String>,
}

impl Dialect {
    /// The message as the template gets it. Its texts and arguments are moved there.
    pub fn give(&self, message: &mut Message) -> Data {
        let role = match message.role {
            Role::Developer if !self.knows_developer => Role::System,
            role => role,
        };
        let mut texts = take(&mut message.texts);
        if let (Some(reasoning), Some(gap)) = (&message.reasoning, &self.inline_reasoning_gap) {
            let opening = Text::new(format!("<think>{gap}"), 0);
            let closing = Text::new(format!("{gap}</think>{gap}{gap}"), 0);
            texts = vec![joined(
                [opening, reasoning.clone(), closing]
                    .into_iter()
                    .chain(texts),
            )];
        }

        let mut given = take(&mut message.extra);
        let mut set = |name: &str, value: Data| match given.iter_mut().find(|(k, _)| k.text == name)
        {
            Some((_, old)) => *old = value,
            None => given.push((Text::new(name, 0), value)),
        };
        set("role", literal(role.name()));
        // A template that needs null beside calls would leave them out for an empty string too.
        let has_no_content = match self.no_content {
            NoContent::Absent => texts.is_empty(),
            NoContent::Null => texts.len() < 2 && texts.iter().all(|text| text.text.is_empty()),
            NoContent::Empty => false,
        };
        let part = |text| dict([("type", literal("text")), ("text", Data::Str(text))]);
        if let Some(reasoning) = message
            .reasoning
            .as_ref()
            .filter(|_| self.wants_reasoning_part)
        {
            let thought = Data::Str(reasoning.clone());
            let mut parts = vec![dict([("type", literal("thinking")), ("thinking", thought)])];
            parts.extend(texts.into_iter().filter(|t| !t.text.is_empty()).map(part));
            set("content", Data::List(parts));
        } else if !message.calls.is_empty() && has_no_content {
            if matches!(self.no_content, NoContent::Null) {
                set("content", Data::None);
            }
        } else if self.needs_parts.contains(&role)
            || (texts.len() > 1 && self.takes_parts.contains(&role))
        {
            texts.resize(texts.len().max(1), Text::default());
            set("content", Data::List(texts.into_iter().map(part).collect()));
        } else {
            set("content", Data::Str(joined(texts)));
        }
        if let Some(reasoning) = &message.reasoning {
            for key in &self.reasoning_keys {
                set(key, Data::Str(reasoning.clone()));
            }
        }
        if !message.calls.is_empty() {
            let calls = message.calls.iter_mut().map(|call| self.give_call(call));
            set("tool_calls", Data::List(calls.collect()));
        }
        Data::Dict(given)
    }

    fn give_call(&self, call: &mut Call) -> Data {
        let mut arguments = std::mem::replace(&mut call.arguments, Data::None);
        // A string is a malformed call, which stays as it was written.
        if self.wants_json_arguments && !matches!(arguments, Data::Str(_)) {
            arguments = Data::Str(to_json(&arguments));
        }
        let function = dict([
            ("name", Data::Str(take(&mut call.name))),
            ("arguments", arguments),
        ]);
        let id = call.id.clone().map(|id| ("id", Data::Str(id)));
        dict(
            id.into_iter()
                .chain([("type", literal("function")), ("function", function)]),
        )
    }
}

fn literal(text: &str) -> Data {
    Data::Str(Text::new(text, 0))
}

fn dict<'a>(pairs: impl IntoIterator<Item = (&'a str, Data)>) -> Data {
    Data::Dict(
        pairs
            .into_iter()
            .map(|(key, value)| (Text::new(key, 0), value))
            .collect(),
    )
}

fn joined(texts: impl IntoIterator<Item = Text>) -> Text {
    let covered = |mut part: Text| {
        if part.runs.is_empty() && !part.text.is_empty() {
            let len = part.text.len() as u32;
            part.runs.push(Run { len, origin: 0 });
        }
        part
    };
    let whole = texts.into_iter().map(covered).reduce(|mut whole, part| {
        whole.text.push_str(&part.text);
        whole.runs.extend(part.runs);
        whole
    });
    whole.unwrap_or_default()
}
