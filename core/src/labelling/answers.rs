//! Where an answer is trained on a page: from the end of its prompt, through its stop token.

use std::ops::Range;

use super::chat::{Kind, Message, Role};
use super::grammar::{trim_end, trim_start};
use super::pages::{Extent, Mark, Node, Page, Tree};
use super::{Labeller, Stopped};

/// An answer's place on a page.
#[derive(Clone, Default)]
pub struct Turn<'a> {
    /// There are several where the template writes one message as several turns.
    pub spans: Vec<Range<usize>>,
    pub end: usize,
    /// The stop token to append, where the page ends with this answer and has none.
    pub missing_stop: &'a str,
}

/// Reasoning to put back: `text` replaces `span` of the answer's own page.
pub struct Restoration {
    pub span: Range<usize>,
    pub text: String,
    /// Where the reasoning lies in `text`.
    pub reasoning: Range<usize>,
}

/// How an answer's own page departs from its prompt.
#[derive(Clone, Copy)]
pub enum Departure {
    NotFollowed,
    Rewritten(Node),
}

/// One assistant message. Its own page is the chat up to and including it.
pub struct Answer<'a> {
    labeller: &'a Labeller,
    tree: &'a Tree<'a>,
    pub message: &'a Message,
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
    pub restoration: Option<Restoration>,
    pub departure: Option<Departure>,
    /// A mark that the answer needs and that the last page tried lacked.
    pub lost: Option<usize>,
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
        message: &'a Message,
        number: usize,
        prompt: Option<Node>,
        (node, messages): (Node, usize),
    ) -> Result<Answer<'a>, Stopped> {
        self.agreed.shrink_to(self.own.go_to(self.tree, node));
        let lead = prompt.map(|node| {
            self.agreed.shrink_to(self.prompt.go_to(self.tree, node));
            self.prompt.text[self.prompt.anchor(usize::MAX)..].to_owned()
        });
        let page = &*self.own;
        let mut answer = Answer {
            labeller: self.labeller,
            tree: self.tree,
            message,
            number,
            node,
            messages,
            size: page.text.len(),
            lead,
            closing: String::new(),
            is_closed: false,
            turn: Turn::default(),
            restoration: None,
            departure: None,
            lost: None,
        };
        let refused = |kind| Stopped::Refused(kind, number);
        if answer.lacks_a_call(page, answer.size) {
            return Err(refused("call_left_out"));
        }
        if answer.lacks_its_text(page, answer.size) {
            return Err(refused("answer_left_out"));
        }
        let (start, unfollowed) = answer.start(page).ok_or(refused("not_found"))?;
        let unfollowed = unfollowed.to_owned();
        let after = answer.after_body(page, start).ok_or(refused("not_found"))?;
        answer.read_closing(page, after.clone());
        let closed = after.start + answer.closing.len();
        let (end, missing_stop) = match answer.is_closed {
            true => (closed, ""),
            false => answer
                .open_end(page, closed..after.end)
                .ok_or(refused("no_stop"))?,
        };
        let spans = answer
            .spans(page, start..after.start, end)
            .ok_or(refused("stop_inside"))?;
        answer.turn = Turn {
            spans,
            end,
            missing_stop,
        };
        answer.restoration = answer.restoration(page, start, unfollowed.clone());
        let is_restored = answer.restoration.is_some();
        if !is_restored && answer.is_only_reasoning() && answer.lacks(page, end, Kind::Reasoning) {
            return Err(refused("answer_left_out"));
        }
        if let (Some(prompt), Some(lead)) = (prompt, &answer.lead) {
            // Restoring reasoning puts back the end of the prompt too.
            let restored = if is_restored { unfollowed.len() } else { 0 };
            self.agreed.grow(self.prompt, page);
            if start + restored != self.prompt.text.len() || self.agreed.text < start {
                let followed = page.text.get(page.anchor(page.reached(number))..start);
                answer.departure = Some(match followed == lead.get(..lead.len() - restored) {
                    true => Departure::Rewritten(prompt),
                    false => Departure::NotFollowed,
                });
            }
        }
        Ok(answer)
    }
}

