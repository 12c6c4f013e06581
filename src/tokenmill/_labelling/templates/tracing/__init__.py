"""Learning what a template does with its data, by running it once.

The template is given a *slot*, one reserved character, in place of each text. Whenever it computes
with a slot, the real value is used and the step is recorded as a node. Whenever it decides on one,
the outcome is recorded as a *guard*. The result is literal text with slots in it, and it holds for
every chat of the same shape that passes the same guards.

`rewrite` sends all that could look at data to `hooks`, `filters` or the `sandbox`, and `shortcuts`
spares those calls where there is none. They record `operations` in a `trace`, as a `graph`.
"""
