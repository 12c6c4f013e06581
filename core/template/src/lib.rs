//! Runs a chat template once for every prefix of a chat.
