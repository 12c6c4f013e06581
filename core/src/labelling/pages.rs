//! All the pages of a chat as a tree, and a buffer that holds one of them at a time.
//!
//! A page is the rendering of a chat's first messages. Pages that begin with the same pieces share
//! a path from the root, so moving to a nearby page costs only the text in which the two differ.

use std::cell::RefCell;
use std::ops::Range;

use tokenmill_template::{Failure, Origin, REPLACED, Rendering, Text, Worlds};

use super::chat::{RESULT, Segment, Segments};
use super::grammar::{Tokens, shared_bytes};

pub type Node = usize;

struct Branch {
    parent: Node,
    depth: usize,
    pieces: Range<usize>,
    /// The latest child, which other worlds that get the same pieces can share.
    child: Node,
}

/// A stretch of `Growth::text` that has one origin.
type Piece = (Range<usize>, Origin);

/// What a tree is made of. It grows when a page is spliced from others.
struct Growth {
    text: String,
    pieces: Vec<Piece>,
    branches: Vec<Branch>,
}

/// What a spliced page has after the start that it takes from another.
pub enum Part<'a> {
    Of(&'a Page, Range<usize>),
    Template(&'a str),
    /// A text of the chat, without the line breaks at its ends.
    Data(&'a Text),
}

pub struct Tree<'a> {
    growth: RefCell<Growth>,
    failures: Vec<(Worlds, Failure)>,
    pub segments: &'a Segments,
    /// The first of each run of worlds that have the same page so far, and that page.
    tips: Vec<(u32, Node)>,
}

impl<'a> Tree<'a> {
    pub fn new(rendering: Rendering, worlds: usize, segments: &'a Segments) -> Self {
        let mut branches = vec![Branch {
            parent: 0,
            depth: 0,
            pieces: 0..0,
            child: 0,
        }];
        let mut tips = vec![(0, 0), (worlds as u32, 0)];
        let mut start = 0;
        for alike in rendering.pieces.chunk_by(|a, b| a.worlds == b.worlds) {
            let pieces = start..start + alike.len();
            start = pieces.end;
            for range in alike[0].worlds.ranges() {
                let (first, after) = (split(&mut tips, range.start), split(&mut tips, range.end));
                for (_, tip) in &mut tips[first..after] {
                    if branches[branches[*tip].child].pieces != pieces {
                        branches[*tip].child = branches.len();
                        let (depth, pieces) = (branches[*tip].depth + 1, pieces.clone());
                        branches.push(Branch {
                            parent: *tip,
                            depth,
                            pieces,
                            child: 0,
                        });
                    }
                    *tip = branches[*tip].child;
                }
            }
        }
        let pieces = rendering.pieces.into_iter().map(|p| (p.bytes, p.origin));
        let growth = Growth {
            text: rendering.text,
            pieces: pieces.collect(),
            branches,
        };
        Tree {
            growth: RefCell::new(growth),
            failures: rendering.failures,
            segments,
            tips,
        }
    }

    /// Adds the page that has the first `kept` bytes of `opening`, and then the parts.
    pub fn splice(&self, opening: &Page, kept: usize, parts: &[Part]) -> Node {
        let mut growth = self.growth.borrow_mut();
        let depth = opening
            .path
            .partition_point(|step| step.1.text <= kept)
            .saturating_sub(1);
        let parent = depth.checked_sub(1).map_or(0, |at| opening.path[at].0);
        let rest = Part::Of(
            opening,
            opening.path.get(depth).map_or(0, |step| step.1.text)..kept,
        );
        let first = growth.pieces.len();
        for part in std::iter::once(&rest).chain(parts) {
            match part {
                Part::Of(page, range) => growth.copy(page, range),
                Part::Template(text) => growth.write(text, 0),
                Part::Data(Text { text, runs }) => {
                    let start = text.len() - text.trim_start_matches('\n').len();
                    let (end, mut at) = (text.trim_end_matches('\n').len(), 0);
                    for run in runs {
                        let own = at.max(start)..(at + run.len as usize).min(end);
                        growth.write(text.get(own).unwrap_or(""), run.origin);
                        at += run.len as usize;
                    }
                }
            }
        }
        let pieces = first..growth.pieces.len();
        growth.branches.push(Branch {
            parent,
            depth: depth + 1,
            pieces,
            child: 0,
        });
        growth.branches.len() - 1
    }

    pub fn page_of(&self, world: usize) -> Result<Node, Failure> {
        let world = world as u32;
        match self
            .failures
            .iter()
            .find(|(worlds, _)| worlds.contains(world))
        {
            Some((_, failure)) => Err(failure.clone()),
            None => Ok(self.tips[self.tips.partition_point(|tip| tip.0 <= world) - 1].1),
        }
    }

    pub fn segment_of(&self, mark: usize) -> &Segment {
        &self.segments.all[mark / 2]
    }
}

impl Growth {
    fn write(&mut self, text: &str, origin: Origin) {
        if !text.is_empty() {
            let start = self.text.len();
            self.text.push_str(text);
            self.pieces.push((start..self.text.len(), origin));
        }
    }

    fn copy(&mut self, page: &Page, range: &Range<usize>) {
        let first = page.path.partition_point(|step| step.1.text <= range.start);
        let steps = page.path[first.saturating_sub(1)..].iter();
        for (node, before, _) in steps.take_while(|step| step.1.text < range.end) {
            let mut at = before.text;
            for piece in self.branches[*node].pieces.clone() {
                let (bytes, origin) = self.pieces[piece].clone();
                let (start, end) = (at.max(range.start), (at + bytes.len()).min(range.end));
                if start < end {
                    self.pieces
                        .push((bytes.start + start - at..bytes.start + end - at, origin));
                }
                at += bytes.len();
            }
        }
    }
}

/// Makes a run of worlds start at this one, and gives that run's index.
fn split(tips: &mut Vec<(u32, Node)>, world: u32) -> usize {
    tips.binary_search_by_key(&world, |tip| tip.0)
        .unwrap_or_else(|at| {
            tips.insert(at, (world, tips[at - 1].1));
            at
        })
}

/// Where the first or the last character of a segment lies on a page.
#[derive(Clone, Copy)]
pub struct Mark {
    pub id: usize,
    pub start: usize,
    pub end: usize,
    /// Of the marks so far that show where a turn is: how many messages they reach, and their end.
    messages: usize,
    anchor: usize,
}

/// A number of bytes and of marks, from the start of a page.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub text: usize,
    pub marks: usize,
}

