"""Finds secrets and personal details in rows, and puts stand-ins in their place.

`search.py` picks the few places in a block that `secrets.py` and `personal.py` must look at, and
`stand_ins.py` replaces what they find throughout its row. The rules are our own because the
scanners that we measured would add a quarter or more to a build.
"""
