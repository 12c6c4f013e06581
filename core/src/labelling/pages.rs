//! All the pages of a chat as a tree, and a buffer that holds one of them at a time.
//!
//! A page is the rendering of a chat's first messages. Pages that begin with the same pieces share
//! a path from the root, so moving to a nearby page costs only the text in which the two differ.

use std::ops::Range;

use tokenmill_template::{Failure, REPLACED, Rendering};

use super::chat::{Segment, Segments};
use super::grammar::{Tokens, shared_bytes};

pub type Node = usize;

struct Branch {
    parent: Node,
    depth: usize,
    pieces: Range<usize>,
    /// The latest child, which other worlds that get the same pieces can share.
    child: Node,
}

pub struct Tree<'a> {
    rendering: Rendering,
    pub segments: &'a Segments,
    branches: Vec<Branch>,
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
        Tree {
            rendering,
            segments,
            branches,
            tips,
        }
    }

    pub fn page_of(&self, world: usize) -> Result<Node, Failure> {
        let world = world as u32;
        match self
            .rendering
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
    data: Vec<Range<usize>>,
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
        let depth = |node: Node| tree.branches[node].depth;
        while node != 0
            && self
                .path
                .get(depth(node) - 1)
                .is_none_or(|step| step.0 != node)
        {
            self.ahead.push(node);
            node = tree.branches[node].parent;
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
            for piece in &tree.rendering.pieces[tree.branches[node].pieces.clone()] {
                let start = self.text.len();
                self.text
                    .push_str(&tree.rendering.text[piece.bytes.clone()]);
                // What a template puts in place of some data keeps its marks, but is the template's.
                if piece.origin != 0 && piece.origin & REPLACED == 0 {
                    self.data.push(start..self.text.len());
                }
                Segments::marks_of(piece.origin).for_each(|id| self.add_mark(tree, id, start));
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

    pub fn is_data(&self, span: &Range<usize>) -> bool {
        let after = self.data.partition_point(|data| data.end <= span.start);
        self.data
            .get(after)
            .is_some_and(|data| data.start < span.end)
    }

    /// The first of these tokens that the template itself wrote within a range.
    pub fn find_stop(&self, stops: &Tokens, within: Range<usize>) -> Option<Range<usize>> {
        stops
            .find_in(&self.text, within)
            .find(|stop| !self.is_data(stop))
    }
}