impl Extent {
    pub fn shrink_to(&mut self, other: Extent) {
        self.text = self.text.min(other.text);
        self.marks = self.marks.min(other.marks);
    }

    /// Grows an extent in which two pages agree, up to where they differ.
    pub fn grow(&mut self, a: &Page, b: &Page) {
        self.text += shared_bytes(
            &a.text.as_bytes()[self.text..],
            &b.text.as_bytes()[self.text..],
        );
        let pairs = a.marks[self.marks..].iter().zip(&b.marks[self.marks..]);
        self.marks += pairs
            .take_while(|(a, b)| (a.id, a.start) == (b.id, b.start))
            .count();
    }
}

#[derive(Default)]
pub struct Page {
    pub text: String,
    pub marks: Vec<Mark>,
    /// For each mark's id, the index of its first occurrence in `marks`.
    first: Vec<Option<u32>>,
    data: Vec<Piece>,
    /// The nodes below the root, each with the sizes of `text`, `marks` and `data` before it.
    path: Vec<(Node, Extent, usize)>,
    ahead: Vec<Node>,
}

impl Page {
    pub fn reset(&mut self, tree: &Tree) {
        self.text.clear();
        self.marks.clear();
        self.data.clear();
        self.path.clear();
        self.first.clear();
        self.first.resize(2 * tree.segments.all.len(), None);
    }

