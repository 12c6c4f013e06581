//! The bindings: Python values to plain Rust ones, and back.

pub mod encoder;
pub mod template;
