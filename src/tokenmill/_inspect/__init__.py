"""Audit, show and template survey, as plain data. May import `_pipeline` and all below it."""
