//! Where an answer is trained on a page: from the end of its prompt, through its stop token.

use std::ops::Range;

use super::chat::{Kind, Message, Role};
use super::grammar::{trim_end, trim_start};
use super::pages::{Extent, Mark, Node, Page, Part, Tree};
use super::{Labeller, Stopped};

/// An answer's place on a page.
#[derive(Clone, Copy, Default)]
pub struct Turn<'a> {
    pub start: usize,
    pub end: usize,
    /// The stop token to append, where the page ends with this answer and has none.
    pub missing_stop: &'a str,
}

/// One assistant message. Its own page is the chat up to and including it.
pub struct Answer<'a> {
    labeller: &'a Labeller,
    tree: &'a Tree<'a>,
    pub message: &'a Message,
    follows_result: bool,
    pub number: usize,
    /// Its own page, with that page's number of messages and of bytes.
    pub node: Node,
    pub messages: usize,
    pub size: usize,
    /// What the prompt has after the last text of the earlier messages.
    pub lead: Option<String>,
    /// What follows the answer's text on its own page, and whether that ends in a stop token.
    closing: String,
    is_closed: bool,
    pub turn: Turn<'a>,
    /// The kinds of departure that mending its own page took.
    pub mends: Vec<&'static str>,
    /// Whether its own page has exactly its prompt before it.
    pub follows_prompt: bool,
    pub goes_on_after_stop: bool,
    /// A mark that the answer needs and that the last page tried lacked.
    pub lost: Option<usize>,
    /// Whether later turns have been seen to take its stop token away.
    pub needs_own_page: bool,
}

/// Reads a chat's answers in order, moving two buffers forward as it goes.
pub struct Reader<'a, 'b> {
    labeller: &'a Labeller,
    tree: &'a Tree<'a>,
    prompt: &'b mut Page,
    own: &'b mut Page,
    agreed: Extent,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(
        labeller: &'a Labeller,
        tree: &'a Tree,
        prompt: &'b mut Page,
        own: &'b mut Page,
    ) -> Self {
        Reader {
            labeller,
            tree,
            prompt,
            own,
            agreed: Extent::default(),
        }
    }

