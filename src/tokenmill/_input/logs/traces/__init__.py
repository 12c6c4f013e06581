"""Traces, in which each call to a model is a span among others."""
