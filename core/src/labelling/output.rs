//! Encodes samples into the flat arrays that Python takes.

use std::ops::Range;

use tokenmill_encoder::Session;

use super::parts::Span;
use super::{Sample, Stopped};

/// The fields of Python's `Tokens` and `Outline`.
#[derive(Default)]
pub struct Output {
    pub ids: Vec<u32>,
    pub trained: Vec<bool>,
    pub marks: Vec<u8>,
    /// For each sample: where it ends in `ids`, its chat, its whole length and its number of runs.
    pub ends: Vec<i64>,
    pub chats: Vec<i64>,
    pub lengths: Vec<i64>,
    pub run_counts: Vec<i64>,
    /// The start and the end of each run of trained tokens, within its sample.
    pub runs: Vec<i64>,
    /// The messages that each sample trains.
    pub answers: Vec<Vec<usize>>,
    /// With this, `ids` lacks the tokens that a sample takes from the one before it in its chat.
    as_branches: bool,
    /// How many those are, for each sample.
    pub shared: Vec<i64>,
    previous: Vec<u32>,
}

fn common_length(one: &[u32], other: &[u32]) -> usize {
    let chunks = one.chunks_exact(64).zip(other.chunks_exact(64));
    let start = 64 * chunks.take_while(|(a, b)| a == b).count();
    let rest = one[start..].iter().zip(&other[start..]);
    start + rest.take_while(|(a, b)| a == b).count()
}

impl Output {
    pub fn new(as_branches: bool) -> Self {
        Self {
            as_branches,
            ..Self::default()
        }
    }

    /// Keeps at most `limit` of the sample's ids. Its length and runs are given whole.
    pub fn add(
        &mut self,
        session: &mut Session,
        sample: &Sample,
        chat: usize,
        limit: usize,
    ) -> Result<(), Stopped> {
        let encoded = session.encode(sample.text, sample.shared, &sample.control_text);
        let length = encoded.map_err(|_| Stopped::Declined)?.len();
        let first_run = self.runs.len();
        let masked = sample.untrained.iter().filter(|span| !span.is_empty());
        let mut masked = masked
            .map(|span| session.tokens_of(span.clone()))
            .peekable();
        let mut train = |tokens: Range<usize>| {
            if tokens.is_empty() {
                return;
            }
            match self.runs[first_run..].last_mut() {
                Some(end) if *end >= tokens.start as i64 => *end = tokens.end as i64,
                _ => self.runs.extend([tokens.start as i64, tokens.end as i64]),
            }
        };
        let mut resume = 0;
        for (message, span) in sample.trained.iter().filter(|(_, span)| !span.is_empty()) {
            let tokens = message.map_or(0..length, |_| session.tokens_of(span.clone()));
            while let Some(hole) = masked.next_if(|hole| hole.start < tokens.end) {
                train(tokens.start.max(resume)..hole.start);
                resume = resume.max(hole.end);
            }
            train(tokens.start.max(resume)..tokens.end);
        }
        self.add_ids(&session.ids()[..length.min(limit)], chat, first_run);
        self.add_marks(session, sample, length.min(limit));
        let mut answers: Vec<_> = sample.trained.iter().filter_map(|span| span.0).collect();
        answers.dedup();
        self.answers.push(answers);
        self.ends.push(self.ids.len() as i64);
        self.chats.push(chat as i64);
        self.lengths.push(length as i64);
        self.run_counts
            .push((self.runs.len() - first_run) as i64 / 2);
        Ok(())
    }

    fn add_ids(&mut self, ids: &[u32], chat: usize, first_run: usize) {
        let (runs, mut shared) = (&self.runs[first_run..], 0);
        if self.as_branches {
            if self.chats.last() != Some(&(chat as i64)) {
                self.previous.clear();
            }
            let common = common_length(&self.previous, ids);
            // A branch repeats one token, from which its first new or trained one is predicted.
            let untrained = runs.first().map_or(common, |start| *start as usize);
            shared = common.min(untrained).saturating_sub(1);
            self.previous.truncate(common);
            self.previous.extend_from_slice(&ids[common..]);
        }
        let offset = self.ids.len();
        self.ids.extend_from_slice(&ids[shared..]);
        self.trained.resize(self.ids.len(), false);
        let place = |token: i64| offset + (token as usize).min(ids.len()) - shared;
        for run in runs.chunks_exact(2) {
            self.trained[place(run[0])..place(run[1])].fill(true);
        }
        self.shared.push(shared as i64);
    }

    fn add_marks(&mut self, session: &Session, sample: &Sample, end: usize) {
        let (offset, start) = (self.marks.len(), end + self.marks.len() - self.ids.len());
        self.marks.resize(self.ids.len(), 0);
        let tokens_of = |span: &Span| session.tokens_of(span.bytes.clone());
        let first = match start {
            0 => 0,
            _ => sample.parts.partition_point(|s| tokens_of(s).end <= start),
        };
        for span in &sample.parts[first..] {
            let tokens = tokens_of(span);
            if tokens.start >= end {
                break;
            }
            let place = |token: usize| offset + token.clamp(start, end) - start;
            self.marks[place(tokens.start)..place(tokens.end)].fill(span.mark);
        }
    }

    /// Takes back the samples of the latest chat.
    pub fn remove(&mut self, chat: usize) {
        while self.chats.pop_if(|last| *last == chat as i64).is_some() {
            self.ends.pop();
            self.lengths.pop();
            self.answers.pop();
            self.shared.pop();
            let runs = self.run_counts.pop().unwrap_or(0) as usize;
            self.runs.truncate(self.runs.len() - 2 * runs);
        }
        let end = self.ends.last().map_or(0, |end| *end as usize);
        self.ids.truncate(end);
        self.trained.truncate(end);
        self.marks.truncate(end);
    }
}