    pub fn read(
        &mut self,
        chat: &'a [Message],
        number: usize,
        prompt: Option<Node>,
        (node, messages): (Node, usize),
    ) -> Result<Answer<'a>, Stopped> {
        self.agreed.shrink_to(self.own.go_to(self.tree, node));
        let lead = prompt.map(|node| {
            self.agreed.shrink_to(self.prompt.go_to(self.tree, node));
            self.agreed.grow(self.prompt, self.own);
            self.prompt.text[self.prompt.anchor(usize::MAX)..].to_owned()
        });
        let mut answer = Answer {
            labeller: self.labeller,
            tree: self.tree,
            message: &chat[number],
            follows_result: chat[..number].last().is_some_and(|m| m.role == Role::Tool),
            number,
            node,
            messages,
            size: self.own.text.len(),
            lead,
            closing: String::new(),
            is_closed: false,
            turn: Turn::default(),
            mends: Vec::new(),
            follows_prompt: false,
            goes_on_after_stop: false,
            lost: None,
            needs_own_page: false,
        };
        let refused = |kind| Stopped::Refused(kind, number);
        if answer.lacks_a_call(self.own, answer.size) {
            return Err(refused("call_left_out"));
        }
        if answer.lacks_its_text(self.own, answer.size) {
            return Err(refused("answer_left_out"));
        }
        if prompt.is_some() && messages == number + 1 {
            self.mend(&mut answer);
        }
        let page = &*self.own;
        let start = answer.start(page).ok_or(refused("not_found"))?;
        let after = answer.after_body(page, start).ok_or(refused("not_found"))?;
        answer.read_closing(page, after.clone());
        let closed = after.start + answer.closing.len();
        let (end, missing_stop) = match answer.is_closed {
            true => (closed, ""),
            false => answer
                .open_end(page, closed..after.end)
                .ok_or(refused("no_stop"))?,
        };
        if page
            .find_stop(&self.labeller.grammar.stops, start..after.start)
            .is_some()
        {
            return Err(refused("stop_inside"));
        }
        answer.turn = Turn {
            start,
            end,
            missing_stop,
        };
        if answer.is_only_reasoning() && answer.lacks(page, end, Kind::Reasoning) {
            return Err(refused("answer_left_out"));
        }
        answer.follows_prompt =
            prompt.is_some() && start == self.prompt.text.len() && self.agreed.text >= start;
        answer.goes_on_after_stop = answer.marks_on(page).any(|mark| mark.start >= end);
        Ok(answer)
    }

    /// Makes the answer's own page its prompt, followed by what the model would write.
    fn mend(&mut self, answer: &mut Answer) {
        let (prompt, page) = (&*self.prompt, &*self.own);
        let Some((mut start, unfollowed)) = answer.parting(page) else {
            return;
        };
        let (mut opening, mut parts, mut mends) = ((page, start), Vec::new(), Vec::new());
        let mut unknown = prompt.marks[self.agreed.marks..].iter();
        if self.agreed.text < prompt.anchor(usize::MAX)
            || unknown.any(|mark| !page.shows(mark.id, start))
        {
            opening = (prompt, prompt.text.len() - unfollowed.len());
            mends.push("prompt_restored");
        }
        let is_removed = answer.lacks(page, usize::MAX, Kind::Reasoning);
        let wrapper = is_removed
            .then(|| answer.reasoning_wrapper(page, start))
            .flatten();
        if let (Some((before, after, resumes)), Some(text)) = (&wrapper, &answer.message.reasoning)
        {
            (opening, start) = ((prompt, prompt.text.len()), *resumes);
            parts.extend([
                Part::Template(before),
                Part::Data(text),
                Part::Template(after),
            ]);
            mends.push("reasoning_restored");
        }
        let first_call = answer.marks_of_calls(page).map(|mark| mark.start).min();
        let before_calls = page.reached(answer.number)..first_call.unwrap_or(0);
        if let Some(gap) = answer.stop_and_header(page, before_calls) {
            // Training these would teach the model to stop before it has made its call.
            parts.push(Part::Of(page, start..gap.start));
            start = gap.end;
            mends.push("call_joined");
        }
        if !mends.is_empty() {
            parts.push(Part::Of(page, start..page.text.len()));
            answer.node = self.tree.splice(opening.0, opening.1, &parts);
            self.agreed
                .shrink_to(self.own.go_to(self.tree, answer.node));
            self.agreed.grow(self.prompt, self.own);
            (answer.size, answer.mends) = (self.own.text.len(), mends);
        }
    }
}

