//! Builds the text of each of a chat's samples, and finds where its data spells special tokens.

use std::ops::Range;

use super::answers::Answer;
use super::chat::{Kind, Message};
use super::history::{Note, Share};
use super::masks::untrained_spans;
use super::pages::{Extent, Node, Page, Tree};
use super::parts::{self, Span};
use super::{Labeller, Stopped};

/// As Python's `RenderedSample`, but positions count bytes.
pub struct Sample<'a> {
    pub messages: usize,
    pub text: &'a str,
    /// How many bytes, with their control text, are as in the chat's previous sample.
    pub shared: usize,
    /// Each span with its message, which is `None` if all is trained.
    pub trained: Vec<(Option<usize>, Range<usize>)>,
    pub control_text: Vec<Range<usize>>,
    /// The parts of those turns that a mask leaves out. No token that touches one is trained.
    pub untrained: Vec<Range<usize>>,
    pub parts: &'a [Span],
}

pub struct Writer<'a> {
    labeller: &'a Labeller,
    tree: &'a Tree<'a>,
    page: &'a mut Page,
    take: &'a mut dyn FnMut(&Sample) -> Result<(), Stopped>,
    /// How much of the page is as in the previous sample.
    unchanged: Extent,
    control_text: Vec<Range<usize>>,
    parts: Vec<Span>,
    /// For each mark, whether any sample shows it.
    shown: Vec<bool>,
    messages: usize,
    happened: Vec<&'static str>,
}

impl<'a> Writer<'a> {
    pub fn new(
        labeller: &'a Labeller,
        tree: &'a Tree,
        page: &'a mut Page,
        take: &'a mut dyn FnMut(&Sample) -> Result<(), Stopped>,
    ) -> Self {
        Writer {
            labeller,
            tree,
            page,
            take,
            unchanged: Extent::default(),
            control_text: Vec::new(),
            parts: Vec::new(),
            shown: vec![false; 2 * tree.segments.all.len()],
            messages: 0,
            happened: Vec::new(),
        }
    }

    pub fn all_trained(&mut self, node: Node, messages: usize, stop: &str) -> Result<(), Stopped> {
        let mut sample = self.begin(node, messages);
        sample.trained.push((None, 0..self.page.text.len()));
        self.finish(sample, stop)
    }

    pub fn answers(&mut self, share: &Share, answers: &[Answer]) -> Result<(), Stopped> {
        let mut sample = self.begin(share.node, share.messages);
        for (at, turn) in &share.turns {
            let answer = &answers[*at];
            sample
                .trained
                .push((Some(answer.number), turn.start..turn.end));
            let whole = turn.start..turn.end + turn.missing_stop.len();
            let untrained = untrained_spans(self.labeller, self.page, answer, whole);
            sample
                .untrained
                .extend(untrained.ok_or(Stopped::Refused("mask_not_found", answer.number))?);
        }
        let Some((last, turn)) = share.turns.last() else {
            return Ok(());
        };
        let last = &answers[*last];
        if (last.node, last.messages) == (share.node, share.messages) {
            self.happened.extend(&last.mends);
        }
        self.finish(sample, turn.missing_stop)
    }

    /// Notes what happened to any sample, and the kinds of text that no sample shows whole.
    pub fn add_notes(mut self, notes: &mut Vec<Note>, messages: &[Message], trained: &[usize]) {
        for (segment, shown) in self.tree.segments.all.iter().zip(self.shown.chunks(2)) {
            // The reasoning of an answer that is only context would not be shown at inference either.
            let is_context = |n: usize| trained.binary_search(&n).is_err();
            if matches!(segment.kind, Kind::Reasoning) && segment.message.is_some_and(is_context) {
                continue;
            }
            if let (Kind::Name(call), Some(number)) = (segment.kind, segment.message)
                && messages[number].calls[call].is_named_by_id
            {
                continue;
            }
            // Messages after the last sample have nothing to train, so it is we who leave them out.
            if shown != [true, true] && segment.message.is_none_or(|n| n < self.messages) {
                let kind = match segment.kind {
                    Kind::Content(role) => role.name(),
                    Kind::Reasoning => "reasoning",
                    Kind::Name(_) | Kind::Arguments(_) => "call",
                    Kind::Tools => "tools",
                };
                if !notes
                    .iter()
                    .any(|note| note.kind.strip_prefix("drops ") == Some(kind))
                {
                    notes.push(Note::of(&format!("drops {kind}")));
                }
            }
        }
        self.happened.sort();
        self.happened.dedup();
        notes.extend(self.happened.into_iter().map(Note::of));
    }

    fn begin(&mut self, node: Node, messages: usize) -> Sample<'static> {
        self.unchanged.shrink_to(self.page.go_to(self.tree, node));
        let (page, guarded) = (&*self.page, &self.labeller.guarded);
        let in_results = &self.labeller.guarded_in_results;
        for mark in &page.marks[self.unchanged.marks..] {
            self.shown[mark.id] = true;
        }
        let (cuts, unchanged) = (&self.labeller.cuts, self.unchanged.marks);
        parts::update(&mut self.parts, page, self.tree, cuts, unchanged);
        // A special token may lie across the end of the unchanged text.
        let shared = page.text.floor_char_boundary(
            self.unchanged
                .text
                .saturating_sub(guarded.longest.max(in_results.longest)),
        );
        self.control_text.retain(|span| span.start < shared);
        let from = self
            .control_text
            .last()
            .map_or(shared, |span| span.end.max(shared));
        let found = guarded.find_in(&page.text, from..page.text.len());
        self.control_text
            .extend(found.filter(|span| page.is_data(span)));
        let found = in_results.find_in(&page.text, from..page.text.len());
        self.control_text
            .extend(found.filter(|span| page.is_result(span)));
        self.control_text.sort_by_key(|span| span.start);
        self.unchanged = Extent {
            text: page.text.len(),
            marks: page.marks.len(),
        };
        self.messages = messages;
        let control_text = self.control_text.clone();
        Sample {
            messages,
            text: "",
            shared,
            trained: Vec::new(),
            control_text,
            untrained: Vec::new(),
            parts: &[],
        }
    }

    fn finish(&mut self, mut sample: Sample, missing_stop: &str) -> Result<(), Stopped> {
        if !sample.control_text.is_empty() {
            self.happened.push("control_text");
        }
        if let Some((_, span)) = sample
            .trained
            .last_mut()
            .filter(|_| !missing_stop.is_empty())
        {
            span.end += missing_stop.len();
            self.happened.push("stop_token_added");
        }
        let length = self.page.text.len();
        self.page.text.push_str(missing_stop);
        let taken = (self.take)(&Sample {
            text: &self.page.text,
            parts: &self.parts,
            ..sample
        });
        self.page.text.truncate(length);
        taken
    }
}
