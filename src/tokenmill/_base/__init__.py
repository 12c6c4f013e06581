"""Errors, and the plain values that pass between stages. Imports nothing else of ours."""
