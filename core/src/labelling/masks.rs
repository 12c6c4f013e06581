//! Where the untrained parts of a partly trained answer lie on a page.

use std::ops::Range;

use super::Labeller;
use super::answers::Answer;
use super::chat::{Kind, Mask, Piece};
use super::grammar::trim_start;
use super::pages::Page;

#[derive(Clone, Copy, PartialEq, Eq)]
enum What {
    Call,
    Reasoning,
    Text,
}

/// The data of a reasoning block or a call, or one segment or marker of the answer's text.
struct Part {
    span: Range<usize>,
    what: What,
    is_trained: bool,
}

struct Turn<'a> {
    labeller: &'a Labeller,
    text: &'a str,
    start: usize,
    /// Whether the reasoning is untrained, and so all that comes before the answer's first part.
    masks_opening: bool,
    parts: Vec<Part>,
}

/// `None` if they cannot be found for certain. `turn` may run past the page, over an added stop.
pub fn untrained_spans(
    labeller: &Labeller,
    page: &Page,
    answer: &Answer,
    turn: Range<usize>,
) -> Option<Vec<Range<usize>>> {
    let Some(mask) = &answer.message.mask else {
        return Some(Vec::new());
    };
    let (text, parts) = (page.text.as_str(), parts_of(page, answer, mask, &turn)?);
    let Some(last) = parts.iter().rposition(|part| part.is_trained) else {
        return Some(Vec::from_iter((!parts.is_empty()).then_some(turn)));
    };
    let whole = Turn {
        labeller,
        text,
        start: turn.start,
        masks_opening: mask.reasoning,
        parts,
    };
    let mut found = Vec::new();
    for at in (0..last).filter(|at| !whole.parts[*at].is_trained) {
        found.push(whole.begins(at)?..whole.ends(at)?);
    }
    if last + 1 < whole.parts.len() {
        found.push(whole.ends(last)?..turn.end);
    }
    let mut spans: Vec<Range<usize>> = Vec::new();
    for Range { mut start, mut end } in found {
        let is_joined =
            |before: &mut Range<usize>| trim_start(between(text, before.end, start)).is_empty();
        start = spans.pop_if(is_joined).map_or(start, |before| before.start);
        if end != turn.end {
            // A space usually belongs to the token of the next word, which is to be trained.
            end = start + between(text, start, end).trim_end_matches(' ').len();
        }
        spans.push(start..end);
    }
    Some(spans)
}

impl Turn<'_> {
    /// Where a part starts, with its wrapper.
    fn begins(&self, at: usize) -> Option<usize> {
        let (part, before) = (&self.parts[at], at.checked_sub(1).map(|at| &self.parts[at]));
        if part.what == What::Text {
            let opens = self.masks_opening && at == 0;
            return Some(if opens { self.start } else { part.span.start });
        }
        let floor = before.map_or(self.start, |before| before.span.end);
        let opener = &self.labeller.grammar.call_opener;
        let found = between(self.text, floor, part.span.start).rfind(opener);
        if let Some(found) = found.filter(|_| part.what == What::Call) {
            return Some(floor + found);
        }
        match before.map(|before| before.what) {
            Some(What::Call) if part.what == What::Call => None,
            Some(What::Reasoning) => self.ends(at - 1),
            _ => Some(floor),
        }
    }

    /// Where a part that is not the last ends, with its wrapper.
    fn ends(&self, at: usize) -> Option<usize> {
        let (part, following) = (&self.parts[at], &self.parts[at + 1]);
        match part.what {
            What::Text => Some(part.span.end),
            What::Call if following.what == What::Call => self.begins(at + 1),
            What::Call => Some(following.span.start),
            What::Reasoning => {
                let gap = between(self.text, part.span.end, following.span.start);
                let closed = self.labeller.markers.first_end(gap).unwrap_or(gap.len());
                let (rest, tail) = (&gap[closed..], &self.labeller.grammar.reasoning_tail);
                let rest = rest.strip_prefix(tail).unwrap_or(rest);
                Some(following.span.start - trim_start(rest).len())
            }
        }
    }
}

fn parts_of(page: &Page, answer: &Answer, mask: &Mask, turn: &Range<usize>) -> Option<Vec<Part>> {
    let extent = |ids: &mut dyn Iterator<Item = usize>| {
        let spans = ids
            .filter_map(|id| page.first(id))
            .map(|mark| mark.start..mark.end);
        let whole = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        (whole.end > turn.start).then(|| whole.start.max(turn.start)..whole.end)
    };
    let mut parts = Vec::new();
    let mut add = |span, what, is_trained| {
        parts.push(Part {
            span,
            what,
            is_trained,
        })
    };
    let mut at = turn.start;
    if let Some(span) = extent(&mut answer.marks_of(Kind::Reasoning)) {
        at = span.end;
        add(span, What::Reasoning, !mask.reasoning);
    }
    for (number, call) in answer.message.calls.iter().enumerate() {
        let is_trained = !mask.calls.contains(&number);
        let mut ids = answer
            .marks_of(Kind::Name(number))
            .chain(answer.marks_of(Kind::Arguments(number)));
        let is_named = || {
            call.id
                .iter()
                .any(|id| !id.text.is_empty() && page.text.contains(&id.text))
        };
        match extent(&mut ids) {
            Some(span) => add(span, What::Call, is_trained),
            None if !is_trained && is_named() => return None,
            None => {}
        }
    }
    for (piece, is_trained) in &mask.pieces {
        let span = match piece {
            Piece::Segment(segment) => extent(&mut (2 * segment..2 * segment + 2)),
            Piece::Marker(marker) => {
                // The data's markers have no marks, so each is looked for before the next mark.
                let next = page
                    .marks_around(at)
                    .1
                    .first()
                    .map_or(turn.end, |mark| mark.start);
                let gap = between(&page.text, at, next.min(turn.end).min(page.text.len()));
                gap.find(marker)
                    .map(|found| at + found..at + found + marker.len())
            }
        };
        if let Some(span) = span {
            at = span.end;
            add(span, What::Text, *is_trained);
        }
    }
    parts.sort_by_key(|part| (part.span.start, part.span.end));
    Some(parts)
}

fn between(text: &str, start: usize, end: usize) -> &str {
    text.get(start..end).unwrap_or("")
}
