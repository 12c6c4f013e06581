//! Jinja's parsed tree to a `Template`, and Python's values to `Data`.

use std::sync::Arc;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use tokenmill_template::{Data, Origin, Template, Text};

pyo3::create_exception!(
    tokenmill._base._native,
    Unsupported,
    PyException,
    "The core lacks the construct that the message names."
);

const DEEPEST_DATA: usize = 100;

#[pyclass(frozen, name = "Template", module = "tokenmill._base._native")]
pub struct PyTemplate {
    pub template: Arc<Template>,
}

/// A Python value as data, in which every string and key has the given origin.
pub fn data_of(value: &Bound<'_, PyAny>, origin: Origin) -> PyResult<Data> {
    nested_data(value, origin, 0)
}

fn nested_data(value: &Bound<'_, PyAny>, origin: Origin, depth: usize) -> PyResult<Data> {
    if depth > DEEPEST_DATA {
        return Err(Unsupported::new_err("data that is nested so deeply"));
    }
    // A subclass may print or compare in its own way, so only the exact types will do.
    if let Ok(text) = value.cast_exact::<PyString>() {
        Ok(Data::Str(text_of(text, origin)?))
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        let mut pairs = Vec::with_capacity(dict.len());
        for (key, item) in dict {
            let key = key
                .cast_exact::<PyString>()
                .map_err(|_| Unsupported::new_err("a key that is not a string"))?;
            pairs.push((
                text_of(key, origin)?,
                nested_data(&item, origin, depth + 1)?,
            ));
        }
        Ok(Data::Dict(pairs))
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        let items = list
            .iter()
            .map(|item| nested_data(&item, origin, depth + 1));
        Ok(Data::List(items.collect::<PyResult<_>>()?))
    } else if value.is_none() {
        Ok(Data::None)
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        Ok(Data::Bool(flag.is_true()))
    } else if value.is_exact_instance_of::<PyInt>() {
        value
            .extract()
            .map(Data::Int)
            .or_else(|_| match value.str() {
                Ok(digits) => Ok(Data::BigInt(digits.to_string())),
                Err(_) => Err(Unsupported::new_err("an integer too long to print")),
            })
    } else if let Ok(number) = value.cast_exact::<PyFloat>() {
        Ok(Data::Float(number.value()))
    } else {
        let kind = value.get_type().name()?;
        Err(Unsupported::new_err(format!("a value of the type {kind}")))
    }
}

fn text_of(text: &Bound<'_, PyString>, origin: Origin) -> PyResult<Text> {
    match text.to_str() {
        Ok(text) if u32::try_from(text.len()).is_ok() => Ok(Text::new(text, origin)),
        Ok(_) => Err(Unsupported::new_err("a text of 4 GB or more")),
        Err(_) => Err(Unsupported::new_err("a lone surrogate")),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Unsupported", module.py().get_type::<Unsupported>())?;
    module.add_class::<PyTemplate>()
}
