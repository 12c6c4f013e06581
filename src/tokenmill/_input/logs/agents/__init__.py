"""The files that coding agents save as they run."""
