//! Says which part of the chat each stretch of a sample is. The numbers are those of Python's PARTS.

use std::ops::Range;

use super::chat::{Kind, Role};
use super::grammar::{Tokens, trim_end};
use super::pages::{Page, Tree};

const TOOL_DEFINITIONS: u8 = 2;
const REASONING: u8 = 5;
const ANSWERS: u8 = 6;
const CALLS: u8 = 7;

/// A stretch of a page, with its part and, above that, why its answer is not trained.
pub struct Span {
    pub bytes: Range<usize>,
    pub mark: u8,
    /// Where its own marks begin and end in the text, and the first of them among the page's.
    marked: Range<usize>,
    first_mark: usize,
}

fn part_of(kind: Kind) -> u8 {
    match kind {
        Kind::Content(Role::System | Role::Developer) => 1,
        Kind::Tools => TOOL_DEFINITIONS,
        Kind::Content(Role::User) => 3,
        Kind::Content(Role::Tool) => 4,
        Kind::Reasoning => REASONING,
        Kind::Content(Role::Assistant) => ANSWERS,
        Kind::Name(_) | Kind::Arguments(_) => CALLS,
    }
}

/// Makes `spans` those of the page, whose first `unchanged` marks are as when they were made.
pub fn update(spans: &mut Vec<Span>, page: &Page, tree: &Tree, cuts: &Tokens, unchanged: usize) {
    // The last span that began in the unchanged marks may now go on, and so may bound the one before.
    let kept = spans.partition_point(|span| span.first_mark < unchanged);
    let kept = kept.saturating_sub(1);
    let from = spans.get(kept).map_or(0, |span| span.first_mark);
    spans.truncate(kept);
    let (mut last, mut part) = (None, 0);
    for (at, mark) in page.marks.iter().enumerate().skip(from) {
        let segment = tree.segment_of(mark.id);
        let own = part_of(segment.kind);
        if mark.id % 2 == 0 {
            let end = spans.last().map_or(0, |span| span.marked.end);
            let before = &page.text[end.min(mark.start)..mark.start];
            let is_inline = own == ANSWERS && trim_end(before).ends_with("<think>");
            part = if is_inline { REASONING } else { own };
        } else if (part, own) != (REASONING, ANSWERS) {
            part = own;
        }
        match spans.last_mut() {
            Some(span) if last == Some((segment.message, part)) => {
                (span.marked.end, span.bytes.end) = (mark.end, mark.end);
            }
            _ => spans.push(Span {
                bytes: mark.start..mark.end,
                mark: part | segment.why_untrained << 3,
                marked: mark.start..mark.end,
                first_mark: at,
            }),
        }
        last = Some((segment.message, part));
    }
    // Only the texts inside calls and definitions are marked, so these reach to the next marker.
    for at in kept..spans.len() {
        if matches!(spans[at].mark & 7, CALLS | TOOL_DEFINITIONS) {
            let Range { start, end } = spans[at].marked;
            let before = at.checked_sub(1).map_or(0, |at| spans[at].bytes.end);
            let after = spans
                .get(at + 1)
                .map_or(page.text.len(), |s| s.marked.start);
            let opening = cuts.find_in(&page.text, before.min(start)..start).last();
            let closing = cuts.find_in(&page.text, end..after.max(end)).next();
            spans[at].bytes = opening.map_or(before, |c| c.end)..closing.map_or(after, |c| c.start);
        }
    }
}
