"""Cleaning, splitting, mixing and packing, as arithmetic on the index."""
