//! Which samples a chat gives, and which answers each one trains.

use super::answers::{Answer, Turn};
use super::pages::{Extent, Node, Page, Tree};
use super::{Buffers, Labeller, Stopped};

const EXAMPLE_LENGTH: usize = 120;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum History {
    Auto,
    Split,
    Keep,
}

/// As in the Python class of this name.
#[derive(Default)]
pub struct Note {
    pub kind: String,
    pub times: usize,
    pub message: usize,
    pub at_inference: String,
    pub in_training: String,
    pub cost: usize,
    pub answers: Vec<usize>,
}

impl Note {
    pub fn of(kind: &str) -> Note {
        Note {
            kind: kind.to_owned(),
            times: 1,
            ..Note::default()
        }
    }
}

pub fn excerpt(text: &str) -> String {
    let is_plain = text.get(..EXAMPLE_LENGTH).filter(|start| start.is_ascii());
    let end = || {
        text.char_indices()
            .nth(EXAMPLE_LENGTH)
            .map_or(text.len(), |(at, _)| at)
    };
    is_plain.unwrap_or_else(|| &text[..end()]).to_owned()
}

/// One sample: a page, and the answers that are trained on it, by their index.
pub struct Share<'a> {
    pub node: Node,
    pub messages: usize,
    pub turns: Vec<(usize, Turn<'a>)>,
}

/// An answer on a page, and how that page differs from the answer's own.
struct Placed<'a> {
    turn: Turn<'a>,
    differs: bool,
    lost: Option<usize>,
    /// Here the answer ends in a token that does not stop generation.
    goes_on: bool,
    /// Whether this page has the same text before the answer as its own page.
    has_own_context: bool,
}

struct Sharer<'a, 'b> {
    labeller: &'a Labeller,
    tree: &'a Tree<'a>,
    buffers: &'b mut Buffers,
    /// How far the answer's own page and the sample's page are known to agree.
    agreed: Extent,
    notes: &'b mut Vec<Note>,
}

/// Trains each answer in the longest sample that shows it well enough. The shortest comes first.
pub fn share_out<'a>(
    labeller: &'a Labeller,
    tree: &'a Tree,
    answers: &mut [Answer<'a>],
    (mut node, mut messages): (Node, usize),
    buffers: &mut Buffers,
    notes: &mut Vec<Note>,
) -> Result<Vec<Share<'a>>, Stopped> {
    let mut sharer = Sharer {
        labeller,
        tree,
        buffers,
        agreed: Extent::default(),
        notes,
    };
    let (mut shares, mut inexact) = (Vec::new(), Vec::new());
    let mut pending: Vec<usize> = (0..answers.len()).collect();
    while !pending.is_empty() {
        sharer
            .agreed
            .shrink_to(sharer.buffers.sample.go_to(tree, node));
        let (mut turns, mut waiting) = (Vec::<(usize, Turn)>::new(), Vec::new());
        let mut losing = None;
        for at in pending {
            let (answer, free_from) = (&mut answers[at], turns.last().map_or(0, |(_, t)| t.end));
            let is_own = (node, messages) == (answer.node, answer.messages);
            match sharer.place(answer, is_own, free_from) {
                Some(placed) => {
                    sharer.take_note(answer, &placed, &mut losing);
                    if !(answer.follows_prompt && placed.has_own_context) {
                        inexact.push(answer.number);
                    }
                    turns.push((at, placed.turn));
                }
                None if labeller.history == History::Keep => {
                    return Err(Stopped::Refused("lost_in_history", answer.number));
                }
                None if is_own => {
                    return Err(Stopped::Refused("not_found", answer.number));
                }
                None => waiting.push(at),
            }
        }
        if !turns.is_empty() {
            shares.push(Share {
                node,
                messages,
                turns,
            });
        }
        if let Some(&last) = waiting.last() {
            (node, messages) = (answers[last].node, answers[last].messages);
        }
        pending = waiting;
    }
    if !inexact.is_empty() {
        inexact.sort_unstable();
        notes.push(Note {
            answers: inexact,
            ..Note::of("inexact_prompt")
        });
    }
    shares.reverse();
    Ok(shares)
}

