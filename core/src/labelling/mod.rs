//! The label rules. The Python reference labeller specifies them, and has a worked example.
//!
//! The reference renders each page of a chat as a string of its own. Here one run of the template
//! gives all pages as a tree of shared pieces, and three buffers move from page to page, so a long
//! chat takes linear time.

mod answers;
pub mod chat;
pub mod grammar;
mod history;
mod masks;
pub mod output;
mod pages;
mod parts;
mod samples;

use std::sync::Arc;

use tokenmill_template::{Data, Failure, Request, Template, World};

use chat::{Chat, Dialect, Role, Segments};
use grammar::{Grammar, Markers, Tokens};
pub use history::{History, Note};
use pages::{Node, Page, Tree};
pub use samples::Sample;
use samples::Writer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrainOn {
    Assistant,
    Last,
    All,
}

/// Why a chat gave no samples.
pub enum Stopped {
    /// A kind of refusal that Python has the words for, and the message that it is about.
    Refused(&'static str, usize),
    Template(Failure),
    /// The encoder cannot be sure of a sample.
    Declined,
}

/// One template, what probing showed of it, and the user's settings.
pub struct Labeller {
    pub template: Arc<Template>,
    pub variables: Vec<(String, Data)>,
    pub dialect: Dialect,
    pub grammar: Grammar,
    pub markers: Markers,
    /// The special tokens that stay ordinary text where the data spells them.
    pub guarded: Tokens,
    /// The other markers that stay ordinary text in a tool's result.
    pub guarded_in_results: Tokens,
    /// The markers at which a message's text is cut into segments.
    pub cuts: Tokens,
    pub train_on: TrainOn,
    pub history: History,
}

/// What the caller provides while a template runs.
pub struct Host<'a> {
    pub strftime: &'a dyn Fn(&str) -> Option<String>,
    pub interrupted: &'a dyn Fn() -> bool,
}

/// An answer's prompt, its own page, and a sample's page. They are reused from chat to chat.
#[derive(Default)]
pub struct Buffers {
    prompt: Page,
    own: Page,
    sample: Page,
}

impl Labeller {
    /// Gives each of the chat's samples to `take`, shortest first.
    pub fn label(
        &self,
        mut chat: Chat,
        host: &Host,
        buffers: &mut Buffers,
        take: &mut dyn FnMut(&Sample) -> Result<(), Stopped>,
    ) -> Result<Vec<Note>, Stopped> {
        let numbers = self.answers_to_train(&chat)?;
        let segments = Segments::mark(&mut chat, &self.cuts);
        let count = chat.messages.len();
        let mut worlds: Vec<World> = numbers.iter().map(|n| world(n + 1, false)).collect();
        if numbers.last().is_none_or(|last| last + 1 < count) {
            worlds.push(world(count, false));
        }
        let finished = worlds.len();
        worlds.extend(numbers.iter().filter(|n| **n > 0).map(|n| world(*n, true)));

        let tree = self.run(&mut chat, &worlds, &segments, host);
        let whole = tree.page_of(finished - 1).map_err(Stopped::Template)?;
        buffers.prompt.reset(&tree);
        buffers.own.reset(&tree);
        buffers.sample.reset(&tree);

        let mut reader = answers::Reader::new(self, &tree, &mut buffers.prompt, &mut buffers.own);
        let mut answers = Vec::with_capacity(numbers.len());
        let mut prompts = finished..worlds.len();
        for (at, &number) in numbers.iter().enumerate() {
            let prompt = match (number > 0).then(|| prompts.next()).flatten() {
                Some(world) => unless_refused(tree.page_of(world))?,
                None => None,
            };
            let own = unless_refused(tree.page_of(at))?;
            let own = own.map_or((whole, count), |node| (node, number + 1));
            answers.push(reader.read(&chat.messages, number, prompt, own)?);
        }

        let mut notes = Vec::new();
        let last = answers.last().filter(|last| last.messages == count);
        let longest = last.map_or(whole, |last| last.node);
        let shares = match self.train_on {
            TrainOn::All => Vec::new(),
            _ => history::share_out(
                self,
                &tree,
                &mut answers,
                (longest, count),
                buffers,
                &mut notes,
            )?,
        };
        let mut writer = Writer::new(self, &tree, &mut buffers.sample, take);
        if self.train_on == TrainOn::All {
            let last = answers.last().filter(|last| last.number + 1 == count);
            writer.all_trained(whole, count, last.map_or("", |last| last.turn.missing_stop))?;
        }
        for share in &shares {
            if (host.interrupted)() {
                return Err(Stopped::Template(Failure::Interrupted));
            }
            writer.answers(share, &answers)?;
        }
        if shares.len() > 1 || shares.first().is_some_and(|share| share.messages < count) {
            notes.push(Note::of("history_split"));
        }
        writer.add_notes(&mut notes, &chat.messages, &numbers);
        Ok(notes)
    }

    /// Gives `take` what the model is given at inference.
    pub fn prompt(
        &self,
        mut chat: Chat,
        host: &Host,
        take: &mut dyn FnMut(&Sample) -> Result<(), Stopped>,
    ) -> Result<(), Stopped> {
        let (count, segments) = (chat.messages.len(), Segments::default());
        let tree = self.run(&mut chat, &[world(count, true)], &segments, host);
        let node = tree.page_of(0).map_err(Stopped::Template)?;
        Writer::new(self, &tree, &mut Page::default(), take).all_trained(node, count, "")
    }

    fn answers_to_train(&self, chat: &Chat) -> Result<Vec<usize>, Stopped> {
        let is_answer = |n: &usize| chat.messages[*n].role == Role::Assistant;
        let mut numbers: Vec<usize> = (0..chat.messages.len()).filter(is_answer).collect();
        if self.train_on == TrainOn::All {
            return Ok(numbers);
        }
        if numbers.is_empty() {
            return Err(Stopped::Refused("no_answer", 0));
        }
        if self.train_on == TrainOn::Last {
            numbers.drain(..numbers.len() - 1);
        }
        numbers.retain(|n| chat.messages[*n].train);
        match numbers.is_empty() {
            true => Err(Stopped::Refused("training_off", 0)),
            false => Ok(numbers),
        }
    }

    fn run<'a>(
        &self,
        chat: &mut Chat,
        worlds: &[World],
        segments: &'a Segments,
        host: &Host,
    ) -> Tree<'a> {
        let messages: Vec<Data> = chat
            .messages
            .iter_mut()
            .map(|m| self.dialect.give(m))
            .collect();
        let named = self.variables.iter().chain(&chat.arguments);
        let mut variables: Vec<_> = named.map(|(name, value)| (name.as_str(), value)).collect();
        variables.extend(chat.tools.iter().map(|tools| ("tools", tools)));
        let rendering = self.template.render(&Request {
            variables: &variables,
            messages: &messages,
            worlds,
            strftime: host.strftime,
            interrupted: host.interrupted,
        });
        Tree::new(rendering, worlds.len(), segments)
    }
}

fn world(messages: usize, prompt: bool) -> World {
    let messages = messages as u32;
    World { messages, prompt }
}

/// A template may refuse part of a chat that it renders whole. Then we do without that part.
fn unless_refused(page: Result<Node, Failure>) -> Result<Option<Node>, Stopped> {
    match page {
        Ok(node) => Ok(Some(node)),
        Err(Failure::Raised(_) | Failure::Error) => Ok(None),
        Err(failure) => Err(Stopped::Template(failure)),
    }
}