impl<'a> Answer<'a> {
    /// This answer on a page where more messages follow it, if its place is certain.
    pub fn find(&self, page: &Page) -> Option<Turn<'a>> {
        let grammar = &self.labeller.grammar;
        let (start, _) = self.start(page)?;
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
        let spans = self.spans(page, start..after.start, end)?;
        Some(Turn {
            spans,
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
            if self.marks_of(Kind::Arguments(at)).next().is_some() {
                return self.lacks(page, end, Kind::Arguments(at));
            }
            // Some templates name a call by its id alone.
            let turn = page
                .text
                .get(page.anchor(page.reached(self.number))..end)
                .unwrap_or("");
            let id = call.id.as_ref().filter(|id| !id.text.is_empty());
            self.lacks(page, end, Kind::Name(at)) && !id.is_some_and(|id| turn.contains(&id.text))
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

    /// Where training starts, and the end of the prompt that the page does not follow.
    fn start(&self, page: &Page) -> Option<(usize, &str)> {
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
        let unspaced = trim_start(gap(start));
        if !header.is_empty() && unspaced.starts_with(header) && !lead.contains(header) {
            // A header is never trained, even where the template's prompt lacks it.
            start = reached - unspaced.len() + header.len();
        }
        Some((start, rest))
    }

    /// From the end of the answer's own text to the start of another message's.
    fn after_body(&self, page: &Page, start: usize) -> Option<Range<usize>> {
        let body_end = self
            .marks_on(page)
            .map(|mark| mark.end)
            .fold(start, usize::max);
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

    /// Training never runs past a stop token. It resumes after the header that follows it.
    fn spans(&self, page: &Page, body: Range<usize>, end: usize) -> Option<Vec<Range<usize>>> {
        let grammar = &self.labeller.grammar;
        let (mut spans, mut start, mut at) = (Vec::with_capacity(1), body.start, body.start);
        while let Some(stop) = page.find_stop(&grammar.stops, at..body.end) {
            at = stop.end;
            let own = || self.marks_on(page).map(|mark| mark.start);
            let next_text = own().filter(|mark| *mark >= at).min().unwrap_or(body.end);
            let header = page.text[at..next_text].find(&grammar.header);
            let header = header.filter(|_| !grammar.header.is_empty())?;
            // A first turn with none of the answer's text would teach an empty answer.
            if own().any(|mark| (start..at).contains(&mark)) {
                spans.push(start..at);
            }
            at += header + grammar.header.len();
            start = at;
        }
        spans.push(start..end);
        Some(spans)
    }

    /// Where the prompt opens <think> and the template removes the reasoning, we put it back.
    fn restoration(&self, page: &Page, start: usize, mut text: String) -> Option<Restoration> {
        let (reasoning, lead) = (self.message.reasoning.as_ref()?, self.lead.as_deref()?);
        let opened = trim_end(lead);
        let is_removed =
            opened.ends_with("<think>") && self.lacks(page, usize::MAX, Kind::Reasoning);
        if !is_removed || self.messages != self.number + 1 || start != self.turn.spans[0].start {
            return None;
        }
        let (gap, rest) = (&lead[opened.len()..], trim_start(&page.text[start..]));
        let after_empty = rest
            .strip_prefix("<think>")
            .map_or(rest, trim_start)
            .strip_prefix("</think>");
        let begins = text.len();
        text.push_str(reasoning.text.trim_matches('\n'));
        let reasoning = begins..text.len();
        text.extend([gap, "</think>"]);
        if after_empty.is_none() {
            text.extend([gap, gap]);
        }
        let span = start..after_empty.map_or(start, |after| page.text.len() - after.len());
        Some(Restoration {
            span,
            text,
            reasoning,
        })
    }
}
