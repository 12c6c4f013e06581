//! `_native.Labeller`. Each method copies its chats, and then works with the GIL released.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList};
use tokenmill_template::Failure;

use super::chat::{chat_of, role_of, variables_of};
use super::encoder::{PyEncoder, to_buffer};
use super::template::{PyTemplate, Unsupported};
use crate::labelling::chat::{Chat, Dialect, NoContent, Role};
use crate::labelling::grammar::{Grammar, Markers, Tokens};
use crate::labelling::output::Output;
use crate::labelling::{Buffers, History, Host, Labeller, Note, Sample, Stopped, TrainOn};

/// Looking for Ctrl-C takes the GIL, so it is not done more often than this.
const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(200);
const MOST_DATES_KEPT: usize = 64;
/// A chat that is split at every answer grows with the square of its length.
const MOST_TOKENS_OF_A_CHAT: usize = 64_000_000;

/// The kind, the message and the text that Python makes an error of.
type PyFailure = (&'static str, usize, String);
type PyNote = (String, usize, usize, String, String, usize, Vec<usize>);
type Span = (usize, usize);
type PySample = (
    usize,
    String,
    Vec<(i64, usize, usize)>,
    Vec<Span>,
    Vec<Span>,
    Vec<(usize, usize, u8)>,
);
type Either<T> = (Option<T>, Option<PyFailure>);
type Block<'py> = (
    Vec<Bound<'py, PyByteArray>>,
    Vec<Vec<usize>>,
    Vec<(usize, PyNote)>,
    Vec<(usize, PyFailure)>,
);

#[pyclass(frozen, name = "Labeller", module = "tokenmill._base._native")]
pub struct PyLabeller {
    labeller: Labeller,
    strftime: Py<PyAny>,
    dates: Mutex<HashMap<String, Option<String>>>,
    is_cancelled: AtomicBool,
}

#[pymethods]
impl PyLabeller {
    #[new]
    fn new(
        compiled: &PyTemplate,
        template: &Bound<PyAny>,
        labelling: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let (jinja, markers) = (template.getattr("jinja")?, template.getattr("markers")?);
        let labeller = Labeller {
            template: compiled.template.clone(),
            variables: variables_of(&jinja.getattr("variables")?, 0)?,
            dialect: dialect_of(&template.getattr("dialect")?)?,
            grammar: grammar_of(&template.getattr("grammar")?)?,
            markers: Markers::new(texts(&markers, "unusual")?),
            guarded: tokens(template, "guarded")?,
            guarded_in_results: tokens(template, "guarded_in_results")?,
            cuts: tokens(template, "cuts")?,
            train_on: match text(labelling, "train_on")?.as_str() {
                "all" => TrainOn::All,
                "last" => TrainOn::Last,
                _ => TrainOn::Assistant,
            },
            history: match text(labelling, "history")?.as_str() {
                "keep" => History::Keep,
                "split" => History::Split,
                _ => History::Auto,
            },
        };
        let strftime = jinja.getattr("strftime")?.unbind();
        Ok(Self {
            labeller,
            strftime,
            dates: Mutex::default(),
            is_cancelled: false.into(),
        })
    }

