"""What users call: `build`, `check` and `ChatTokenizer`. May import every other layer."""
