"""The shapes that tokenmill knows, and the catalogue that lists them."""