    fn label<'py>(
        &self,
        chats: &Bound<'py, PyList>,
        encoder: &PyEncoder,
        limit: Option<usize>,
        as_branches: bool,
    ) -> PyResult<Block<'py>> {
        let py = chats.py();
        let chats = chats
            .iter()
            .map(|chat| copy(&chat))
            .collect::<PyResult<Vec<_>>>()?;
        let (output, notes, failures) = self.detached(py, |host| {
            let (mut output, mut notes, mut failures) =
                (Output::new(as_branches), Vec::new(), Vec::new());
            let (mut session, mut buffers) = (encoder.encoder.session(), Buffers::default());
            for (at, chat) in chats.into_iter().enumerate() {
                let (mut last_size, before) = (1, output.ids.len());
                let labelled = chat.and_then(|chat| {
                    self.labeller
                        .label(chat, host, &mut buffers, &mut |sample| {
                            last_size = sample.text.len().max(1);
                            output.add(&mut session, sample, at, limit.unwrap_or(usize::MAX))?;
                            match output.ids.len() - before > MOST_TOKENS_OF_A_CHAT {
                                true => Err(Stopped::Refused("too_many_tokens", 0)),
                                false => Ok(()),
                            }
                        })
                });
                match labelled {
                    Ok(own) => notes.extend(own.into_iter().map(|mut note| {
                        // A cost in bytes becomes one in tokens, at the rate of the last sample.
                        let length = output.lengths.last().map_or(0, |length| *length as u128);
                        note.cost = (note.cost as u128 * length / last_size as u128) as usize;
                        (at, note_of(note))
                    })),
                    Err(stopped) => {
                        let ends_build = matches!(stopped, Stopped::Template(Failure::Runaway(_)));
                        output.remove(at);
                        failures.push((at, failure_of(stopped)));
                        if ends_build {
                            break;
                        }
                    }
                }
                if (host.interrupted)() {
                    break;
                }
            }
            output.ends.insert(0, 0);
            (output, notes, failures)
        })?;
        let mut arrays = vec![to_buffer(py, &output.ids)?, to_buffer(py, &output.trained)?];
        arrays.push(to_buffer(py, &output.marks)?);
        for numbers in [
            output.ends,
            output.chats,
            output.lengths,
            output.runs,
            output.run_counts,
            output.shared,
        ] {
            arrays.push(to_buffer(py, &numbers)?);
        }
        Ok((arrays, output.answers, notes, failures))
    }

    fn render(
        &self,
        chat: &Bound<PyAny>,
        answers: Option<Vec<usize>>,
    ) -> PyResult<Either<(Vec<PySample>, Vec<PyNote>)>> {
        let (py, chat) = (chat.py(), copy(chat)?);
        let is_wanted = |message: Option<usize>| match &answers {
            Some(answers) => message.is_some_and(|message| answers.contains(&message)),
            None => true,
        };
        let rendered = self.detached(py, |host| {
            let mut samples = Vec::new();
            let notes =
                self.labeller
                    .label(chat?, host, &mut Buffers::default(), &mut |sample| {
                        if sample
                            .trained
                            .iter()
                            .any(|(message, _)| is_wanted(*message))
                        {
                            samples.push(sample_of(sample));
                        }
                        Ok(())
                    })?;
            Ok((samples, notes.into_iter().map(note_of).collect()))
        })?;
        Ok(either(rendered))
    }

    fn prompt(&self, chat: &Bound<PyAny>, encoder: &PyEncoder) -> PyResult<Either<Vec<u32>>> {
        let (py, chat) = (chat.py(), copy(chat)?);
        let ids = self.detached(py, |host| {
            let mut ids = Vec::new();
            self.labeller.prompt(chat?, host, &mut |sample| {
                let mut session = encoder.encoder.session();
                let encoded = session.encode(sample.text, 0, &sample.control_text);
                ids.extend_from_slice(encoded.map_err(|_| Stopped::Declined)?);
                Ok(())
            })?;
            Ok(ids)
        })?;
        Ok(either(ids))
    }

    fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl PyLabeller {
    /// Runs `work` without the GIL. Its result is thrown away if it was interrupted.
    fn detached<T: Send>(&self, py: Python, work: impl FnOnce(&Host) -> T + Send) -> PyResult<T> {
        py.detach(|| {
            let (checked, signal) = (Cell::new(Instant::now()), RefCell::new(None));
            let interrupted = || {
                let mut signal = signal.borrow_mut();
                if self.is_cancelled.load(Ordering::Relaxed) {
                    signal.get_or_insert_with(|| PyKeyboardInterrupt::new_err(()));
                } else if signal.is_none() && checked.get().elapsed() > BETWEEN_SIGNAL_CHECKS {
                    *signal = Python::attach(|py| py.check_signals()).err();
                    checked.set(Instant::now());
                }
                signal.is_some()
            };
            let result = work(&Host {
                strftime: &|format| self.date(format),
                interrupted: &interrupted,
            });
            signal.into_inner().map_or(Ok(result), Err)
        })
    }

    /// Python formats the date, once for each format.
    fn date(&self, format: &str) -> Option<String> {
        if let Some(known) = self.dates.lock().ok()?.get(format) {
            return known.clone();
        }
        let date = Python::attach(|py| self.strftime.call1(py, (format,))?.extract(py)).ok();
        let mut dates = self.dates.lock().ok()?;
        if dates.len() < MOST_DATES_KEPT {
            dates.insert(format.to_owned(), date.clone());
        }
        date
    }
}

/// A chat that the core cannot hold is left to Python. Other errors are raised.
fn copy(chat: &Bound<PyAny>) -> PyResult<Result<Chat, Stopped>> {
    match chat_of(chat) {
        Err(error) if error.is_instance_of::<Unsupported>(chat.py()) => {
            let construct = error.value(chat.py()).to_string();
            Ok(Err(Stopped::Template(Failure::Unsupported(construct))))
        }
        copied => copied.map(Ok),
    }
}