impl<'a> Sharer<'a, '_> {
    fn own_page(&mut self, answer: &Answer) -> &Page {
        self.agreed
            .shrink_to(self.buffers.own.go_to(self.tree, answer.node));
        &self.buffers.own
    }

    /// The answer on the sample's page, unless it belongs in a shorter sample.
    fn place(
        &mut self,
        answer: &mut Answer<'a>,
        is_own: bool,
        free_from: usize,
    ) -> Option<Placed<'a>> {
        let history = self.labeller.history;
        let unchanged = |turn| Placed {
            turn,
            differs: false,
            lost: None,
            goes_on: false,
            has_own_context: true,
        };
        let is_free = |turn: &Turn| turn.start >= free_from;
        if is_own {
            return Some(answer.turn).filter(is_free).map(unchanged);
        }
        // A chat with a sample for each answer tries each answer on every longer page. This makes
        // all but the first try quick.
        let is_lacking = |mark| self.buffers.sample.first(mark).is_none();
        if answer.needs_own_page || answer.lost.is_some_and(is_lacking) {
            return None;
        }
        let turn = answer.find(&self.buffers.sample).filter(is_free)?;
        self.own_page(answer);
        let Buffers { own, sample, .. } = &*self.buffers;
        self.agreed.grow(own, sample);

        let (own_end, own_stop) = (answer.turn.end, answer.turn.missing_stop);
        let same = self.agreed.text.min(own_end).min(turn.end);
        let here = sample.text.as_bytes()[same..turn.end]
            .iter()
            .chain(turn.missing_stop.as_bytes());
        let at_inference = own.text.as_bytes()[same..own_end]
            .iter()
            .chain(own_stop.as_bytes());
        let has_own_context = turn.start == answer.turn.start && same >= turn.start;
        let as_it_is = Placed {
            has_own_context,
            ..unchanged(turn)
        };
        if here.eq(at_inference) {
            return Some(as_it_is);
        }
        let shown = own.marks_around(own_end).0;
        let before = sample.marks_around(turn.end).0;
        let known = self.agreed.marks.min(before.len()).min(shown.len());
        let mut unknown = shown[known..].iter().map(|mark| mark.id);
        let lost = unknown.find(|id| !sample.shows(*id, turn.end));
        let (grammar, text) = (&self.labeller.grammar, &sample.text[..turn.end]);
        let goes_on = turn.missing_stop.is_empty()
            && grammar.history_stops.ends(text)
            && !grammar.stops.ends(text);
        if lost.is_none() && !goes_on && !own_stop.is_empty() && same == own_end {
            // Only the next turn's marker differs, and that depends on who speaks next.
            return Some(as_it_is);
        }
        let moves = match history {
            History::Keep => {
                lost.is_some()
                    && (answer.lacks_a_call(sample, turn.end)
                        || answer.lacks_its_text(sample, turn.end))
            }
            History::Auto => {
                // Some templates move a later system message to the top, where no earlier prompt had it.
                let mut unknown = before.iter().skip(self.agreed.marks);
                let is_later = |id| self.tree.segment_of(id).message > Some(answer.number);
                lost.is_some() || goes_on || unknown.any(|mark| is_later(mark.id))
            }
            History::Split => true,
        };
        answer.lost = lost;
        answer.needs_own_page = moves && goes_on;
        (!moves).then_some(Placed {
            differs: true,
            lost,
            goes_on,
            ..as_it_is
        })
    }

    /// `losing` is the last lost mark in this sample, and the size of its answer's own page.
    fn take_note(&mut self, answer: &Answer, placed: &Placed, losing: &mut Option<(usize, usize)>) {
        let (tree, number) = (self.tree, answer.number);
        let departs = answer.lead.is_some() && !answer.follows_prompt;
        if departs && self.is_first("prompt_not_followed", 0) {
            let own = self.own_page(answer);
            let followed = own.text[own.anchor(own.reached(number))..].to_owned();
            self.add_example(number, answer.lead.as_deref().unwrap_or(""), &followed);
        }
        for (kind, happened) in [
            ("text_after_call", answer.goes_on_after_stop),
            ("history_loses_stop", placed.goes_on),
        ] {
            if happened && self.is_first(kind, 0) {
                self.add_example(number, "", "");
            }
        }
        if let Some(mark) = placed.lost {
            // Under --history auto, answers whose lost text a later one shows share its sample.
            let earlier = losing.replace((mark, answer.size));
            let shared = earlier.filter(|(mark, _)| self.own_page(answer).first(*mark).is_some());
            let cost = answer
                .size
                .saturating_sub(shared.map_or(0, |(_, size)| size));
            if self.is_first("history_loses_text", cost) {
                let segment = tree.segment_of(mark);
                self.add_example(segment.message.unwrap_or(number), &segment.beginning, "");
            }
        } else if placed.differs
            && !(departs || placed.goes_on)
            && self.is_first("history_differs", answer.size)
        {
            let own = self.own_page(answer).text[..answer.turn.end].to_owned();
            let here = self.buffers.sample.text[..placed.turn.end].to_owned();
            self.add_example(number, &own, &here);
        }
    }

    /// Counts one more of this kind. The first becomes the last note, and needs an example.
    fn is_first(&mut self, kind: &str, cost: usize) -> bool {
        if let Some(note) = self.notes.iter_mut().find(|note| note.kind == kind) {
            note.times += 1;
            note.cost += cost;
            return false;
        }
        self.notes.push(Note {
            cost,
            ..Note::of(kind)
        });
        true
    }

    fn add_example(&mut self, message: usize, at_inference: &str, in_training: &str) {
        let same = self.labeller.markers.shared(at_inference, in_training);
        if let Some(note) = self.notes.last_mut() {
            note.message = message;
            note.at_inference = excerpt(&at_inference[same..]);
            note.in_training = excerpt(&in_training[same..]);
        }
    }
}
