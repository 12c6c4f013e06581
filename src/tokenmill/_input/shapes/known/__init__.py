"""One module for each shape of row, and the catalogue that lists them."""