impl<'a> Answer<'a> {
    /// This answer on a page where more messages follow it, if its place is certain.
    pub fn find(&self, page: &Page) -> Option<Turn<'a>> {
        let grammar = &self.labeller.grammar;
        let start = self.start(page)?;
        let after = self.after_body(page, start)?;
        let following = &page.text[after.clone()];
        let bare = self
            .closing
            .strip_suffix(&grammar.last_closing)
            .unwrap_or(&self.closing);
        let (end, missing_stop) = if self.is_closed && following.starts_with(&self.closing) {
            (after.start + self.closing.len(), "")
        } else if (grammar.is_open_ended || !self.is_closed) && following.starts_with(bare) {
            self.open_end(page, after.start + bare.len()..after.end)?
        } else {
            (
                page.find_stop(&grammar.history_stops, after.clone())?.end,
                "",
            )
        };
        let stops_early = page.find_stop(&grammar.stops, start..after.start).is_some();
        (!stops_early).then_some(Turn {
            start,
            end,
            missing_stop,
        })
    }

    /// The ids of the marks of this answer's text of one kind.
    pub fn marks_of(&self, kind: Kind) -> impl Iterator<Item = usize> {
        self.mark_ids()
            .filter(move |id| self.tree.segment_of(*id).kind == kind)
    }

    /// The first occurrence of each of this answer's marks, in no particular order.
    pub fn marks_on<'p>(&self, page: &'p Page) -> impl Iterator<Item = &'p Mark> + use<'p> {
        self.mark_ids().filter_map(|id| page.first(id))
    }

    /// A call must show one of its text arguments, and its name or an id that holds the name.
    pub fn lacks_a_call(&self, page: &Page, end: usize) -> bool {
        self.message.calls.iter().enumerate().any(|(at, call)| {
            if self
                .message
                .mask
                .as_ref()
                .is_some_and(|mask| mask.calls.contains(&at))
            {
                return false;
            }
            let is_named = || {
                let turn = page.text.get(page.anchor(page.reached(self.number))..end);
                let id = call.id.as_ref().filter(|_| call.is_named_by_id);
                id.is_some_and(|id| turn.unwrap_or("").contains(&id.text))
            };
            self.lacks(page, end, Kind::Arguments(at))
                || (self.lacks(page, end, Kind::Name(at)) && !is_named())
        })
    }

    /// Text beside a call may be left out. That is only a warning.
    pub fn lacks_its_text(&self, page: &Page, end: usize) -> bool {
        self.message.calls.is_empty() && self.lacks(page, end, Kind::Content(Role::Assistant))
    }

    fn is_only_reasoning(&self) -> bool {
        self.message.calls.is_empty()
            && self
                .marks_of(Kind::Content(Role::Assistant))
                .next()
                .is_none()
    }

    fn lacks(&self, page: &Page, end: usize, kind: Kind) -> bool {
        let mut marks = self.marks_of(kind).peekable();
        marks.peek().is_some() && !marks.any(|id| page.shows(id, end))
    }

    fn mark_ids(&self) -> Range<usize> {
        let segments = self.tree.segments.of_message(self.number);
        2 * segments.start..2 * segments.end
    }

    fn marks_of_calls<'p>(&self, page: &'p Page) -> impl Iterator<Item = &'p Mark> {
        self.marks_on(page).filter(|mark| {
            let kind = self.tree.segment_of(mark.id).kind;
            matches!(kind, Kind::Name(_) | Kind::Arguments(_))
        })
    }

    /// Where training starts.
    fn start(&self, page: &Page) -> Option<usize> {
        let ((start, _), grammar) = (self.parting(page)?, &self.labeller.grammar);
        let reached = page.reached(self.number);
        if let Some(gap) = self.stop_and_header(page, start..reached) {
            // The prompt has left the turn before this one open.
            return Some(gap.end);
        }
        let is_lacking = self
            .lead
            .as_ref()
            .is_some_and(|lead| !lead.contains(&grammar.header));
        // Where a prompt has no header after a tool's result, the model must write one itself.
        let is_the_models =
            self.follows_result && !trim_start(&grammar.generation_prompt).is_empty();
        let unspaced = trim_start(page.text.get(start..reached).unwrap_or(""));
        match is_lacking && !is_the_models && unspaced.starts_with(&grammar.header) {
            true => Some(reached - unspaced.len() + grammar.header.len()),
            false => Some(start),
        }
    }

    /// Where the page parts from the prompt, and what the prompt has after that.
    fn parting(&self, page: &Page) -> Option<(usize, &str)> {
        let Labeller {
            grammar, markers, ..
        } = self.labeller;
        let (header, text) = (grammar.header.as_str(), page.text.as_str());
        let reached = page.reached(self.number);
        let gap = |from: usize| text.get(from..reached).unwrap_or("");
        let (mut at, mut lead) = match &self.lead {
            Some(lead) => (page.anchor(reached), lead.as_str()),
            None if header.is_empty() => return None,
            None => {
                // With no prompt, as when the assistant opens the chat, only the header can guide us.
                let after = page
                    .marks_around(reached)
                    .0
                    .last()
                    .map_or(0, |mark| mark.end);
                let asked = trim_start(&grammar.generation_prompt);
                (
                    after + gap(after).find(header)?,
                    if asked.is_empty() { header } else { asked },
                )
            }
        };
        // Line the two up at this answer's header, and then follow the prompt while they agree.
        if !text[at..].starts_with(lead)
            && !header.is_empty()
            && let Some((earlier, (in_lead, _))) = lead.match_indices(header).enumerate().last()
            && let Some((in_gap, _)) = gap(at).match_indices(header).nth(earlier)
        {
            (at, lead) = (at + in_gap, &lead[in_lead..]);
        }
        let followed = markers.shared(lead, &text[at..]);
        let (mut start, mut rest) = (at + followed, &lead[followed..]);
        // The two may agree again after whitespace that differs.
        loop {
            let (asked, written) = (trim_start(rest), trim_start(gap(start)));
            match markers.shared(asked, written) {
                0 => break,
                more => (start, rest) = (reached - written.len() + more, &asked[more..]),
            }
        }
        let is_unclosed = grammar.stops.find_in(rest, 0..rest.len()).next().is_some();
        if is_unclosed && page.find_stop(&grammar.stops, start..reached).is_some() {
            // The turn before is not closed yet, and nothing shows where it ends.
            return None;
        }
        Some((start, rest))
    }

    /// From the end of the answer's own text to the start of another message's.
    fn after_body(&self, page: &Page, start: usize) -> Option<Range<usize>> {
        let mut body_end = self
            .marks_on(page)
            .map(|mark| mark.end)
            .fold(start, usize::max);
        let stops = &self.labeller.grammar.stops;
        if let Some(calls_end) = self.marks_of_calls(page).map(|mark| mark.end).max()
            && page.find_stop(stops, calls_end..body_end).is_some()
        {
            // The template writes the text beside a call after the call's stop token.
            body_end = calls_end;
        }
        let other = page
            .marks_around(start)
            .1
            .iter()
            .find(|m| !self.mark_ids().contains(&m.id));
        let limit = other.map_or(page.text.len(), |mark| mark.start);
        (body_end <= limit).then_some(body_end..limit)
    }

    fn read_closing(&mut self, page: &Page, after: Range<usize>) {
        let grammar = &self.labeller.grammar;
        let is_last = self.messages == self.number + 1;
        let stops = if is_last {
            &grammar.stops
        } else {
            &grammar.history_stops
        };
        let rest = trim_end(&page.text[after.clone()]);
        let closing = trim_end(rest.strip_suffix(&grammar.trailer).unwrap_or(rest));
        if let Some(stop) = page.find_stop(stops, after.start..after.start + closing.len()) {
            (self.closing, self.is_closed) = (page.text[after.start..stop.end].to_owned(), true);
            return;
        }
        self.is_closed = !grammar.is_open_ended
            && self.stop_to_add().is_empty()
            && grammar
                .possible_stops
                .iter()
                .any(|stop| closing.ends_with(stop));
        self.closing = closing.to_owned();
    }

    fn stop_to_add(&self) -> &'a str {
        let grammar = &self.labeller.grammar;
        match self.message.calls.is_empty() || grammar.stop_after_call.is_empty() {
            true => &grammar.stop_after_answer,
            false => &grammar.stop_after_call,
        }
    }

    /// An answer with no closing ends with the next turn's token, or else gets a stop token.
    fn open_end(&self, page: &Page, after: Range<usize>) -> Option<(usize, &'a str)> {
        let (stop, following) = (self.stop_to_add(), &page.text[after.clone()]);
        if !self.labeller.grammar.is_open_ended && stop.is_empty() {
            return None;
        }
        let rest = after.end - trim_start(following).len()..after.end;
        let marker = self
            .labeller
            .grammar
            .history_stops
            .find_in(&page.text, rest.clone())
            .next();
        if let Some(marker) = marker.filter(|marker| marker.start == rest.start) {
            return Some((marker.end, ""));
        }
        // Any other header, such as "User:" in plain text, would not stop generation.
        let is_last = rest.is_empty() && after.end == page.text.len();
        (is_last && !stop.is_empty()).then_some((after.end, stop))
    }

    /// What goes before and after restored reasoning, and where the page resumes.
    fn reasoning_wrapper(&self, page: &Page, start: usize) -> Option<(&'a str, String, usize)> {
        let (lead, grammar) = (self.lead.as_deref()?, &self.labeller.grammar);
        let opened = trim_end(lead);
        if opened.ends_with("<think>") {
            let (gap, rest) = (&lead[opened.len()..], trim_start(&page.text[start..]));
            let inside = rest.strip_prefix("<think>").map_or(rest, trim_start);
            return Some(match inside.strip_prefix("</think>") {
                Some(after) => ("", format!("{gap}</think>"), page.text.len() - after.len()),
                None => ("", format!("{gap}</think>{gap}{gap}"), start),
            });
        }
        let (opening, closing) = (&grammar.reasoning_opening, &grammar.reasoning_closing);
        if opening.is_empty() || opened.ends_with(trim_start(trim_end(closing))) {
            return None;
        }
        let before = if lead.ends_with(opening) { "" } else { opening };
        Some((before, closing.clone(), start))
    }

    fn stop_and_header(&self, page: &Page, within: Range<usize>) -> Option<Range<usize>> {
        let grammar = &self.labeller.grammar;
        let stop = page.find_stop(&grammar.stops, within.clone())?;
        let header = page.text[stop.end..within.end].find(&grammar.header);
        let header = header.filter(|_| !grammar.header.is_empty())?;
        Some(stop.start..stop.end + header + grammar.header.len())
    }
}
