//! Encodes samples into the flat arrays that Python takes.

use std::ops::Range;

use tokenmill_encoder::Session;

use super::{Sample, Stopped};

/// The fields of Python's `Tokens` and `Outline`.
#[derive(Default)]
pub struct Output {
    pub ids: Vec<u32>,
    pub trained: Vec<bool>,
    /// For each sample: where it ends in `ids`, its chat, its whole length and its number of runs.
    pub ends: Vec<i64>,
    pub chats: Vec<i64>,
    pub lengths: Vec<i64>,
    pub run_counts: Vec<i64>,
    /// The start and the end of each run of trained tokens, within its sample.
    pub runs: Vec<i64>,
    /// The messages that each sample trains.
    pub answers: Vec<Vec<usize>>,
}

impl Output {
    /// Keeps at most `limit` of the sample's ids. Its length and runs are given whole.
    pub fn add(
        &mut self,
        session: &mut Session,
        sample: &Sample,
        chat: usize,
        limit: usize,
    ) -> Result<(), Stopped> {
        let encoded = session.encode(sample.text, sample.shared, &sample.control_text);
        let ids = encoded.map_err(|_| Stopped::Declined)?;
        let (length, kept, offset) = (ids.len(), ids.len().min(limit), self.ids.len());
        self.ids.extend_from_slice(&ids[..kept]);
        self.trained.resize(offset + kept, false);

        let first_run = self.runs.len();
        let masked = sample.untrained.iter().filter(|span| !span.is_empty());
        let mut masked = masked
            .map(|span| session.tokens_of(span.clone()))
            .peekable();
        let mut train = |tokens: Range<usize>| {
            if tokens.is_empty() {
                return;
            }
            self.trained[offset..][tokens.start.min(kept)..tokens.end.min(kept)].fill(true);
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

    /// Takes back the samples of the latest chat.
    pub fn remove(&mut self, chat: usize) {
        while self.chats.pop_if(|last| *last == chat as i64).is_some() {
            self.ends.pop();
            self.lengths.pop();
            self.answers.pop();
            let runs = self.run_counts.pop().unwrap_or(0) as usize;
            self.runs.truncate(self.runs.len() - 2 * runs);
        }
        let end = self.ends.last().map_or(0, |end| *end as usize);
        self.ids.truncate(end);
        self.trained.truncate(end);
    }
}