fn either<T>(result: Result<T, Stopped>) -> Either<T> {
    result.map_or_else(
        |stopped| (None, Some(failure_of(stopped))),
        |made| (Some(made), None),
    )
}

fn failure_of(stopped: Stopped) -> PyFailure {
    match stopped {
        Stopped::Refused(kind, message) => (kind, message, String::new()),
        Stopped::Template(Failure::Raised(why)) => ("raised", 0, why),
        Stopped::Template(Failure::Runaway(what)) => ("runaway", 0, what.to_owned()),
        Stopped::Template(Failure::Unsupported(construct)) => ("left", 0, construct),
        Stopped::Template(_) | Stopped::Declined => ("left", 0, String::new()),
    }
}

fn note_of(note: Note) -> PyNote {
    (
        note.kind,
        note.times,
        note.message,
        note.at_inference,
        note.in_training,
        note.cost,
        note.answers,
    )
}

/// Python counts characters where the core counts bytes.
fn sample_of(sample: &Sample) -> PySample {
    let (text, latest) = (sample.text, Cell::new((0, 0)));
    let position = |to: usize| {
        let (from, characters) = latest.get();
        let between = text[from.min(to)..from.max(to)].chars().count();
        latest.set((
            to,
            if to < from {
                characters - between
            } else {
                characters + between
            },
        ));
        latest.get().1
    };
    let span = |bytes: &Range<usize>| (position(bytes.start), position(bytes.end));
    let number = |value: &Option<usize>| value.map_or(-1, |value| value as i64);
    let trained = sample.trained.iter().map(|(message, bytes)| {
        let (start, end) = span(bytes);
        (number(message), start, end)
    });
    let parts = sample.parts.iter().map(|part| {
        let (start, end) = span(&part.bytes);
        (start, end, part.mark)
    });
    let control_text = sample.control_text.iter().map(span).collect();
    (
        sample.messages,
        text.to_owned(),
        trained.collect(),
        control_text,
        sample.untrained.iter().map(span).collect(),
        parts.collect(),
    )
}

fn text(object: &Bound<PyAny>, name: &str) -> PyResult<String> {
    object.getattr(name)?.extract()
}

fn texts(object: &Bound<PyAny>, name: &str) -> PyResult<Vec<String>> {
    object
        .getattr(name)?
        .try_iter()?
        .map(|item| item?.extract())
        .collect()
}

fn tokens(object: &Bound<PyAny>, name: &str) -> PyResult<Tokens> {
    Tokens::new(texts(object, name)?).ok_or_else(|| Unsupported::new_err("so many special tokens"))
}

fn dialect_of(dialect: &Bound<PyAny>) -> PyResult<Dialect> {
    let roles = |name: &str| -> PyResult<Vec<Role>> {
        dialect
            .getattr(name)?
            .try_iter()?
            .map(|role| role_of(&role?))
            .collect()
    };
    Ok(Dialect {
        needs_parts: roles("needs_parts")?,
        takes_parts: roles("takes_parts")?,
        knows_developer: dialect.getattr("knows_developer")?.is_truthy()?,
        no_content: match text(dialect, "no_content")?.as_str() {
            "absent" => NoContent::Absent,
            "empty" => NoContent::Empty,
            _ => NoContent::Null,
        },
        wants_json_arguments: dialect.getattr("wants_json_arguments")?.is_truthy()?,
        reasoning_keys: texts(dialect, "reasoning_keys")?,
        wants_reasoning_part: dialect.getattr("wants_reasoning_part")?.is_truthy()?,
        inline_reasoning_gap: dialect.getattr("inline_reasoning_gap")?.extract()?,
    })
}

fn grammar_of(grammar: &Bound<PyAny>) -> PyResult<Grammar> {
    Ok(Grammar {
        generation_prompt: text(grammar, "generation_prompt")?,
        header: text(grammar, "header")?,
        last_closing: text(grammar, "last_closing")?,
        trailer: text(grammar, "trailer")?,
        is_open_ended: grammar.getattr("is_open_ended")?.is_truthy()?,
        stop_after_answer: text(grammar, "stop_after_answer")?,
        stop_after_call: text(grammar, "stop_after_call")?,
        stops: tokens(grammar, "stops")?,
        history_stops: tokens(grammar, "history_stops")?,
        possible_stops: texts(grammar, "possible_stops")?,
        call_opener: text(grammar, "call_opener")?,
        reasoning_tail: text(grammar, "reasoning_tail")?,
        reasoning_opening: text(grammar, "reasoning_opening")?,
        reasoning_closing: text(grammar, "reasoning_closing")?,
    })
}
