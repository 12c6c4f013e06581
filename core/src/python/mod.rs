//! The bindings: Python values to plain Rust ones, and back.

pub mod chat;
pub mod encoder;
pub mod labeller;
pub mod minhash;
pub mod search;
pub mod template;
