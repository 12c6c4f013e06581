"""JSON Lines, JSON arrays, and files that are one JSON object."""
