"""Records to labelled examples that fit the length limit."""
