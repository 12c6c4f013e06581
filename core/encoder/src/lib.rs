//! Text to token ids, and spans of that text to tokens.