    /// Becomes another page, and says how much of the last one is left.
    pub fn go_to(&mut self, tree: &Tree, mut node: Node) -> Extent {
        let growth = tree.growth.borrow();
        let depth = |node: Node| growth.branches[node].depth;
        while node != 0
            && self
                .path
                .get(depth(node) - 1)
                .is_none_or(|step| step.0 != node)
        {
            self.ahead.push(node);
            node = growth.branches[node].parent;
        }
        if let Some(&(_, size, data)) = self.path.get(depth(node)) {
            for (at, mark) in self.marks.iter().enumerate().skip(size.marks) {
                self.first[mark.id].take_if(|first| *first as usize == at);
            }
            self.text.truncate(size.text);
            self.marks.truncate(size.marks);
            self.data.truncate(data);
            self.path.truncate(depth(node));
        }
        let kept = self.extent();
        while let Some(node) = self.ahead.pop() {
            self.path.push((node, self.extent(), self.data.len()));
            for (bytes, origin) in &growth.pieces[growth.branches[node].pieces.clone()] {
                let start = self.text.len();
                self.text.push_str(&growth.text[bytes.clone()]);
                // What a template puts in place of some data keeps its marks, but is the template's.
                if *origin != 0 && origin & REPLACED == 0 {
                    self.data.push((start..self.text.len(), *origin));
                }
                Segments::marks_of(*origin).for_each(|id| self.add_mark(tree, id, start));
            }
        }
        kept
    }

    fn extent(&self) -> Extent {
        Extent {
            text: self.text.len(),
            marks: self.marks.len(),
        }
    }

    fn add_mark(&mut self, tree: &Tree, id: usize, start: usize) {
        let (end, segment) = (self.text.len(), tree.segment_of(id));
        let (mut messages, mut anchor) =
            self.marks.last().map_or((0, 0), |m| (m.messages, m.anchor));
        if self.first[id].is_none() {
            self.first[id] = Some(self.marks.len() as u32);
            if let Some(message) = segment.message.filter(|_| segment.is_placed()) {
                (messages, anchor) = (messages.max(message + 1), end);
            }
        }
        self.marks.push(Mark {
            id,
            start,
            end,
            messages,
            anchor,
        });
    }

    pub fn first(&self, id: usize) -> Option<&Mark> {
        self.first[id].map(|at| &self.marks[at as usize])
    }

    pub fn shows(&self, id: usize, before: usize) -> bool {
        self.first(id).is_some_and(|mark| mark.start < before)
    }

    /// The marks before a position, and the others.
    pub fn marks_around(&self, position: usize) -> (&[Mark], &[Mark]) {
        self.marks
            .split_at(self.marks.partition_point(|mark| mark.start < position))
    }

    /// Where the text of this message, or of a later one, first appears.
    pub fn reached(&self, message: usize) -> usize {
        let at = self.marks.partition_point(|mark| mark.messages <= message);
        self.marks
            .get(at)
            .map_or(self.text.len(), |mark| mark.start)
    }

    /// The end of the last text before this position that shows where a turn is.
    pub fn anchor(&self, before: usize) -> usize {
        self.marks_around(before)
            .0
            .last()
            .map_or(0, |mark| mark.anchor)
    }

    /// The origin of the first of the user's text within a span.
    fn data_in(&self, span: &Range<usize>) -> Option<Origin> {
        let after = self.data.partition_point(|data| data.0.end <= span.start);
        let (bytes, origin) = self.data.get(after)?;
        (bytes.start < span.end).then_some(*origin)
    }

    pub fn is_data(&self, span: &Range<usize>) -> bool {
        self.data_in(span).is_some()
    }

    pub fn is_result(&self, span: &Range<usize>) -> bool {
        self.data_in(span) == Some(RESULT)
    }

    /// The first of these tokens that the template itself wrote within a range.
    pub fn find_stop(&self, stops: &Tokens, within: Range<usize>) -> Option<Range<usize>> {
        stops
            .find_in(&self.text, within)
            .find(|stop| !self.is_data(stop))
    }
}
