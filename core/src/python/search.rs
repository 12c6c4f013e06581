//! A search of many texts for one pattern, which runs at the speed of a state machine.
//!
//! Each step of such a machine must wait for the one before, so several texts are read in turns of
//! one byte. The CPU then works on them together.

use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::hybrid::regex::{Cache, Regex};
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};

/// The states are built as they are needed. With room for all that real text visits, none is
/// built twice.
const MOST_BYTES_OF_STATES: usize = 8 << 20;
const LANES: usize = 4;

#[pyclass(frozen)]
pub struct Search {
    regex: Regex,
    idle: Mutex<Vec<Cache>>,
}

/// The search of one text for its next match.
#[derive(Clone, Copy)]
struct Lane {
    text: usize,
    /// The search began at `from`, and has read up to `at`.
    from: usize,
    at: usize,
    state: LazyStateID,
    /// The end of the best match so far.
    end: Option<usize>,
}

#[pymethods]
impl Search {
    /// The pattern must not match an empty text, or look at the text around a match.
    #[new]
    fn new(pattern: &str) -> PyResult<Self> {
        let regex = Regex::builder()
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .thompson(thompson::Config::new().utf8(false))
            .dfa(DFA::config().cache_capacity(MOST_BYTES_OF_STATES))
            .build(pattern)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        let idle = Mutex::default();
        Ok(Self { regex, idle })
    }

    fn starts(&self, py: Python<'_>, texts: Vec<PyBackedBytes>) -> Vec<Vec<usize>> {
        py.detach(|| {
            // Never wait for the lock: after a fork, the thread that held it no longer exists.
            let idle = self.idle.try_lock().ok().and_then(|mut idle| idle.pop());
            let mut cache = idle.unwrap_or_else(|| self.regex.create_cache());
            let starts = self.in_lanes(&mut cache, &texts).unwrap_or_else(|| {
                let one_by_one = |text: &PyBackedBytes| {
                    let found = self.regex.find_iter(&mut cache, &text[..]);
                    found.map(|found| found.start()).collect()
                };
                texts.iter().map(one_by_one).collect()
            });
            if let Ok(mut idle) = self.idle.try_lock() {
                idle.push(cache);
            }
            starts
        })
    }
}

impl Search {
    /// Returns `None` if the states outgrew their memory, since the lanes' own are then lost.
    fn in_lanes(&self, cache: &mut Cache, texts: &[PyBackedBytes]) -> Option<Vec<Vec<usize>>> {
        let (forward, (cache, reverse_cache)) = (self.regex.forward(), cache.as_parts_mut());
        let clears = cache.clear_count();
        let start = forward.start_state_forward(cache, &Input::new("")).ok()?;
        let lane = |text, from| Lane {
            text,
            from,
            at: from,
            state: start,
            end: None,
        };
        let mut waiting = (0..texts.len()).map(|text| lane(text, 0));
        let mut lanes: Vec<Lane> = waiting.by_ref().take(LANES).collect();
        let mut starts = vec![Vec::new(); texts.len()];
        while !lanes.is_empty() {
            run_ahead(forward, cache, &mut lanes, texts);
            for number in (0..lanes.len()).rev() {
                let own = &mut lanes[number];
                let text = &texts[own.text][..];
                let next = match text.get(own.at) {
                    Some(&byte) => forward.next_state(cache, own.state, byte),
                    None => forward.next_eoi_state(cache, own.state),
                };
                own.state = next.ok().filter(|_| cache.clear_count() == clears)?;
                // A match shows one byte after its end.
                if own.state.is_match() {
                    own.end = Some(own.at);
                }
                own.at += 1;
                if own.at <= text.len() && !own.state.is_dead() {
                    continue;
                }
                if let Some(end) = own.end {
                    let before = Input::new(text)
                        .range(own.from..end)
                        .anchored(Anchored::Yes);
                    let found = self.regex.reverse().try_search_rev(reverse_cache, &before);
                    starts[own.text].push(found.ok()??.offset());
                    *own = lane(own.text, end);
                } else if let Some(next) = waiting.next() {
                    *own = next;
                } else {
                    lanes.swap_remove(number);
                }
            }
        }
        Some(starts)
    }
}

/// Moves the lanes on until one would end, match, or need a state that is not built yet.
fn run_ahead(dfa: &DFA, cache: &dfa::Cache, lanes: &mut [Lane], texts: &[PyBackedBytes]) {
    // With fewer texts than lanes, some are read twice.
    let own: [Lane; LANES] = std::array::from_fn(|number| lanes[number % lanes.len()]);
    let rests = own.map(|lane| &texts[lane.text][lane.at..]);
    let length = rests
        .iter()
        .fold(usize::MAX, |least, rest| least.min(rest.len()));
    let rests = rests.map(|rest| &rest[..length]);
    let (mut states, mut steps) = (own.map(|lane| lane.state), 0);
    if states.iter().any(LazyStateID::is_tagged) {
        return;
    }
    while steps < length {
        let next: [_; LANES] = std::array::from_fn(|number| {
            dfa.next_state_untagged(cache, states[number], rests[number][steps])
        });
        if next.iter().any(LazyStateID::is_tagged) {
            break;
        }
        (states, steps) = (next, steps + 1);
    }
    for (lane, state) in lanes.iter_mut().zip(states) {
        (lane.state, lane.at) = (state, lane.at + steps);
    }
}
