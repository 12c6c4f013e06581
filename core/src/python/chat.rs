//! Copies Python's `Chat` into the core's, so that it can be labelled without the GIL.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use tokenmill_template::{Data, Origin, Text};

use super::template::{Unsupported, data_of};
use crate::labelling::chat::{Call, Chat, DATA, Mask, Message, RESULT, Role};

pub fn chat_of(chat: &Bound<'_, PyAny>) -> PyResult<Chat> {
    let py = chat.py();
    let messages = chat.getattr(intern!(py, "messages"))?.try_iter()?;
    let tools = chat.getattr(intern!(py, "tools"))?;
    Ok(Chat {
        messages: messages.map(|m| message_of(&m?)).collect::<PyResult<_>>()?,
        tools: tools
            .is_truthy()?
            .then(|| data_of(&tools, DATA))
            .transpose()?,
        arguments: variables_of(&chat.getattr(intern!(py, "template_args"))?, DATA)?,
    })
}

pub fn variables_of(values: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Vec<(String, Data)>> {
    Ok(pairs_of(values, origin)?
        .into_iter()
        .map(|(name, value)| (name.text, value))
        .collect())
}

pub fn role_of(name: &Bound<'_, PyAny>) -> PyResult<Role> {
    Role::named(name.cast::<PyString>()?.to_str()?).ok_or_else(|| Unsupported::new_err("this role"))
}

fn message_of(message: &Bound<'_, PyAny>) -> PyResult<Message> {
    let py = message.py();
    let content = message.getattr(intern!(py, "content"))?;
    let role = role_of(&message.getattr(intern!(py, "role"))?)?;
    let origin = if role == Role::Tool { RESULT } else { DATA };
    let texts: PyResult<_> = match content.cast::<PyTuple>() {
        Ok(parts) => parts
            .iter()
            .filter_map(|part| text_of(&part, origin).transpose())
            .collect(),
        Err(_) => text_of(&content, origin).map(Vec::from_iter),
    };
    let texts: Vec<Text> = texts?;
    let reasoning = text_of(&message.getattr(intern!(py, "reasoning"))?, DATA)?;
    let calls = message.getattr(intern!(py, "tool_calls"))?.try_iter()?;
    Ok(Message {
        role,
        mask: mask_of(message, &texts)?,
        texts,
        reasoning: reasoning.filter(|reasoning| !reasoning.text.is_empty()),
        calls: calls.map(|call| call_of(&call?)).collect::<PyResult<_>>()?,
        train: message.getattr(intern!(py, "train"))?.is_truthy()?,
        why_untrained: message.getattr(intern!(py, "why_untrained"))?.extract()?,
        extra: pairs_of(&message.getattr(intern!(py, "extra"))?, DATA)?,
    })
}

fn mask_of(message: &Bound<'_, PyAny>, texts: &[Text]) -> PyResult<Option<Box<Mask>>> {
    let mask = message.getattr(intern!(message.py(), "mask"))?;
    if mask.is_none() {
        return Ok(None);
    }
    let in_bytes = |(part, start, end): (usize, usize, usize)| {
        let text = texts.get(part).map_or("", |text| &text.text);
        let byte = |at| {
            text.char_indices()
                .nth(at)
                .map_or(text.len(), |(byte, _)| byte)
        };
        (part, byte(start)..byte(end))
    };
    let ranges: Vec<_> = mask.getattr("text")?.extract()?;
    Ok(Some(Box::new(Mask {
        text: ranges.into_iter().map(in_bytes).collect(),
        calls: mask.getattr("calls")?.extract()?,
        reasoning: mask.getattr("reasoning")?.is_truthy()?,
        pieces: Vec::new(),
    })))
}

fn call_of(call: &Bound<'_, PyAny>) -> PyResult<Call> {
    let py = call.py();
    let name = text_of(&call.getattr(intern!(py, "name"))?, DATA)?.unwrap_or_default();
    let id = text_of(&call.getattr(intern!(py, "id"))?, DATA)?;
    Ok(Call {
        is_named_by_id: id.as_ref().map_or("", |id| &id.text).contains(&name.text),
        name,
        arguments: data_of(&call.getattr(intern!(py, "arguments"))?, DATA)?,
        id,
    })
}

fn text_of(value: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Option<Text>> {
    match data_of(value, origin)? {
        Data::Str(text) => Ok(Some(text)),
        Data::None => Ok(None),
        _ => Err(Unsupported::new_err("text that is not a string")),
    }
}

fn pairs_of(value: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Vec<(Text, Data)>> {
    match data_of(value, origin)? {
        Data::Dict(pairs) => Ok(pairs),
        _ => Ok(Vec::new()),
    }
}
